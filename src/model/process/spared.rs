//! A match that is left alone always has a reason, which the report shows.

use crate::model::Process;
use std::sync::Arc;

/// A process that is left alone although the selectors hold.
#[derive(Clone, Debug)]
pub struct Spared {
    pub process: Arc<Process>,
    pub reason: SpareReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpareReason {
    #[serde(rename = "self")]
    Own,
    Ancestor,
    Init,
    Subshell,
    Peer,
    Bystander,
    Container,
    Manager,
}

impl SpareReason {
    /// Each reason's name and meaning, in the order of the variants.
    pub const TABLE: [(&'static str, &'static str); 8] = [
        ("self", "a hook of gracestop, or a reader of its output"),
        ("ancestor", "it started gracestop"),
        ("init", "it is PID 1"),
        ("subshell", "a copy of a shell that started gracestop"),
        (
            "peer",
            "another gracestop, or a shell or launcher above one",
        ),
        ("bystander", "a program that only mentions its arguments"),
        ("container", "it lives in another PID namespace"),
        ("manager", "it holds the port for another process"),
    ];

    pub fn name(self) -> &'static str {
        SpareReason::TABLE[self as usize].0
    }

    pub fn meaning(self) -> &'static str {
        SpareReason::TABLE[self as usize].1
    }
}
