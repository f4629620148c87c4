//! The mark is a process's soft RLIMIT_LOCKS. Children inherit limits, and Linux has not enforced
//! this one since version 2.4.25.

use crate::{
    model::{Fact, Fault, Mark, Process},
    os::{fault, pipe, raw, users},
};
use rustix::{
    io::Errno,
    process::{Gid, Uid},
    thread::{set_thread_res_gid, set_thread_res_uid},
};
use std::io::{self, Read};

/// The helper's answers, of one byte each, must fit into a pipe.
const AT_ONCE: usize = 4096;

pub fn mark(processes: &[&Process], mark: Mark) -> Vec<Fact<()>> {
    let direct =
        |process: &&Process| set_limit(process, mark).map_err(|errno| fault(errno, "prlimit"));
    let mut results = Vec::from_iter(processes.iter().map(direct));
    if users::own() != 0 {
        return results;
    }

    // Root lacks CAP_SYS_RESOURCE in most containers.
    let mut denied = Vec::from_iter(processes.iter().copied().zip(&mut results));
    denied.retain(|(_, result)| **result == Err(Fault::Hidden));
    for chunk in denied.chunks_mut(AT_ONCE) {
        let processes = Vec::from_iter(chunk.iter().map(|&(process, _)| process));
        let errnos = mark_as_their_users(&processes, mark).unwrap_or_default();
        for ((_, result), errno) in chunk.iter_mut().zip(errnos) {
            **result = match errno {
                0 => Ok(()),
                number => Err(fault(Errno::from_raw_os_error(number.into()), "prlimit")),
            };
        }
    }
    results
}

fn set_limit(process: &Process, mark: Mark) -> rustix::io::Result<()> {
    let [_, hard] = raw::linux::prlimit_locks(process.pid, None)?;
    raw::linux::prlimit_locks(process.pid, Some([mark.0, hard])).map(drop)
}

/// A caller whose real ids are those of a process may set its limits. That user may then signal the
/// caller, so it is a helper process and no thread of gracestop. Returns an error number for each
/// process that the helper has reached.
fn mark_as_their_users(processes: &[&Process], mark: Mark) -> io::Result<Vec<u8>> {
    let (mut reading, writing) = pipe()?;
    let mark_one = |process: &Process| {
        set_thread_res_gid(Gid::from_raw(process.status.gid), None, None)?;
        set_thread_res_uid(Uid::from_raw(process.status.uid), None, None)?;
        set_limit(process, mark)
    };
    let mark_all = || {
        for process in processes {
            let number = mark_one(process).map_or_else(Errno::raw_os_error, |()| 0);
            let _ = rustix::io::write(&writing, &[number as u8]);
        }
    };
    // SAFETY: it only changes ids, sets limits and writes to a pipe.
    #[allow(unsafe_code)]
    unsafe { raw::linux::run_in_fork(mark_all) }?;

    let mut errnos = Vec::new();
    // The read ends in "would block" once the pipe is empty.
    let _ = reading.read_to_end(&mut errnos);
    Ok(errnos)
}
