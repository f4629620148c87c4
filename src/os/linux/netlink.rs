//! The messages of netlink, which sock_diag, nf_tables and the queues share.

use libc::c_int;
use rustix::{
    io::{Errno, Result},
    net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt},
};
use std::os::fd::OwnedFd;

/// The length of an `nlmsghdr` and an `nfgenmsg`.
pub const HEADERS: usize = 20;

pub type Bytes = Vec<u8>;

pub fn connect(service: Protocol) -> Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC;
    net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        flags,
        Some(service),
    )
}

/// Makes room for some 50,000 short messages. Only what is queued takes memory.
pub fn enlarge_buffer(link: &OwnedFd) {
    const SIZE: usize = 32 << 20;
    // Only root may exceed the system's limit.
    let _ = sockopt::set_socket_recv_buffer_size_force(link, SIZE)
        .or_else(|_| sockopt::set_socket_recv_buffer_size(link, SIZE));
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

/// Puts an `nlmsghdr` before the body of a request.
pub fn frame(kind: c_int, flags: c_int, body: &[u8]) -> Bytes {
    [
        &((16 + body.len()) as u32).to_ne_bytes()[..],
        &(kind as u16).to_ne_bytes(),
        &((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes(),
        &[0; 8],
        body,
    ]
    .concat()
}

/// A request to netfilter. The family `inet` has both IPv4 and IPv6, and the `resource` is a subsystem or a queue.
pub fn message(kind: c_int, flags: c_int, resource: u16, attributes: &[u8]) -> Bytes {
    let family = [libc::NFPROTO_INET as u8, 0];
    frame(
        kind,
        flags,
        &[&family, &resource.to_be_bytes(), attributes].concat(),
    )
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

pub fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// The value of the attribute of this kind, among those that follow the headers of a message.
pub fn value_of(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(at(attributes, 0)?));
        let kind = u16::from_ne_bytes(at(attributes, 2)?) & libc::NLA_TYPE_MASK as u16;
        let value = attributes.get(4..length)?;
        if kind == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}
