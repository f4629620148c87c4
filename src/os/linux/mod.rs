//! Linux: /proc, pidfds and sock_diag.

mod firewall;
mod last_answers;
mod line;
mod net;
mod netlink;
mod overlap;
mod procs;

pub use firewall::gate::GateTable;
pub use last_answers::{EditorLink, run_if_editor};
pub use line::Line;
pub use net::duplicates::hang_up;
pub use overlap::{escort::Escort, sharing::Sharing, steering::Steering};
pub use procs::marking::mark;

use super::{System, raw, system::files::Files};
use crate::model::Limit;
use anyhow::Context;
use procs::{Linux, records};
use rustix::process::{self, Resource, Rlimit};
use std::sync::Arc;

pub fn open() -> anyhow::Result<Arc<dyn System>> {
    Ok(Arc::new(Linux::open().context("cannot use /proc")?))
}

/// It is the main thread whose name is listed.
pub fn rename(name: &std::ffi::CStr) {
    let _ = rustix::thread::set_name(name);
}

/// Makes this process the parent of every descendant that loses its own. False where the kernel
/// cannot do that, as in gVisor.
pub fn adopt_orphans() -> anyhow::Result<bool> {
    match process::set_child_subreaper(Some(process::getpid())) {
        Err(rustix::io::Errno::INVAL) => Ok(false),
        result => result.map(|()| true).context("prctl"),
    }
}

/// Readies this process to hold many pidfds. Call it before any thread starts.
pub fn raise_nofile_limit() {
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current, maximum });
    // Growing the descriptor table takes microseconds now, and many milliseconds at each
    // doubling once there are threads.
    let highest = maximum.unwrap_or(u64::MAX).min(16_384) as i32 - 1;
    let _ = rustix::io::fcntl_dupfd_cloexec(std::io::stdin(), highest);
}

/// The limits that a child gets.
pub fn inherited_limits() -> Vec<Limit> {
    let mut limits = records::limits(&std::fs::read("/proc/self/limits").unwrap_or_default());
    let at_start = raw::inherited::at_start().descriptors;
    if let Some(limit) = limits.iter_mut().find(|it| it.name == Limit::OPEN_FILES) {
        limit.soft = at_start.current.unwrap_or(u64::MAX);
    }
    limits
}

impl Files for Linux {}

impl System for Linux {}
