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
    /// Each concern's code and meaning, for `--ok` and the manual.
    pub const TABLE: [(Concern, &str, &str); 6] = [
        (
            Concern::RequestsCut,
            "requests_cut",
            "a connection had a request in flight, and was closed with no answer",
        ),
        (
            Concern::Killed,
            "killed",
            "a target died of a KILL that gracestop did not send",
        ),
        (
            Concern::Crashed,
            "crashed",
            "a target failed while it shut down, or died of SEGV, ABRT, BUS, ILL or FPE",
        ),
        (
            Concern::CodeRewritten,
            "code_rewritten",
            "a JVM's jar was written over in place, so its shutdown may have failed to load classes",
        ),
        (
            Concern::LastCall,
            "last_call",
            "a target ended only after the last call, so its master may have been waiting for it",
        ),
        (
            Concern::NoHandler,
            "no_handler",
            "a target neither caught nor blocked its signal, and died of it",
        ),
    ];
}
