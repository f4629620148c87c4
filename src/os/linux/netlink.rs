//! The messages of netfilter's netlink service, which nf_tables and the queues share.

use super::diag::at;
use libc::c_int;
use rustix::{
    io::{Errno, Result},
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink},
};
use std::os::fd::OwnedFd;

/// The length of an `nlmsghdr` and an `nfgenmsg`.
pub const HEADERS: usize = 20;

pub type Bytes = Vec<u8>;

pub fn connect() -> Result<OwnedFd> {
    net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(netlink::NETFILTER),
    )
}

/// Sends messages that ask to be acknowledged, and returns the first error. The kernel works within
/// the call, so no acknowledgement is waited for.
pub fn send(link: &OwnedFd, messages: &[u8]) -> Result<()> {
    net::send(link, messages, SendFlags::empty())?;
    let mut errors = Vec::new();
    // An `nlmsghdr`, and then an error number or 0.
    let mut acknowledgement = [0; 20];
    loop {
        match net::recv(link, &mut acknowledgement, RecvFlags::DONTWAIT) {
            Ok(_) => errors.extend(at(&acknowledgement, 16).map(i32::from_ne_bytes)),
            Err(Errno::AGAIN) => break,
            Err(errno) => return Err(errno),
        }
    }
    match errors.iter().find(|&&error| error != 0) {
        Some(error) => Err(Errno::from_raw_os_error(-error)),
        None if errors.is_empty() => Err(Errno::NOSYS),
        None => Ok(()),
    }
}

/// The family `inet` has both IPv4 and IPv6. The `resource` is a subsystem or a queue.
pub fn message(kind: c_int, flags: c_int, resource: u16, attributes: &[u8]) -> Bytes {
    [
        &((HEADERS + attributes.len()) as u32).to_ne_bytes()[..],
        &(kind as u16).to_ne_bytes(),
        &((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes(),
        &[0; 8],
        &[libc::NFPROTO_INET as u8, 0],
        &resource.to_be_bytes(),
        attributes,
    ]
    .concat()
}

pub fn attribute(kind: u16, value: &[u8]) -> Bytes {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

pub fn nest(kind: u16, attributes: &[Bytes]) -> Bytes {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

pub fn number(kind: u16, value: c_int) -> Bytes {
    attribute(kind, &value.to_be_bytes())
}

pub fn text(kind: u16, value: &str) -> Bytes {
    attribute(kind, &[value.as_bytes(), &[0]].concat())
}
