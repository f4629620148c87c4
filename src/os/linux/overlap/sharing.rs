//! Making two sockets share an address, although neither program has asked for that. Both get
//! SO_REUSEPORT: the old release's long after its `listen`, and the new one's just before its `bind`.
//!
//! All of this runs in forks, and so makes system calls alone.

use crate::{
    model::{Inode, Pid, Port, Socket},
    os::{
        linux::{net::diag, netlink, procs::records},
        raw::{
            self,
            tracee::{CallKind, SocketCall},
            tracer::{self, Tracer, TracerNote},
        },
    },
};
use rustix::{
    fs::{self, Mode, OFlags},
    io::{Errno, Result},
    net::{SocketType, sockopt},
    process::{self, PidfdFlags, PidfdGetfdFlags},
};
use std::{
    io::{self, Write},
    os::fd::OwnedFd,
    process::Command,
};

/// Sees to it that COMMAND can bind the old release's addresses, until it is dropped.
pub struct Sharing(Tracer);

impl Sharing {
    pub fn start(old: &[Socket]) -> io::Result<Sharing> {
        // SAFETY: all of this file makes system calls alone.
        #[allow(unsafe_code)]
        unsafe { tracer::start(|call| share_if_old(call, old)) }.map(Sharing)
    }

    pub fn follow_command(&self, command: &mut Command) {
        self.0.follow_command(command);
    }

    pub fn follow_process(&self, pid: Pid) -> io::Result<()> {
        self.0.follow_process(pid)
    }

    /// Where the release has tried to bind an old port on another address.
    pub fn stray_binds(&self) -> Vec<Socket> {
        let socket_in = |report: TracerNote| socket_at(&report[1..], report[0] == 1);
        self.0.reports().filter_map(socket_in).collect()
    }
}

/// Fails where a tracer could not do its work.
pub fn try_to_trace() -> Result<()> {
    let attempt = || {
        let own = Pid::new(std::process::id()).ok_or(Errno::SRCH)?;
        duplicate(own, libc::STDERR_FILENO)?;
        tracer::try_to_be_traced()
    };
    // SAFETY: it makes system calls alone.
    #[allow(unsafe_code)]
    unsafe {
        raw::linux::try_in_fork(attempt)
    }
}

/// Reports a bind to an old port on another address.
fn share_if_old(call: &SocketCall, old: &[Socket]) -> Option<TracerNote> {
    let port = socket_at(&call.address, false)?.port;
    if call.kind != CallKind::Bind || old.iter().all(|old| old.port != port) {
        return None;
    }
    let copy = socket_of(call).ok()?;
    if sockopt::socket_type(&copy) != Ok(SocketType::STREAM) {
        return None;
    }

    let new = socket_at(&call.address, sockopt::ipv6_v6only(&copy) == Ok(true))?;
    if old.iter().any(|old| old.can_share_with(&new)) {
        let _ = share(&copy);
        return None;
    }
    if old.iter().any(|old| old.overlaps(&new)) {
        // With the option the release's bind would succeed, and take clients that cannot be steered.
        let _ = sockopt::set_socket_reuseport(&copy, false);
    }
    let mut report: TracerNote = [u8::from(new.v6_only); 64];
    report[1..].copy_from_slice(&call.address[..63]);
    Some(report)
}

/// The old release's connections are in the way of a bind without SO_REUSEADDR.
pub fn share(socket: &OwnedFd) -> Result<()> {
    sockopt::set_socket_reuseaddr(socket, true)?;
    sockopt::set_socket_reuseport(socket, true)
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
pub fn socket_at(address: &[u8], v6_only: bool) -> Option<Socket> {
    let family = u16::from_ne_bytes(netlink::at(address, 0)?);
    let (is_v6, ip) = match i32::from(family) {
        libc::AF_INET => (false, address.get(4..8)?),
        libc::AF_INET6 => (true, address.get(8..24)?),
        _ => return None,
    };
    let number = u16::from_be_bytes(netlink::at(address, 2)?);
    Some(Socket {
        inode: 0,
        address: diag::address(ip)?,
        port: Port::tcp(number),
        peer_port: 0,
        is_v6,
        v6_only,
    })
}

/// A duplicate of the socket that the call is about.
pub fn socket_of(call: &SocketCall) -> Result<OwnedFd> {
    duplicate(process_of(call.thread).ok_or(Errno::SRCH)?, call.descriptor)
}

fn process_of(thread: Pid) -> Option<Pid> {
    let mut path = io::Cursor::new([0; 32]);
    write!(path, "/proc/{thread}/status").ok()?;
    let path = &path.get_ref()[..path.position() as usize];
    let file = fs::open(path, OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut status = [0; 512];
    rustix::io::read(file, &mut status).ok()?;
    let line = records::lines(&status).find_map(|line| line.strip_prefix(b"Tgid:"))?;
    records::decimal(line.trim_ascii())
}

/// The duplicate must be closed at once: it would keep the port, and take clients that nobody accepts.
fn duplicate(pid: Pid, descriptor: i32) -> Result<OwnedFd> {
    let pid = process::Pid::from_raw(pid.get()).ok_or(Errno::SRCH)?;
    let pidfd = process::pidfd_open(pid, PidfdFlags::empty())?;
    process::pidfd_getfd(pidfd, descriptor, PidfdGetfdFlags::empty())
}

/// Duplicates a descriptor, if it is still that socket.
pub fn duplicate_socket(pid: Pid, descriptor: i32, inode: Inode) -> Result<OwnedFd> {
    let copy = duplicate(pid, descriptor)?;
    let is_same = fs::fstat(&copy)?.st_ino == inode;
    is_same.then_some(copy).ok_or(Errno::BADF)
}
