//! Each concern has one name, in the JSON and for `--ok`.

/// A sign that a stop has lost work. The most telling comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    RequestsCut,
    Killed,
    Crashed,
    CodeRewritten,
    LastCall,
    NoHandler,
}

impl Concern {
    /// `--ok` takes the concerns under these names.
    pub const NAMES: [(Concern, &str); 6] = [
        (Concern::RequestsCut, "requests_cut"),
        (Concern::Killed, "killed"),
        (Concern::Crashed, "crashed"),
        (Concern::CodeRewritten, "code_rewritten"),
        (Concern::LastCall, "last_call"),
        (Concern::NoHandler, "no_handler"),
    ];
}
