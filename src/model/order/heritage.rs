//! What a release that is restarted as it was started gets from the old one, in the place of the caller's.

use crate::model::Limit;
use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf};

#[derive(Clone)]
pub struct Heritage {
    /// The ids are `None` if they are gracestop's own.
    pub ids: Option<Ids>,
    pub variables: BTreeMap<OsString, OsString>,
    /// The old release's directory, by its link if it was started through one.
    pub directory: PathBuf,
    /// The file of stderr, if that is another than the log.
    pub error_log: Option<PathBuf>,
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ids {
    pub user: u32,
    pub group: u32,
    pub groups: Vec<u32>,
}

/// What `ulimit`, `umask`, `nice`, `taskset` and `choom` leave to a process.
#[derive(Clone, PartialEq, Eq)]
pub struct Settings {
    /// The index of each limit is the number of its resource.
    pub limits: Vec<Limit>,
    pub umask: u32,
    pub nice: i32,
    pub cpus: Vec<usize>,
    pub oom_score_adj: Vec<u8>,
}

/// The variables may hold secrets, so nothing is shown.
impl fmt::Debug for Heritage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Heritage")
    }
}
