//! Every system call, behind one module.

pub mod child;
mod events;
#[cfg(test)]
pub mod fake;
pub mod files;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod linux;
mod pid_ref;
#[cfg(any(not(target_os = "linux"), feature = "portable"))]
mod portable;
mod raw;
pub mod terminal;
pub mod threads;
pub mod users;

pub use events::{Events, Wake};
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub use linux::open;
pub use pid_ref::PidRef;
#[cfg(any(not(target_os = "linux"), feature = "portable"))]
pub use portable::open;
pub use raw::die_of;

use crate::model::{CommandLine, Fact, Fault, Inode, Pid, Protocol, Socket, Stat, Status};
use rustix::io::Errno;
use std::{collections::HashSet, io, os::fd::OwnedFd, path::PathBuf, time::Duration};

pub type Sys = &'static dyn System;

/// The source of facts about processes. What has a default is what only Linux offers.
pub trait System: Sync {
    fn own_pid(&self) -> Pid {
        Pid::new(std::process::id()).expect("a running process has a PID")
    }

    fn pids(&self) -> Fact<Vec<Pid>>;

    /// Now, on the clock of `Stat::start`.
    fn clock(&self) -> Duration;

    /// Two processes that start within this time may show the same `Stat::start`.
    fn tick(&self) -> Duration {
        Duration::ZERO
    }

    fn stat(&self, pid: Pid) -> Fact<Stat>;

    fn status(&self, pid: Pid) -> Fact<Status>;

    fn command(&self, pid: Pid) -> Fact<CommandLine>;

    fn exe(&self, pid: Pid) -> Fact<PathBuf>;

    fn cwd(&self, pid: Pid) -> Fact<PathBuf>;

    fn may_signal(&self, pid: Pid) -> bool {
        raw::kill(pid, None) != Err(Fault::Hidden)
    }

    /// Whether `pids` may leave out the processes of other users.
    fn hides_processes(&self) -> bool {
        false
    }

    /// A descriptor that stands for this process for good, and turns readable when it is gone.
    fn handle(&self, _: Pid) -> Option<OwnedFd> {
        None
    }

    fn children(&self, _: Pid, _threads: u32) -> Fact<Vec<Pid>> {
        Err(Fault::Unsupported("listing children"))
    }

    /// Whether no thread can run, and so none can fork.
    fn suspended(&self, pid: Pid) -> Fact<bool> {
        Ok(self.stat(pid)?.state == 'T')
    }

    /// What a standard stream is open on.
    fn stream(&self, _: Pid, _fd: u8) -> Fact<PathBuf> {
        Err(Fault::Unsupported("reading descriptors"))
    }

    /// Listening sockets (UDP: bound and unconnected), on one port or on all.
    fn listeners(&self, _: Protocol, _port: Option<u16>) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("finding a process by its port"))
    }

    /// TCP connections that are open on this side.
    fn connections(&self) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// Which of these sockets the process holds.
    fn sockets(&self, _: Pid, _among: &HashSet<Inode>) -> Fact<HashSet<Inode>> {
        Err(Fault::Unsupported("reading descriptors"))
    }

    /// Whether `listeners` and `connections` cover this process's sockets.
    fn shares_network(&self, _: Pid) -> bool {
        false
    }

    fn is_jvm(&self, _: Pid) -> Fact<bool> {
        Err(Fault::Unsupported("recognising a JVM"))
    }

    /// The systemd service that the process belongs to.
    fn unit(&self, _: Pid) -> Option<Vec<u8>> {
        None
    }

    /// Makes this process the parent of every descendant that loses its own.
    fn adopt_orphans(&self) -> Fact<()> {
        Err(Fault::Unsupported("adopting orphans, which `run` needs,"))
    }

    /// Readies this process to hold many handles. Call it before any thread starts.
    fn make_room(&self) {}
}

/// Fails unless there are enough free descriptors for every thread's reads. With fewer, reads would
/// fail at random in the middle of a stop.
pub fn check_descriptors() -> Fact<()> {
    let held: Result<Vec<_>, _> = (0..12).map(|_| rustix::io::dup(io::stdin())).collect();
    held.map(drop).map_err(|errno| failed(errno, "opening descriptors"))
}

impl dyn System {
    /// Whether a process has this PID. In doubt, one has.
    pub fn lives(&self, pid: Pid) -> bool {
        !matches!(self.stat(pid).map(|stat| stat.gone()), Ok(true) | Err(Fault::Gone))
    }

    /// The pipe that a standard stream is open on, if it is known to be one.
    pub fn pipe(&self, pid: Pid, fd: u8) -> Option<Inode> {
        inode("pipe", self.stream(pid, fd).ok()?.as_os_str().as_encoded_bytes())
    }
}

/// Reads a link such as `pipe:[4711]`.
fn inode(kind: &str, link: &[u8]) -> Option<Inode> {
    let digits = link.strip_prefix(kind.as_bytes())?.strip_prefix(b":[")?.strip_suffix(b"]")?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Only two errors mean that a process is gone. Running out of descriptors, for one, does not.
fn fault(errno: Errno, what: impl std::fmt::Display) -> Fault {
    match errno {
        Errno::NOENT | Errno::SRCH => Fault::Gone,
        Errno::ACCESS | Errno::PERM => Fault::Hidden,
        _ => failed(errno, what),
    }
}

fn failed(error: impl Into<io::Error>, what: impl std::fmt::Display) -> Fault {
    Fault::Failed(format!("{what}: {}", error.into()))
}
