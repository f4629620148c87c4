//! Errors, pipes and threads, as every part of `os` needs them.

use crate::model::{Fault, Inode};
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, FdFlags, fcntl_setfd, ioctl_fionbio},
};
use std::{
    fmt::Display,
    fs::File,
    hash::{BuildHasher, RandomState},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileExt,
    },
    sync::{Mutex, MutexGuard},
    thread,
    time::Duration,
};

/// How many bytes are kept of the end of a program's output.
pub const TAIL_SIZE: usize = 8192;

/// Reads `most` bytes at most, from this position of a file on.
pub fn read_at(file: &File, from: u64, most: u64) -> io::Result<Vec<u8>> {
    let left = file.metadata()?.len().saturating_sub(from);
    let mut bytes = vec![0; most.min(left) as usize];
    let length = file.read_at(&mut bytes, from)?;
    bytes.truncate(length);
    Ok(bytes)
}

/// Reads a link such as `pipe:[4711]`.
pub fn inode(kind: &str, link: &[u8]) -> Option<Inode> {
    let digits = link
        .strip_prefix(kind.as_bytes())?
        .strip_prefix(b":[")?
        .strip_suffix(b"]")?;
    std::str::from_utf8(digits).ok()?.parse().ok()
}

/// Only two errors mean that a process is gone. Running out of descriptors, for one, does not.
pub fn fault(errno: Errno, what: impl Display) -> Fault {
    match errno {
        Errno::NOENT | Errno::SRCH => Fault::Gone,
        Errno::ACCESS | Errno::PERM => Fault::Hidden,
        _ => failed(errno, what),
    }
}

pub fn failed(error: impl Into<io::Error>, what: impl Display) -> Fault {
    Fault::Failed(format!("{what}: {}", error.into()))
}

/// The stdin of a child that is to read nothing.
pub fn null_input() -> io::Result<File> {
    File::open("/dev/null").map_err(|error| io::Error::other(format!("/dev/null: {error}")))
}

/// Whether the descriptor is ready for this event within that time, which may be `FOREVER`.
pub fn is_ready(source: impl AsFd, event: PollFlags, time: Duration) -> Result<bool, Errno> {
    let time = Timespec::try_from(time).ok();
    Ok(poll(&mut [PollFd::new(&source, event)], time.as_ref())? > 0)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under a lock")
}

pub fn random() -> u64 {
    RandomState::new().hash_one(0)
}

/// What one thread hands to another to do.
pub type Work = Box<dyn FnOnce() + Send>;

/// Starts a thread that nobody joins. False on a machine that has no thread to spare.
pub fn start_thread(work: impl FnOnce() + Send + 'static) -> bool {
    // The thread inherits the mask. Signals keep their order only if one thread takes them all.
    with_mask(SigSet::all(), || thread::Builder::new().spawn(work)).is_ok()
}

/// Starts a thread or a child while this thread blocks these signals and no others.
pub fn with_mask<T>(blocked: SigSet, start: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let before = blocked.thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let started = start();
    before.thread_set_mask()?;
    started
}

/// Returns the reading end, which never blocks, and its writing end. No child inherits either.
pub fn pipe() -> io::Result<(File, OwnedFd)> {
    let (reading, writing) = rustix::pipe::pipe()?;
    fcntl_setfd(&reading, FdFlags::CLOEXEC)?;
    fcntl_setfd(&writing, FdFlags::CLOEXEC)?;
    ioctl_fionbio(&reading, true)?;
    Ok((reading.into(), writing))
}
