//! What was seen of a target that has not exited. Nothing here is a guess.

use crate::model::{Origin, Port, Signal};
use std::path::PathBuf;

/// What the kernel showed about a target that had not exited. `None` is what was not observed.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Diagnosis {
    pub state: char,
    pub threads: u32,
    /// The last graceful signal that the target was sent. The next three fields are about this signal.
    pub signal: Option<Signal>,
    pub catches: Option<bool>,
    pub ignores: Option<bool>,
    /// Whether its main thread blocks the signal.
    pub blocks: Option<bool>,
    /// CPU time used since it became a target.
    pub cpu_ms: u64,
    pub listening: Option<Vec<Port>>,
    /// Open TCP connections, and those that it has accepted on a Unix socket.
    pub connections: Option<usize>,
    /// What its stdout is open on.
    #[serde(skip)]
    pub stdout: Option<PathBuf>,
}

/// What `list --explain` adds to a diagnosis. `None` is what was not observed.
#[derive(Debug)]
pub struct Explanation {
    pub origin: Origin,
    pub directory: Option<PathBuf>,
    pub in_flight: Option<usize>,
}
