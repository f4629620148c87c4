//! What a restart knows of the release that its COMMAND has started.

use crate::model::{Pid, Problem};

#[derive(Default)]
pub struct NewRelease {
    /// The topmost process, as last seen. At first that is COMMAND.
    pub head: Option<Pid>,
    /// The latest such process that the restart has claimed.
    pub claimed: Option<Pid>,
    /// The name and PID of COMMAND, for messages.
    pub name_of_command: String,
    /// Only the last try at writing the pid file counts.
    pub pidfile_problem: Option<Problem>,
    /// What a release that is not ready has last written.
    pub end_of_log: Vec<u8>,
}
