//! How two restarts tell that they are about the same service.

use crate::model::{Endpoint, Pid};
use std::time::Duration;

/// Something that only one service has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    /// A PID, and when its process started.
    Process(Pid, Duration),
    Port(Endpoint),
    /// A part of the command line, such as all the selectors.
    Text(String),
}

/// A restart's request to be the only one of its service.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub identities: Vec<Identity>,
    /// The service's users. Only they, root and the caller's own user can stand in the way.
    pub users: Vec<u32>,
    /// The value of `--as`, which names one more.
    pub chosen_user: Option<String>,
    /// A dry run keeps no other restart away.
    pub only_asks: bool,
}
