//! The mark is a process's soft RLIMIT_LOCKS. Children inherit limits, and Linux has not enforced
//! this one since version 2.4.25.

use crate::{
    model::{Fact, Fault, Process},
    os::{Mark, fault, raw},
};
use rustix::{
    process::{Gid, Uid, getgid, getuid},
    thread::{set_thread_res_gid, set_thread_res_uid},
};

pub fn mark(process: &Process, mark: Mark) -> Fact<()> {
    let set_limit = || {
        let [_, hard] = raw::lock_limit(process.pid, None)?;
        raw::lock_limit(process.pid, Some([mark.0, hard]))?;
        Ok(())
    };
    match set_limit() {
        // Root lacks CAP_SYS_RESOURCE in most containers. The limit may also be set by a caller
        // whose real ids are those of the process.
        Err(Fault::Hidden) if rustix::process::geteuid().is_root() => {
            let _ids = RealIds::switch_to(
                Uid::from_raw(process.status.uid),
                Gid::from_raw(process.status.gid),
            )?;
            set_limit()
        }
        result => result,
    }
}

/// Gives this thread its real user and group back when dropped. Its effective ids, and so its
/// rights, never change.
struct RealIds {
    uid: Uid,
    gid: Gid,
}

impl RealIds {
    fn switch_to(uid: Uid, gid: Gid) -> Fact<RealIds> {
        let own = RealIds {
            uid: getuid(),
            gid: getgid(),
        };
        set_thread_res_gid(gid, None, None).map_err(|errno| fault(errno, "setresgid"))?;
        set_thread_res_uid(uid, None, None).map_err(|errno| fault(errno, "setresuid"))?;
        Ok(own)
    }
}

impl Drop for RealIds {
    fn drop(&mut self) {
        // The rights that made the switch make the way back too.
        let _ = set_thread_res_uid(self.uid, None, None);
        let _ = set_thread_res_gid(self.gid, None, None);
    }
}
