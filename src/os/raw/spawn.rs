//! Starting a child as if gracestop were not in between.

use super::{catching, inherited::at_start, witness::ToWitness};
use crate::{model::Pid, os::with_mask};
use nix::sys::signal::SigSet;
use rustix::process::{Resource, setrlimit};
use std::{
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::Command,
    sync::Arc,
};

/// Starts a script with the signal state and limits that gracestop was given.
pub fn spawn(command: &mut Command) -> io::Result<Pid> {
    // SAFETY: `hand_back` makes system calls alone.
    unsafe { spawn_with(command, hand_back) }
}

/// Starts the command of `run` in that way, and with the same standard streams closed. The child first tells
/// the `witness` of itself and of the `other` command, and then calls `hold`.
///
/// # Safety
///
/// `hold` must neither allocate nor lock.
pub unsafe fn spawn_command(
    command: &mut Command,
    witness: Option<Arc<OwnedFd>>,
    other: Option<Pid>,
    hold: impl Fn() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Pid> {
    let prepare = move || {
        if let Some(link) = &witness {
            ToWitness::Commands([other, Pid::new(std::process::id())]).send(link);
        }
        hold()?;
        for (fd, was_closed) in (0..).zip(at_start().closed) {
            if was_closed {
                // SAFETY: nothing in the child uses the descriptor between here and `exec`.
                unsafe { libc::close(fd) };
            }
        }
        hand_back()
    };
    // SAFETY: the caller vouches for `hold`, and the rest makes system calls alone.
    unsafe { spawn_with(command, prepare) }
}

fn hand_back() -> io::Result<()> {
    let inherited = at_start();
    catching::restore(|_| true);
    setrlimit(Resource::Nofile, inherited.descriptors)?;
    Ok(inherited.mask.thread_set_mask()?)
}

/// `prepare` runs in the child, with every signal blocked.
///
/// # Safety
///
/// `prepare` must neither allocate nor lock.
pub unsafe fn spawn_with(
    command: &mut Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Pid> {
    // SAFETY: the caller vouches for `prepare`.
    let command = unsafe { command.pre_exec(prepare) };
    // Until the child has dropped the handlers, they would write its signals to our pipe.
    let child = with_mask(SigSet::all(), || command.spawn())?;
    Ok(Pid::new(child.id()).expect("a child has a PID"))
}
