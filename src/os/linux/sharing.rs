//! Making two sockets share an address, although neither program has asked for that. Both get
//! SO_REUSEPORT: the old release's long after its `listen`, and the new one's just before its `bind`.
//!
//! All of this runs in forks, and so makes system calls alone.

use super::{diag, records};
use crate::{
    model::{Inode, Pid, Port, Protocol, Socket},
    os::raw::tracer::{self, Bind},
};
use rustix::{
    fs::{self, Mode, OFlags},
    io::{Errno, Result},
    net::{self, RecvFlags, SendFlags, SocketType, sockopt},
    process::{self, PidfdFlags, PidfdGetfdFlags},
};
use std::{
    io::{self, Write},
    os::fd::OwnedFd,
    sync::Arc,
};

/// Sees to it that COMMAND can bind the old release's addresses. It lets go on drop.
pub struct Tracer {
    pid: Pid,
    link: Arc<OwnedFd>,
}

impl Tracer {
    pub fn start(old: &[Socket]) -> io::Result<Tracer> {
        let (pid, link) = tracer::start(|bind, link| {
            share_if_old(&bind, old, link);
        })?;
        Ok(Tracer {
            pid,
            link: Arc::new(link),
        })
    }

    /// What COMMAND's process calls before its `exec`.
    pub fn handshake(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        let (pid, link) = (self.pid, Arc::clone(&self.link));
        move || tracer::ask_to_be_traced(pid, &link)
    }

    /// Where the release has tried to bind an old port on another address.
    pub fn stray_binds(&self) -> Vec<Socket> {
        let next = || {
            let mut report = [0; 64];
            net::recv(&*self.link, &mut report, RecvFlags::DONTWAIT).ok()?;
            socket_at(&report[1..], report[0] == 1)
        };
        std::iter::from_fn(next).collect()
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        tracer::end(self.pid);
    }
}

fn share_if_old(bind: &Bind, old: &[Socket], link: &OwnedFd) -> Option<()> {
    let port = socket_at(bind.address, false)?.port;
    old.iter().find(|old| old.port == port)?;
    let copy = duplicate(process_of(bind.thread)?, bind.descriptor).ok()?;
    if sockopt::socket_type(&copy) != Ok(SocketType::STREAM) {
        return None;
    }

    let new = socket_at(bind.address, sockopt::ipv6_v6only(&copy) == Ok(true))?;
    if old.iter().any(|old| old.can_share_with(&new)) {
        return share(&copy).ok();
    }
    if old.iter().any(|old| old.overlaps(&new)) {
        // With the option its bind would succeed, and take clients that cannot be steered.
        let _ = sockopt::set_socket_reuseport(&copy, false);
    }
    let mut report = [u8::from(new.v6_only); 64];
    report[1..=bind.address.len()].copy_from_slice(bind.address);
    net::send(link, &report, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)
        .ok()
        .map(drop)
}

/// The old release's connections are in the way of a bind without SO_REUSEADDR.
pub fn share(socket: &OwnedFd) -> Result<()> {
    sockopt::set_socket_reuseaddr(socket, true)?;
    sockopt::set_socket_reuseport(socket, true)
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
fn socket_at(address: &[u8], v6_only: bool) -> Option<Socket> {
    let family = u16::from_ne_bytes(diag::at(address, 0)?);
    let (is_v6, ip) = match i32::from(family) {
        libc::AF_INET => (false, address.get(4..8)?),
        libc::AF_INET6 => (true, address.get(8..24)?),
        _ => return None,
    };
    let number = u16::from_be_bytes(diag::at(address, 2)?);
    Some(Socket {
        inode: 0,
        address: diag::address(ip)?,
        port: Port {
            number,
            protocol: Protocol::Tcp,
        },
        peer_port: 0,
        is_v6,
        v6_only,
    })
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

/// It must be closed at once: it would keep the port, and take clients that nobody accepts.
pub fn duplicate(pid: Pid, descriptor: i32) -> Result<OwnedFd> {
    let pid = process::Pid::from_raw(pid.get()).ok_or(Errno::SRCH)?;
    let pidfd = process::pidfd_open(pid, PidfdFlags::empty())?;
    process::pidfd_getfd(pidfd, descriptor, PidfdGetfdFlags::empty())
}

/// The same, if the descriptor is still that socket.
pub fn duplicate_socket(pid: Pid, descriptor: i32, inode: Inode) -> Result<OwnedFd> {
    let copy = duplicate(pid, descriptor)?;
    match fs::fstat(&copy)?.st_ino == inode {
        true => Ok(copy),
        false => Err(Errno::BADF),
    }
}
