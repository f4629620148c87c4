//! What systemd calls a service, and what it says about one.

use super::Pid;

/// A service of systemd.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unit {
    pub name: Vec<u8>,
    /// The user, if it belongs to a user's own systemd.
    pub user: Option<u32>,
}

/// What systemd says about a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnitState {
    pub main: Option<Pid>,
    /// The process of an `ExecStop=` line or the like, while one runs.
    pub control: Option<Pid>,
    pub restarts: bool,
}
