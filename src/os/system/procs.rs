//! The facts about processes.

use super::files::FileId;
use crate::{
    model::{
        Activity, CommandLine, Environment, Exit, Fact, Fault, Inode, Jars, Launch, Limit, Mark,
        Pid, Process, Signal, Stat, Status, if_known,
    },
    os::{inode, raw},
};
use std::{os::fd::BorrowedFd, path::PathBuf, time::Duration};

/// Only the first three methods are sure not to stall.
pub trait Procs {
    fn own_pid(&self) -> Pid {
        Pid::new(std::process::id()).expect("a running process has a PID")
    }

    /// Now, on the clock of `Stat::start`.
    fn clock(&self) -> Duration;

    /// Two processes that start within this time may show the same `Stat::start`.
    fn tick(&self) -> Duration {
        Duration::ZERO
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }

    fn pids(&self) -> Fact<Vec<Pid>>;

    /// The id that was last given to a process or a thread. Once this has answered, it cannot stall.
    fn newest_pid(&self) -> Fact<Pid> {
        Err(Fault::Unsupported("reading the newest PID"))
    }

    /// Whether `pids` may leave out the processes of other users.
    fn hides_processes(&self) -> Fact<bool> {
        Ok(false)
    }

    fn stat(&self, pid: Pid) -> Fact<Stat>;

    fn status(&self, pid: Pid) -> Fact<Status>;

    /// How the process with this `Stat::start` has ended, while it waits to be reaped.
    fn exit_of_zombie(&self, _: Pid, _start: Duration) -> Fact<Exit> {
        Err(Fault::Unsupported("reading an exit status"))
    }

    fn command(&self, pid: Pid) -> Fact<CommandLine>;

    fn environment(&self, pid: Pid) -> Fact<Environment>;

    fn exe(&self, pid: Pid) -> Fact<PathBuf>;

    fn cwd(&self, pid: Pid) -> Fact<PathBuf>;

    fn limits(&self, _: Pid) -> Fact<Vec<Limit>> {
        Err(Fault::Unsupported("reading limits"))
    }

    /// The bytes of memory that are its own, or its share of them. Files in the cache are left out.
    fn memory(&self, _: Pid) -> Fact<u64> {
        Err(Fault::Unsupported("reading the use of memory"))
    }

    /// What a new child of this process could get, of the host and of its cgroup.
    fn available_memory(&self, _parent: Pid) -> Fact<u64> {
        Err(Fault::Unsupported("reading the use of memory"))
    }

    fn may_signal(&self, pid: Pid) -> bool {
        raw::kill(pid, None) != Err(Fault::Hidden)
    }

    fn handle(&self, _: Pid) -> Option<Box<dyn Handle>> {
        None
    }

    /// Whether the kernel keeps the lists that `children` reads.
    fn lists_children(&self) -> Fact<bool> {
        Ok(false)
    }

    fn children(&self, _: Pid, _threads: u32) -> Fact<Vec<Pid>> {
        Err(Fault::Unsupported("listing children"))
    }

    fn activity(&self, pid: Pid) -> Fact<Activity> {
        Ok(Activity::of(self.stat(pid)?.state))
    }

    fn has_mark(&self, _: Pid, _: Mark) -> Fact<bool> {
        Ok(false)
    }

    /// What a standard stream is open on, or `None` if it is not open.
    fn stream(&self, _: Pid, _fd: u8) -> Fact<Option<PathBuf>> {
        Err(Fault::Unsupported("reading descriptors"))
    }

    /// The pipe that a standard stream is open on, if it can be seen to be one.
    fn pipe(&self, pid: Pid, fd: u8) -> Fact<Option<Inode>> {
        let link = if_known(self.stream(pid, fd))?.flatten();
        Ok(link.and_then(|link| inode("pipe", link.as_os_str().as_encoded_bytes())))
    }

    /// Completes `given` with the way in which the process was started. The inner error says why that
    /// would be a guess, or a gain in rights.
    fn launch_of(&self, _: &Process, _given: &Launch) -> Fact<Result<Launch, String>> {
        Ok(Err("that can be read only on Linux".into()))
    }

    fn has_file_open(&self, _: Pid, _: FileId) -> Fact<bool> {
        Err(Fault::Unsupported("reading descriptors"))
    }

    fn is_jvm(&self, _: Pid) -> Fact<bool> {
        Err(Fault::Unsupported("recognising a JVM"))
    }

    fn jars(&self, _: Pid) -> Fact<Jars> {
        Ok(Jars::default())
    }
}

/// The kernel's own reference to one process: a pidfd on Linux. No call on it can stall.
pub trait Handle: Send + Sync {
    fn has_ended(&self) -> Fact<bool>;

    fn signal(&self, signal: Signal) -> Fact<()>;

    /// How the process has ended. `None` until its parent has reaped it.
    fn exit(&self) -> Fact<Option<Exit>>;

    /// Whether enough descriptors are left for reading facts if this one stays open.
    fn may_be_kept(&self) -> bool;

    /// The descriptor turns readable when the process is gone.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}
