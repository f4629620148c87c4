//! The forks of gracestop that stay beside it: the witness and the tracers. Such a fork sends no
//! signal when it exits, so `wait` does not count it among gracestop's children.

use crate::{model::Pid, os::with_mask};
use nix::sys::signal::SigSet;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use std::{io, os::fd::OwnedFd};

/// Returns the PID of the fork and the link to it. `work` gets the other end, and has every signal blocked.
///
/// # Safety
///
/// `work` must make system calls alone. It may not allocate, lock or panic.
pub unsafe fn start(work: impl FnOnce(&OwnedFd)) -> io::Result<(Pid, OwnedFd)> {
    let flags = SocketFlags::CLOEXEC;
    let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
    with_mask(SigSet::all(), || {
        // SAFETY: this is a fork, and the caller vouches for what its child does.
        let pid = unsafe { libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) };
        if pid == 0 {
            drop(ours);
            work(&theirs);
            // SAFETY: the call takes no pointer.
            unsafe { libc::_exit(0) };
        }
        Ok((Pid::new(pid).ok_or_else(io::Error::last_os_error)?, ours))
    })
}

/// Sends the fork a signal that makes it exit or lets it do so, and reaps it.
pub fn end(pid: Pid, signal: libc::c_int) {
    // SAFETY: the status may be null. The fork has not been reaped, so the PID is its own.
    unsafe {
        libc::kill(pid.get(), signal);
        libc::waitpid(pid.get(), std::ptr::null_mut(), libc::__WALL);
    }
}
