//! gracestop's own signals.

use super::inherited::was_ignored;
use crate::model::Signal;
use nix::errno::Errno;
use rustix::process::{Resource, Rlimit, setrlimit};
use std::{
    mem,
    os::fd::{IntoRawFd, OwnedFd},
    ptr,
    sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering},
};

/// What a handler writes to the wake pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caught {
    pub signal: Signal,
    pub sender: Sender,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// Or the terminal.
    Kernel,
    /// The leader of gracestop's process group.
    Leader,
    OtherProcess,
}

impl Caught {
    pub const SIZE: usize = 2;

    /// `None` for what `wake` has written.
    pub fn read(bytes: &[u8]) -> Option<Caught> {
        let senders = [Sender::Kernel, Sender::Leader, Sender::OtherProcess];
        (bytes[0] != 0).then(|| Caught {
            signal: Signal::reported(bytes[0].into()),
            sender: senders[usize::from(bytes[1])],
        })
    }
}

/// The writing end of the pipe that ends a sleep. A signal handler can reach only a global.
static WAKE_PIPE: AtomicI32 = AtomicI32::new(-1);

/// How many of each signal have come while the pipe was full, by number.
static OVERFLOW: [AtomicUsize; 65] = [const { AtomicUsize::new(0) }; 65];

static DEFERS_SUSPENSION: AtomicBool = AtomicBool::new(false);

/// From now on Ctrl-Z is a `Caught` like any other signal, and does not suspend gracestop at once.
pub fn defer_suspension() {
    DEFERS_SUSPENSION.store(true, Ordering::Relaxed);
}

fn write_to_wake_pipe(bytes: [u8; Caught::SIZE]) {
    let pipe = WAKE_PIPE.load(Ordering::Relaxed);
    // SAFETY: the bytes outlive the call, and `write` is async-signal-safe.
    if unsafe { libc::write(pipe, bytes.as_ptr().cast(), bytes.len()) } < 0 {
        OVERFLOW[usize::from(bytes[0])].fetch_add(1, Ordering::Relaxed);
    }
}

/// The signals that the pipe had no room for. Only a process can send so many.
pub fn take_overflow() -> Vec<Caught> {
    let mut all = Vec::new();
    for (number, count) in (0..).zip(&OVERFLOW).skip(1) {
        let caught = Caught {
            signal: Signal::reported(number),
            sender: Sender::OtherProcess,
        };
        all.extend(std::iter::repeat_n(
            caught,
            count.swap(0, Ordering::Relaxed),
        ));
    }
    all
}

/// Ends the main thread's sleep.
pub fn wake() {
    write_to_wake_pipe([0; Caught::SIZE]);
}

extern "C" fn on_signal(number: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = Errno::last_raw();
    let signal = Signal::reported(number);
    // SAFETY: the kernel passes a valid `info`, and the two calls are async-signal-safe.
    let (code, pid, own, leader) = unsafe {
        (
            (*info).si_code,
            (*info).si_pid(),
            libc::getpid(),
            libc::getpgrp(),
        )
    };
    let is_fault = signal.means_a_crash() || [libc::SIGTRAP, libc::SIGSYS].contains(&number);
    let sender = match code {
        1.. => Sender::Kernel,
        // A process outside the PID namespace shows as 0.
        _ if pid == leader && pid != 0 => Sender::Leader,
        _ => Sender::OtherProcess,
    };
    match sender {
        Sender::Kernel if is_fault => act_by_default(signal),
        Sender::Kernel if signal.suspends() && !DEFERS_SUSPENSION.load(Ordering::Relaxed) => {
            suspend(signal)
        }
        // PIPE and XFSZ, for a write of gracestop's own.
        Sender::Leader | Sender::OtherProcess if pid == own => {}
        _ => write_to_wake_pipe([number as u8, sender as u8]),
    }
    Errno::set_raw(errno);
}

/// From now on each of these signals writes a `Caught` to `wake_pipe`.
pub fn catch(signals: &[Signal], wake_pipe: OwnedFd) {
    WAKE_PIPE.store(wake_pipe.into_raw_fd(), Ordering::Relaxed);
    signals.iter().copied().for_each(set_handler);
    unblock(signals);
}

fn set_handler(signal: Signal) {
    let flags = libc::SA_SIGINFO | libc::SA_RESTART;
    // SAFETY: `on_signal` is async-signal-safe and takes three arguments.
    unsafe { set_disposition(signal.number(), on_signal as *const () as _, flags) };
}

/// Undoes `catch`. PIPE stays ignored, so that a reader who has left is an error and no death.
pub fn stop_catching() {
    restore(|signal| signal.number() != libc::SIGPIPE);
}

/// Gives these signals the dispositions that they had at start.
pub(super) fn restore(wanted: impl Fn(Signal) -> bool) {
    for signal in Signal::all_that_can_be_caught().filter(|&signal| wanted(signal)) {
        let disposition = if was_ignored(signal) {
            libc::SIG_IGN
        } else {
            libc::SIG_DFL
        };
        // SAFETY: both are valid dispositions.
        unsafe { set_disposition(signal.number(), disposition, 0) };
    }
}

/// Lets a signal of job control, which is being caught, do what it would have done. Returns once
/// gracestop has been resumed.
pub fn suspend(signal: Signal) {
    if !was_ignored(signal) {
        act_by_default(signal);
        set_handler(signal);
    }
}

/// Dies of `signal`, so that a calling shell sees an interruption. Returns only in PID 1, which
/// its own signals cannot kill.
pub fn die_of(signal: Signal) {
    let none = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    let _ = setrlimit(Resource::Core, none);
    act_by_default(signal);
}

fn act_by_default(signal: Signal) {
    // SAFETY: SIG_DFL is a valid disposition.
    unsafe { set_disposition(signal.number(), libc::SIG_DFL, 0) };
    unblock(&[signal]);
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(signal.number()) };
}

/// nix has no real-time signals.
fn unblock(signals: &[Signal]) {
    // SAFETY: the set is initialised by the first call, and outlives them all.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal.number());
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}

/// Safety: `handler` is SIG_DFL, SIG_IGN or an async-signal-safe function of three arguments.
pub(super) unsafe fn set_disposition(signal: i32, handler: libc::sighandler_t, flags: i32) {
    // SAFETY: zeroes are a valid `sigaction`, and the caller vouches for the handler.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = flags;
        // A handler that another could interrupt would note the signals out of order.
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}
