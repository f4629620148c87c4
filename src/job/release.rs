//! What a restart has done about the new release, apart from waiting for it.

use crate::model::{Lines, Pid, Port, Problem, Socket};
use std::{collections::BTreeSet, path::PathBuf, time::Duration};

#[derive(Default)]
pub struct NewRelease {
    /// The latest topmost process of the release, which the restart has claimed.
    pub claimed: Option<Pid>,
    /// The directory in which it has been started, if the caller has not chosen that.
    pub directory: Option<PathBuf>,
    /// The directories in which the old release ran, if there is `--rollback`.
    pub old_directories: Vec<PathBuf>,
    /// Whether the stop before it has had its own last line, which has named the concerns.
    pub follows_a_told_stop: bool,
    pub started_at: Duration,
    /// Only the last try at writing the pid file counts.
    pub pidfile_problem: Option<Problem>,
    /// Where the service listened before its restart. `None` if nothing of it ran.
    pub old_listeners: Option<Vec<Socket>>,
    /// Whether the script of `--rollback` has succeeded, once it has been started.
    pub has_old_code: Option<bool>,
    /// The files to which a managed service wrote before its restart.
    pub old_output: Vec<PathBuf>,
    /// How each of its streams ended before the new release was started.
    pub earlier_lines: Vec<Lines>,
    /// What a release that is not ready has last written.
    pub end_of_log: Vec<u8>,
    /// Whether its manager has shown a stderr apart from stdout.
    pub has_stderr: bool,
    /// The ports that it has never bound, and that only closed connections held when it exited.
    pub in_time_wait: BTreeSet<Port>,
}
