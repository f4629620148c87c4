/// A sign that a stop has lost work. The most telling comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    RequestsCut,
    Crashed,
    LastCall,
    NoHandler,
}

impl Concern {
    /// Each concern's code and meaning, in the order of the variants.
    pub const TABLE: [(Concern, &str, &str); 4] = [
        (
            Concern::RequestsCut,
            "requests_cut",
            "a connection had a request in flight, and was closed with no answer",
        ),
        (
            Concern::Crashed,
            "crashed",
            "a target failed while it shut down, or died of SEGV, ABRT, BUS, ILL or FPE",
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

    pub fn code(self) -> &'static str {
        Concern::TABLE[self as usize].1
    }
}
