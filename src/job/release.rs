//! What a restart has done about the new release, apart from waiting for it.

use crate::model::{Pid, Problem};
use std::path::PathBuf;

#[derive(Default)]
pub struct NewRelease {
    /// The latest topmost process of the release, which the restart has claimed.
    pub claimed: Option<Pid>,
    /// Only the last try at writing the pid file counts.
    pub pidfile_problem: Option<Problem>,
    /// The files to which a managed service wrote before its restart.
    pub old_output: Vec<PathBuf>,
    /// What a release that is not ready has last written.
    pub end_of_log: Vec<u8>,
}
