//! The only unsafe code: sending and catching signals, reading a limit and an exit status, and the
//! state that a child inherits.
#![allow(unsafe_code)]

mod detach;

pub(super) use detach::{Ids, load_without_running, spawn_detached};

use super::fault;
use crate::model::{Fact, Pid, Signal};
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::{
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use std::{
    io, mem,
    os::{
        fd::{IntoRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::Command,
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicI32, Ordering},
    },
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
pub(super) fn lock_limit(pid: Pid, new: Option<[u64; 2]>) -> Fact<[u64; 2]> {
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
    checked(result as _, "prlimit")?;
    Ok(old)
}

/// Every signal whose disposition gracestop or Rust's runtime changes.
const TOUCHED: [i32; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGTERM,
    libc::SIGCHLD,
    libc::SIGPIPE,
];

/// The state that gracestop was started with.
struct Given {
    dispositions: [libc::sighandler_t; TOUCHED.len()],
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
        dispositions: TOUCHED.map(disposition),
        mask: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
        // SAFETY: F_GETFD changes nothing, and any number may be asked about.
        closed: [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } == -1),
        descriptors: getrlimit(Resource::Nofile),
    })
}

fn disposition(signal: i32) -> libc::sighandler_t {
    // SAFETY: zeroes are a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// Safety: `handler` is SIG_DFL, SIG_IGN or an async-signal-safe function of three arguments.
unsafe fn set_disposition(signal: i32, handler: libc::sighandler_t, flags: i32) {
    // SAFETY: zeroes are a valid `sigaction`, and the caller vouches for the handler.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = flags;
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

/// Set in a byte from `catch` when a process sent the signal, and not the terminal or kernel.
pub(super) const FROM_PROCESS: u8 = 0x80;

/// The byte that `wake` writes.
pub(super) const NO_SIGNAL: u8 = 0;

/// The writing end of the pipe that ends a sleep. A signal handler can reach only a global.
static WAKE_PIPE: AtomicI32 = AtomicI32::new(-1);

fn write_to_wake_pipe(byte: u8) {
    // SAFETY: the byte outlives the call, and `write` is async-signal-safe.
    unsafe {
        libc::write(
            WAKE_PIPE.load(Ordering::Relaxed),
            ptr::from_ref(&byte).cast(),
            1,
        )
    };
}

/// Ends the main thread's sleep.
pub(super) fn wake() {
    write_to_wake_pipe(NO_SIGNAL);
}

extern "C" fn on_signal(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = nix::errno::Errno::last_raw();
    // SAFETY: the kernel passes a valid `info`.
    let from_process = unsafe { (*info).si_code <= 0 };
    write_to_wake_pipe(signal as u8 | if from_process { FROM_PROCESS } else { 0 });
    nix::errno::Errno::set_raw(errno);
}

/// From now on each of these signals writes a byte to `wake_pipe`. One that was ignored at start
/// stays ignored, but for CHLD: ignoring that would discard the children's exit statuses.
pub(super) fn catch(signals: &[Signal], wake_pipe: OwnedFd) {
    WAKE_PIPE.store(wake_pipe.into_raw_fd(), Ordering::Relaxed);
    for signal in signals {
        if *signal == Signal::CHLD || disposition(signal.number()) != libc::SIG_IGN {
            let flags = libc::SA_SIGINFO | libc::SA_RESTART;
            // SAFETY: `on_signal` is async-signal-safe and takes three arguments.
            unsafe { set_disposition(signal.number(), on_signal as *const () as _, flags) };
        }
    }
    unblock(signals);
}

fn unblock(signals: &[Signal]) {
    let signals = signals
        .iter()
        .flat_map(|signal| nix::sys::signal::Signal::try_from(signal.number()));
    let _ = SigSet::from_iter(signals).thread_unblock();
}

/// Undoes `catch`. PIPE stays ignored, so that a reader who has left is an error and no death.
pub(super) fn stop_catching() {
    restore(|signal| signal != libc::SIGPIPE);
}

/// Gives these signals the dispositions that they had at start.
fn restore(wanted: impl Fn(i32) -> bool) {
    for (signal, disposition) in TOUCHED.into_iter().zip(given().dispositions) {
        if wanted(signal) {
            // SAFETY: across `exec` a disposition can only be SIG_DFL or SIG_IGN.
            unsafe { set_disposition(signal, disposition, 0) };
        }
    }
}

/// What a child gets of the standard streams that were closed when gracestop started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ClosedStreams {
    CloseAgain,
    LeaveOpen,
}

/// Starts `command` with the signal state and limits that gracestop was given.
pub(super) fn spawn(command: &mut Command, closed_streams: ClosedStreams) -> io::Result<Pid> {
    let given = given();
    let hand_back = move || {
        restore(|_| true);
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
    // Until the child has dropped the handlers, they would write its signals to our pipe.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // SAFETY: the caller vouches for `prepare`.
    let child = unsafe { command.pre_exec(prepare) }.spawn();
    mask.thread_set_mask()?;
    Ok(Pid::new(child?.id()).expect("a child has a PID"))
}

/// Dies of `signal`, so that a calling shell sees an interruption. Returns only in PID 1, which
/// its own signals cannot kill.
pub fn die_of(signal: Signal) {
    let _ = setrlimit(
        Resource::Core,
        Rlimit {
            current: Some(0),
            maximum: Some(0),
        },
    );
    // SAFETY: SIG_DFL is a valid disposition.
    unsafe { set_disposition(signal.number(), libc::SIG_DFL, 0) };
    unblock(&[signal]);
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(signal.number()) };
}
