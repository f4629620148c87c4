//! The only unsafe code. This file has sending signals, reading a limit and an exit status, and the
//! state that a child inherits.
#![allow(unsafe_code)]

mod arguments;
mod catching;
mod detach;
mod witness;

pub use arguments::hide_arguments_of_restart;
pub use catching::die_of;
pub(super) use catching::{
    Caught, Sender, catch, stop_catching, suspend, take_overflow, wake, was_ignored,
};
pub(super) use detach::{Ids, load_without_running, spawn_detached};
pub(super) use witness::{Message, end_witness, start_witness};

use super::{fault, with_mask};
use crate::model::{Fact, Pid, Signal, SignalSet};
use nix::sys::signal::SigSet;
use rustix::{
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
#[cfg(all(target_os = "linux", not(feature = "portable")))]
use std::mem;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
use std::ptr;
use std::{
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::Command,
    sync::{Arc, OnceLock},
};

fn checked(result: i64, call: &str) -> Fact<()> {
    if result == 0 {
        return Ok(());
    }
    Err(fault(
        Errno::from_raw_os_error(nix::errno::Errno::last_raw()),
        call,
    ))
}

/// `None` only asks whether a signal could be sent.
pub(super) fn kill(pid: Pid, signal: Option<Signal>) -> Fact<()> {
    // SAFETY: it takes no pointer.
    let result = unsafe { libc::kill(pid.get(), signal.map_or(0, Signal::number)) };
    checked(result.into(), "kill")
}

#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub(super) fn kill_pidfd(pidfd: &OwnedFd, signal: Signal) -> Fact<()> {
    let pidfd = std::os::fd::AsRawFd::as_raw_fd(pidfd);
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
    checked(result as _, "kill")
}

/// The wait status of a process that has been reaped. Linux keeps it from 6.15 on.
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub(super) fn status_of_pidfd(pidfd: &OwnedFd) -> Fact<Option<i32>> {
    let pidfd = std::os::fd::AsRawFd::as_raw_fd(pidfd);
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: it holds only integers.
    let mut info: libc::pidfd_info = unsafe { mem::zeroed() };
    info.mask = wanted;
    // SAFETY: the descriptor is open, and the request holds the size of `info`.
    let result = unsafe { libc::ioctl(pidfd, libc::PIDFD_GET_INFO as _, &mut info) };
    checked(result.into(), "ioctl")?;
    Ok((info.mask & wanted != 0).then_some(info.exit_code))
}

/// Returns the soft and hard RLIMIT_LOCKS of another process, and then sets them if they are given.
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub(super) fn lock_limit(pid: Pid, new: Option<[u64; 2]>) -> rustix::io::Result<[u64; 2]> {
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
    if result != 0 {
        return Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw()));
    }
    Ok(old)
}

/// Does `work`, which must make system calls alone, in a fork. One that is suspended is killed.
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub(super) fn in_helper(work: impl FnOnce()) -> io::Result<()> {
    use rustix::process::{
        WaitOptions, {self},
    };

    let helper = with_mask(SigSet::all(), || {
        // SAFETY: the child makes system calls alone, and never returns.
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

/// The limit on descriptors that gracestop was started with, before it raised its own.
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub(super) fn given_descriptors() -> Rlimit {
    given().descriptors
}

/// `None` if the process is gone, or is another user's.
#[cfg(target_os = "macos")]
pub(super) fn procargs(pid: Pid) -> Option<Vec<u8>> {
    use std::ptr::null_mut;
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.get()];
    let mut ask = |buffer: *mut u8, length: &mut usize| {
        // SAFETY: the name has three parts, and the buffer is null or has that length.
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, buffer.cast(), length, null_mut(), 0) == 0 }
    };
    let mut length = 0;
    ask(null_mut(), &mut length).then_some(())?;
    let mut record = vec![0; length];
    ask(record.as_mut_ptr(), &mut length).then_some(())?;
    record.truncate(length);
    Some(record)
}

/// The state that gracestop was started with.
struct Given {
    ignored: SignalSet,
    mask: SigSet,
    closed: [bool; 3],
    descriptors: Rlimit,
}

/// Before `main`, Rust's runtime ignores PIPE and opens /dev/null on closed standard streams.
/// This runs earlier still.
#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static AT_START: extern "C" fn() = {
    extern "C" fn remember() {
        given();
        #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
        use_only_built_in_lookups();
    }
    remember
};

/// A static glibc crashes when it loads the host's modules to look a name up.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn use_only_built_in_lookups() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> libc::c_int;
    }
    let lookups = [
        (c"passwd", c"files"),
        (c"group", c"files"),
        (c"initgroups", c"files"),
        (c"hosts", c"files dns"),
    ];
    for (database, services) in lookups {
        // SAFETY: both are C strings, and no other thread exists yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

fn given() -> &'static Given {
    static GIVEN: OnceLock<Given> = OnceLock::new();
    GIVEN.get_or_init(|| Given {
        ignored: catching::ignored_now(),
        mask: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
        // SAFETY: F_GETFD changes nothing, and any number may be asked about.
        closed: [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } == -1),
        descriptors: getrlimit(Resource::Nofile),
    })
}

/// What a child gets of the standard streams that were closed when gracestop started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ClosedStreams {
    CloseAgain,
    LeaveOpen,
}

/// Starts `command` with the signal state and limits that gracestop was given. The child tells
/// `witness`, if that is the link to one, who it is.
pub(super) fn spawn(
    command: &mut Command,
    closed_streams: ClosedStreams,
    witness: Option<Arc<OwnedFd>>,
) -> io::Result<Pid> {
    let given = given();
    let hand_back = move || {
        if let Some(link) = &witness {
            Message::Command(rustix::process::getpid()).send(link);
        }
        catching::restore(|_| true);
        for (fd, was_closed) in (0..).zip(given.closed) {
            if was_closed && closed_streams == ClosedStreams::CloseAgain {
                // SAFETY: nothing in the child uses the descriptor between here and `exec`.
                unsafe { libc::close(fd) };
            }
        }
        setrlimit(Resource::Nofile, given.descriptors)?;
        Ok(given.mask.thread_set_mask()?)
    };
    // SAFETY: `hand_back` makes system calls alone.
    unsafe { spawn_with(command, hand_back) }
}

/// `prepare` runs in the child, with every signal blocked.
///
/// Safety: it neither allocates nor locks.
unsafe fn spawn_with(
    command: &mut Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Pid> {
    // SAFETY: the caller vouches for `prepare`.
    let command = unsafe { command.pre_exec(prepare) };
    // Until the child has dropped the handlers, they would write its signals to our pipe.
    let child = with_mask(SigSet::all(), || command.spawn())?;
    Ok(Pid::new(child.id()).expect("a child has a PID"))
}
