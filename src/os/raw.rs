//! The only unsafe code: sending and catching signals, and the state that a child inherits.
#![allow(unsafe_code)]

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

fn sent(result: i64) -> Fact<()> {
    if result == 0 {
        Ok(())
    } else {
        Err(fault(Errno::from_raw_os_error(nix::errno::Errno::last_raw()), "kill"))
    }
}

/// `None` only asks whether a signal could be sent.
pub(super) fn kill(pid: Pid, signal: Option<Signal>) -> Fact<()> {
    // SAFETY: it takes no pointer.
    sent(unsafe { libc::kill(pid.get(), signal.map_or(0, Signal::number)) }.into())
}

#[cfg(target_os = "linux")]
pub(super) fn kill_handle(handle: &OwnedFd, signal: Signal) -> Fact<()> {
    let handle = std::os::fd::AsRawFd::as_raw_fd(handle);
    // SAFETY: the descriptor is open, and the call allows a null `siginfo`.
    sent(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, handle, signal.number(), 0usize, 0) } as _)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn kill_handle(_: &OwnedFd, _: Signal) -> Fact<()> {
    Err(crate::model::Fault::Unsupported("signalling through a descriptor"))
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
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static AT_START: extern "C" fn() = {
    extern "C" fn remember() {
        given();
        #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
        use_only_etc_passwd();
    }
    remember
};

/// A static glibc crashes when it loads the host's modules to look a user up.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn use_only_etc_passwd() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> libc::c_int;
    }
    // SAFETY: both are C strings, and no other thread exists yet.
    unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) };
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

static MAILBOX: AtomicI32 = AtomicI32::new(-1);

extern "C" fn post(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = nix::errno::Errno::last_raw();
    // SAFETY: the kernel passes a valid `info`, and `write` is async-signal-safe.
    unsafe {
        let byte = signal as u8 | if (*info).si_code <= 0 { FROM_PROCESS } else { 0 };
        libc::write(MAILBOX.load(Ordering::Relaxed), ptr::from_ref(&byte).cast(), 1);
    }
    nix::errno::Errno::set_raw(errno);
}

/// From now on each of these signals writes a byte to `mailbox`. One that was ignored at start
/// stays ignored, but for CHLD: ignoring that would discard the children's exit statuses.
pub(super) fn catch(signals: &[Signal], mailbox: OwnedFd) {
    MAILBOX.store(mailbox.into_raw_fd(), Ordering::Relaxed);
    for signal in signals {
        if *signal == Signal::CHLD || disposition(signal.number()) != libc::SIG_IGN {
            let flags = libc::SA_SIGINFO | libc::SA_RESTART;
            // SAFETY: `post` is async-signal-safe and takes three arguments.
            unsafe { set_disposition(signal.number(), post as *const () as _, flags) };
        }
    }
    unblock(signals);
}

fn unblock(signals: &[Signal]) {
    let signals = signals.iter().flat_map(|signal| nix::sys::signal::Signal::try_from(signal.number()));
    let _ = SigSet::from_iter(signals).thread_unblock();
}

/// Gives these signals the dispositions that they had at start.
pub(super) fn restore(wanted: impl Fn(i32) -> bool) {
    for (signal, disposition) in TOUCHED.into_iter().zip(given().dispositions) {
        if wanted(signal) {
            // SAFETY: across `exec` a disposition can only be SIG_DFL or SIG_IGN.
            unsafe { set_disposition(signal, disposition, 0) };
        }
    }
}

/// Starts `command` with the signal state and limits that gracestop was given, and, if
/// `same_streams`, with the same standard streams closed.
pub(super) fn spawn(command: &mut Command, same_streams: bool) -> io::Result<std::process::Child> {
    let given = given();
    let hand_back = move || {
        restore(|_| true);
        for (fd, _) in (0..).zip(given.closed).filter(|&(_, closed)| closed && same_streams) {
            // SAFETY: nothing in the child uses the descriptor between here and `exec`.
            unsafe { libc::close(fd) };
        }
        setrlimit(Resource::Nofile, given.descriptors)?;
        Ok(given.mask.thread_set_mask()?)
    };
    // Until the child has dropped the handlers, they would post its signals to our mailbox.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // SAFETY: `hand_back` makes system calls alone: it neither allocates nor locks.
    let child = unsafe { command.pre_exec(hand_back) }.spawn();
    mask.thread_set_mask()?;
    child
}

/// Dies of `signal`, so that a calling shell sees an interruption. Returns only in PID 1, which
/// its own signals cannot kill.
pub fn die_of(signal: Signal) {
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: SIG_DFL is a valid disposition.
    unsafe { set_disposition(signal.number(), libc::SIG_DFL, 0) };
    unblock(&[signal]);
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(signal.number()) };
}
