//! The connections of checks and hooks. Their packets have an unusual time to live, by which the gate
//! lets them pass, and by which they are steered to one release.

use crate::model::{Endpoint, Port, Side, Socket};
use rustix::{
    io::{Errno, ioctl_fionbio},
    net::{self, AddressFamily, SocketFlags, SocketType, sockopt},
};
use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::OwnedFd,
};

#[cfg(target_os = "linux")]
const FLAGS: SocketFlags = SocketFlags::CLOEXEC;
#[cfg(not(target_os = "linux"))]
const FLAGS: SocketFlags = SocketFlags::empty();

/// Hosts send with 64, 128 or 255, and no route is long enough to bring one of those down to these.
pub fn ttl_for(side: Side) -> u8 {
    match side {
        Side::Old => 169,
        Side::New => 199,
    }
}

/// Makes the socket's next connection, to this address, go to that release.
pub fn direct(socket: &OwnedFd, address: SocketAddr, side: Side) -> rustix::io::Result<()> {
    let ttl = ttl_for(side);
    if address.ip().to_canonical().is_ipv4() {
        sockopt::set_ip_ttl(socket, ttl.into())
    } else {
        sockopt::set_ipv6_unicast_hops(socket, Some(ttl))
    }
}

/// Connects to the new release. It does not wait for the handshake, and the socket does not block.
pub fn connect(address: SocketAddr) -> io::Result<OwnedFd> {
    let address = SocketAddr::new(address.ip().to_canonical(), address.port());
    let socket = tcp_socket(address)?;
    direct(&socket, address, Side::New)?;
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

/// Where a connection to this address arrives, if that is on this host. It makes system calls alone.
pub fn local_endpoint(address: SocketAddr) -> Option<Endpoint> {
    let ip = match address.ip().to_canonical() {
        ip if ip == Ipv4Addr::UNSPECIFIED => Ipv4Addr::LOCALHOST.into(),
        ip if ip == Ipv6Addr::UNSPECIFIED => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    let any_port = SocketAddr::new(ip, 0);
    net::bind(tcp_socket(any_port).ok()?, &any_port).ok()?;
    let port = Port::tcp(address.port());
    Some(Endpoint {
        address: Some(ip),
        ..port.into()
    })
}

/// Whether a connection to this address arrives at one of these listeners.
pub fn leads_to(address: SocketAddr, places: &[Socket]) -> bool {
    local_endpoint(address).is_some_and(|endpoint| endpoint.is_served_by(places))
}
