//! The source of facts about processes, and about the files and users that select them.

use super::{FileId, FileKind, Handle, Mark, SmallFile, files, inode, raw, users};
use crate::model::{
    Activity, CommandLine, Connection, Environment, Exit, Fact, Fault, Inode, Limit, Pid, Protocol,
    Socket, Stat, Status, Unit, UnitState,
};
use std::{
    collections::HashSet,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

/// Any of these but the first three may stall, so they are called through a `Reader`.
/// Where a default says "unsupported" or knows nothing, only Linux has the answer.
pub trait Procs: Send + Sync {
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
        match self.stream(pid, fd) {
            Ok(Some(link)) => Ok(inode("pipe", link.as_os_str().as_encoded_bytes())),
            Err(fault) if fault.is_failure() => Err(fault),
            _ => Ok(None),
        }
    }

    /// Listening sockets (UDP: bound and unconnected), on one port or on all.
    fn listeners(&self, _: Protocol, _port: Option<u16>) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("finding a process by its port"))
    }

    /// TCP connections that are open on this side, from one local port or from all.
    fn connections(&self, _port: Option<u16>) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// TCP connections that a client has begun to make to a listener.
    fn handshakes(&self) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// What remains of the TCP connections that this side has closed.
    fn time_waits(&self) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// Begins to make a connection to a listener, on which nothing is sent.
    fn knock(&self, _listener: Socket) -> Fact<Box<dyn Knock>> {
        Err(Fault::Unsupported("checking a port"))
    }

    /// The local ports that the kernel gives to outgoing connections.
    fn ephemeral_ports(&self) -> Fact<RangeInclusive<u16>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// The sockets that the process holds: all, or those `among` some.
    fn sockets(&self, _: Pid, _among: Option<&HashSet<Inode>>) -> Fact<HashSet<Inode>> {
        Err(Fault::Unsupported("reading descriptors"))
    }

    /// The sockets that the process holds, with their numbers.
    fn socket_descriptors(&self, _: Pid) -> Fact<Vec<Descriptor>> {
        Err(Fault::Unsupported("reading descriptors"))
    }

    /// The TCP connections from these local ports, with their counters.
    fn traffic(&self, _ports: &RangeInclusive<u16>) -> Fact<Vec<Connection>> {
        Err(Fault::Unsupported("watching connections"))
    }

    /// Begins to gather the last counters of each connection from these ports that ends.
    fn closings(&self, _ports: RangeInclusive<u16>) -> Fact<Arc<dyn Closings>> {
        Err(Fault::Unsupported("watching connections"))
    }

    /// For each of these TCP sockets, whether the kernel acknowledges data without waiting for an
    /// answer to go with it. It does once it has waited in vain.
    fn acknowledges_at_once(&self, _: Pid, _: &[Descriptor]) -> Fact<Vec<Option<bool>>> {
        Err(Fault::Unsupported("watching connections"))
    }

    fn holds_file(&self, _: Pid, _: FileId) -> Fact<bool> {
        Err(Fault::Unsupported("reading descriptors"))
    }

    /// Whether `listeners` and `connections` cover this process's sockets.
    fn shares_network(&self, _: Pid) -> bool {
        false
    }

    fn is_jvm(&self, _: Pid) -> Fact<bool> {
        Err(Fault::Unsupported("recognising a JVM"))
    }

    /// A jar that this JVM has open, and that has been written over since it started.
    fn rewritten_jar(&self, _: Pid) -> Fact<Option<PathBuf>> {
        Ok(None)
    }

    /// The systemd service that the process belongs to.
    fn unit(&self, _: Pid) -> Option<Unit> {
        None
    }

    fn unit_state(&self, _: &Unit) -> Fact<UnitState> {
        Err(Fault::Unsupported("asking systemd"))
    }

    /// The socket unit that listens on a port, and the services that it starts.
    /// `user` picks a user's own systemd.
    fn units_on_port(&self, _user: Option<u32>, _port: u16) -> Fact<Vec<Vec<u8>>> {
        Err(Fault::Unsupported("asking systemd"))
    }

    /// A regular file of `limit` bytes at most, or `None` if there is no such path.
    fn small_file(&self, path: &Path, limit: u64) -> Fact<Option<SmallFile>> {
        files::read_small(path, limit)
    }

    /// `None` unless it is a regular file.
    fn owner_of(&self, path: &Path) -> Option<u32> {
        files::owner(path)
    }

    /// The path with its links resolved, and what is there.
    fn resolve(&self, path: &Path) -> Fact<(PathBuf, FileKind)> {
        let resolved = files::resolve(path).map_err(|error| Fault::Failed(error.to_string()))?;
        Ok((resolved, FileKind::at(path)))
    }

    fn own_user(&self) -> u32 {
        users::own()
    }

    fn user_id(&self, name: &str) -> Option<u32> {
        users::id(name)
    }

    /// It is already escaped.
    fn user_name(&self, uid: u32) -> String {
        users::Names::default().of(uid)
    }
}

/// A socket as one process holds it.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    pub inode: Inode,
    #[cfg_attr(any(not(target_os = "linux"), feature = "portable"), allow(dead_code))]
    pub number: i32,
}

/// A connection of gracestop's own, which is closed on drop.
pub trait Knock: Send {
    /// Whether the server has accepted it by now. After a fault it never will.
    fn is_accepted(&mut self) -> Fact<bool>;
}

pub trait Closings: Send + Sync {
    /// What has ended since the last call. It cannot stall.
    fn take(&self) -> Closed;
}

#[derive(Default)]
pub struct Closed {
    pub connections: Vec<Connection>,
    /// Some ends came faster than they could be taken in, and were lost.
    pub has_gaps: bool,
}
