//! Finding out whether a server accepts connections: gracestop connects, sends nothing, and closes
//! its side. That close is also what ends the wait of `TCP_DEFER_ACCEPT`.

use super::sockets;
use crate::{
    model::{Fact, Fault, Socket},
    os::{Knock, probe, system::net::Sockets},
};
use rustix::{
    io::Errno,
    net::{self, RecvFlags, Shutdown},
};
use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::OwnedFd,
    path::Path,
};

pub struct Caller {
    socket: OwnedFd,
    listener: Socket,
    is_half_closed: bool,
}

impl Caller {
    /// Connects, and does not wait for the handshake.
    pub fn to(listener: Socket) -> Fact<Caller> {
        let socket = match listener.port.path() {
            Some(path) => connect_to_path(path),
            None => probe::connect(Caller::address_of(listener)),
        };
        Ok(Caller {
            socket: socket.map_err(failed)?,
            listener,
            is_half_closed: false,
        })
    }

    /// Where this host reaches a listener.
    pub fn address_of(listener: Socket) -> SocketAddr {
        // IPv6 is often turned off, even for loopback.
        let address = match listener.address {
            any if any.is_unspecified() && listener.v6_only => Ipv6Addr::LOCALHOST.into(),
            any if any.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
            address => address,
        };
        (address, listener.port.number).into()
    }

    /// A server that has accepted it may also keep it open, and never read it.
    fn is_owned_by_a_process(&self) -> Fact<bool> {
        if self.listener.is_unix() {
            let backlogged = sockets::list(Sockets::UnixBacklogged, None)?;
            let is_queued = backlogged.iter().any(|it| it.inode == self.listener.inode);
            return Ok(!is_queued && self.listener_is_open()?);
        }
        let own = net::getsockname(&self.socket).and_then(SocketAddr::try_from);
        let own_port = own.map_err(failed)?.port();
        let all = sockets::list(Sockets::Connections, Some(self.listener.port.number))?;
        let is_ours_and_accepted = |it: &Socket| it.peer_port == own_port && it.inode != 0;
        Ok(all.iter().any(is_ours_and_accepted))
    }

    fn listener_is_open(&self) -> Fact<bool> {
        let port = self.listener.port;
        let listeners = sockets::list(Sockets::Listeners(port.protocol), Some(port.number))?;
        Ok(listeners.iter().any(|it| it.inode == self.listener.inode))
    }
}

impl Knock for Caller {
    fn is_accepted(&mut self) -> Fact<bool> {
        match net::recv(&self.socket, &mut [0], RecvFlags::PEEK) {
            // A greeting or a close.
            Ok(_) => Ok(true),
            // A listener that closes resets the connections in its queue. So may a server.
            Err(Errno::CONNRESET) if self.listener_is_open()? => Ok(true),
            Err(Errno::AGAIN) if self.is_half_closed => self.is_owned_by_a_process(),
            Err(Errno::AGAIN) => {
                let is_connected = net::getpeername(&self.socket).is_ok();
                self.is_half_closed =
                    is_connected && net::shutdown(&self.socket, Shutdown::Write).is_ok();
                Ok(false)
            }
            Err(errno) => Err(failed(errno)),
        }
    }
}

fn connect_to_path(path: &Path) -> io::Result<OwnedFd> {
    let flags = net::SocketFlags::CLOEXEC | net::SocketFlags::NONBLOCK;
    let socket = net::socket_with(
        net::AddressFamily::UNIX,
        net::SocketType::STREAM,
        flags,
        None,
    )?;
    net::connect(&socket, &net::SocketAddrUnix::new(path)?)?;
    Ok(socket)
}

fn failed(error: impl Into<io::Error>) -> Fault {
    Fault::Failed(error.into().to_string())
}
