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

/// What a child gets of the standard streams that were closed when gracestop started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClosedStreams {
    CloseAgain,
    LeaveOpen,
}

/// Starts `command` with the signal state and limits that gracestop was given. The child tells
/// `witness`, if that is the link to one, who it is.
pub fn spawn(
    command: &mut Command,
    closed_streams: ClosedStreams,
    witness: Option<Arc<OwnedFd>>,
) -> io::Result<Pid> {
    let inherited = at_start();
    let hand_back = move || {
        if let Some(link) = &witness {
            ToWitness::Command(rustix::process::getpid()).send(link);
        }
        catching::restore(|_| true);
        for (fd, was_closed) in (0..).zip(inherited.closed) {
            if was_closed && closed_streams == ClosedStreams::CloseAgain {
                // SAFETY: nothing in the child uses the descriptor between here and `exec`.
                unsafe { libc::close(fd) };
            }
        }
        setrlimit(Resource::Nofile, inherited.descriptors)?;
        Ok(inherited.mask.thread_set_mask()?)
    };
    // SAFETY: `hand_back` makes system calls alone.
    unsafe { spawn_with(command, hand_back) }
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
