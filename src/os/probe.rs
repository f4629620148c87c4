//! The connections of gracestop's own checks. Their packets have an unusual time to live, by which
//! the gate lets them pass, and by which they are steered to the new release.

use rustix::{
    io::{Errno, ioctl_fionbio},
    net::{self, AddressFamily, SocketFlags, SocketType, sockopt},
};
use std::{io, net::SocketAddr, os::fd::OwnedFd};

/// Hosts send with 64, 128 or 255, and no route is long enough to bring one of those down to this.
pub const TTL: u8 = 199;

#[cfg(target_os = "linux")]
const FLAGS: SocketFlags = SocketFlags::CLOEXEC;
#[cfg(not(target_os = "linux"))]
const FLAGS: SocketFlags = SocketFlags::empty();

/// It does not wait for the handshake, and the socket does not block.
pub fn connect(address: SocketAddr) -> io::Result<OwnedFd> {
    let address = SocketAddr::new(address.ip().to_canonical(), address.port());
    let socket = tcp_socket(address)?;
    match address {
        SocketAddr::V4(_) => sockopt::set_ip_ttl(&socket, TTL.into())?,
        SocketAddr::V6(_) => sockopt::set_ipv6_unicast_hops(&socket, Some(TTL))?,
    }
    ioctl_fionbio(&socket, true)?;
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
        Err(errno) => Err(errno.into()),
    }
}

pub fn tcp_socket(address: SocketAddr) -> rustix::io::Result<OwnedFd> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    };
    net::socket_with(family, SocketType::STREAM, FLAGS, None)
}
