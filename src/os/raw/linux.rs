//! The calls that only Linux has, and that no crate offers safely.

use super::kill::checked;
use crate::{
    model::{Fact, Pid, Signal},
    os::{fault, pipe, with_mask},
};
use nix::sys::signal::SigSet;
use rustix::{
    io::Errno,
    process::{self, WaitOptions},
};
use std::{
    io, mem,
    os::fd::{AsRawFd, OwnedFd},
    ptr,
};

pub fn pidfd_send_signal(pidfd: &OwnedFd, signal: Signal) -> Fact<()> {
    let pidfd = pidfd.as_raw_fd();
    // SAFETY: the descriptor is open, and the call allows a null `siginfo`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_pidfd_send_signal,
            pidfd,
            signal.number(),
            0usize,
            0,
        )
    };
    checked(result as _).map_err(|errno| fault(errno, "kill"))
}

/// The wait status of a process that has been reaped. Linux keeps it from 6.15 on.
pub fn status_of_pidfd(pidfd: &OwnedFd) -> Fact<Option<i32>> {
    let pidfd = pidfd.as_raw_fd();
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: it holds only integers.
    let mut info: libc::pidfd_info = unsafe { mem::zeroed() };
    info.mask = wanted;
    // SAFETY: the descriptor is open, and the request holds the size of `info`.
    let result = unsafe { libc::ioctl(pidfd, libc::PIDFD_GET_INFO as _, &mut info) };
    checked(result.into()).map_err(|errno| fault(errno, "ioctl"))?;
    Ok((info.mask & wanted != 0).then_some(info.exit_code))
}

/// Returns the soft and hard RLIMIT_LOCKS of another process, and then sets them if they are given.
pub fn prlimit_locks(pid: Pid, new: Option<[u64; 2]>) -> rustix::io::Result<[u64; 2]> {
    let mut old = [0u64; 2];
    let new = new.as_ref().map_or(ptr::null(), |new| new.as_ptr());
    // SAFETY: the kernel's `rlimit64` is two `u64`, and `new` may be null.
    let result = unsafe {
        libc::syscall(
            libc::SYS_prlimit64,
            pid.get(),
            libc::RLIMIT_LOCKS,
            new,
            old.as_mut_ptr(),
        )
    };
    checked(result as _).map(|()| old)
}

pub fn set_option(socket: &OwnedFd, level: i32, name: i32, value: i32) -> rustix::io::Result<()> {
    // SAFETY: a number holds no pointer.
    unsafe { set_any_option(socket, level, name, &value) }
}

pub fn attach_reuseport_program(
    socket: &OwnedFd,
    program: &[libc::sock_filter],
) -> rustix::io::Result<()> {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut(),
    };
    let (level, name) = (libc::SOL_SOCKET, libc::SO_ATTACH_REUSEPORT_CBPF);
    // SAFETY: the instructions outlive the call, which is given their number and only reads them.
    unsafe { set_any_option(socket, level, name, &program) }
}

/// # Safety
///
/// Any pointer that the kernel takes from `value` must be valid.
unsafe fn set_any_option<T>(
    socket: &OwnedFd,
    level: i32,
    name: i32,
    value: &T,
) -> rustix::io::Result<()> {
    let size = size_of::<T>() as _;
    let value = ptr::from_ref(value).cast();
    // SAFETY: the value outlives the call, which is given its size.
    checked(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, size) }.into())
}

/// For a call that a seccomp filter may answer by killing the caller, as systemd's usual one does.
/// That counts as EPERM.
///
/// # Safety
///
/// As for `run_in_fork`.
pub unsafe fn try_in_fork(work: impl FnOnce() -> rustix::io::Result<()>) -> rustix::io::Result<()> {
    let errno_of = |error: io::Error| Errno::from_io_error(&error).unwrap_or(Errno::IO);
    let (reading, writing) = pipe().map_err(errno_of)?;
    let report = || {
        let errno = work().map_or_else(Errno::raw_os_error, |()| 0);
        let _ = rustix::io::write(&writing, &[errno as u8]);
    };
    // SAFETY: the caller vouches for `work`, and the rest is one `write`.
    unsafe { run_in_fork(report) }.map_err(errno_of)?;
    let mut errno = [libc::EPERM as u8];
    let _ = rustix::io::read(reading, &mut errno);
    match errno {
        [0] => Ok(()),
        [errno] => Err(Errno::from_raw_os_error(errno.into())),
    }
}

/// Does `work` in a fork. One that is suspended is killed.
///
/// # Safety
///
/// `work` must make system calls alone. It may not allocate, lock or panic, since another thread may
/// have held any lock at the moment of the fork.
pub unsafe fn run_in_fork(work: impl FnOnce()) -> io::Result<()> {
    let helper = with_mask(SigSet::all(), || {
        // SAFETY: the caller vouches for `work`, and the child never returns.
        match unsafe { libc::fork() } {
            0 => {
                work();
                // SAFETY: it takes no pointer.
                unsafe { libc::_exit(0) }
            }
            -1 => Err(io::Error::last_os_error()),
            pid => Ok(process::Pid::from_raw(pid).expect("a child has a PID")),
        }
    })?;
    let wait =
        || rustix::io::retry_on_intr(|| process::waitpid(Some(helper), WaitOptions::UNTRACED));
    while wait()?.is_some_and(|(_, status)| status.stopped()) {
        process::kill_process(helper, process::Signal::KILL)?;
    }
    Ok(())
}
