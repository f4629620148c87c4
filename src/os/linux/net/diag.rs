//! The dialogue with sock_diag, the kernel's netlink service that describes sockets.

use crate::{
    model::{Port, Protocol, Socket},
    os::linux::netlink::{self, at, value_of},
};
use rustix::net::{self, RecvFlags, SendFlags, netlink::SOCK_DIAG};
use std::{net::IpAddr, ops::RangeInclusive};

/// There is one bit for each state in the kernel's tcp_states.h. An unconnected UDP socket is `CLOSE`.
pub mod states {
    pub const ESTABLISHED: u32 = 1 << 1;
    pub const SYN_RECV: u32 = 1 << 3;
    pub const FIN_WAIT1: u32 = 1 << 4;
    pub const FIN_WAIT2: u32 = 1 << 5;
    pub const TIME_WAIT: u32 = 1 << 6;
    pub const CLOSE: u32 = 1 << 7;
    pub const CLOSE_WAIT: u32 = 1 << 8;
    pub const LAST_ACK: u32 = 1 << 9;
    pub const LISTEN: u32 = 1 << 10;
    pub const CLOSING: u32 = 1 << 11;
}

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_REQ_BYTECODE: u16 = 1;
const INET_DIAG_REQ_PROTOCOL: u16 = 3;
const INET_DIAG_INFO: u16 = 2;
const INET_DIAG_SKV6ONLY: u16 = 11;
const HEADER: usize = 16;
/// The size of an `inet_diag_msg`. Attributes follow it.
const MESSAGE: usize = 72;

/// Which sockets to describe.
pub struct Filter {
    pub family: i32,
    /// The protocol is given as to `socket`, such as `IPPROTO_TCP`.
    pub protocol: i32,
    pub states: u32,
    /// The local ones.
    pub ports: Option<RangeInclusive<u16>>,
    pub with_tcp_info: bool,
}

impl Filter {
    pub fn tcp(family: i32, states: u32, ports: Option<RangeInclusive<u16>>) -> Filter {
        Filter {
            family,
            protocol: libc::IPPROTO_TCP,
            states,
            ports,
            with_tcp_info: false,
        }
    }
}

/// An `inet_diag_msg` and its attributes.
#[derive(Clone, Copy)]
pub struct Message<'a>(pub &'a [u8]);

/// Calls `read` for each socket. `None` if the kernel refuses, or `read` fails.
pub fn dump<T>(filter: &Filter, read: impl Fn(Message) -> Option<T>) -> Option<Vec<T>> {
    ask(&request(filter), read)
}

/// Sends a request of any family, and reads each message of the reply.
pub fn ask<T>(request: &[u8], read: impl Fn(Message) -> Option<T>) -> Option<Vec<T>> {
    let message = netlink::frame(SOCK_DIAG_BY_FAMILY.into(), libc::NLM_F_DUMP, request);
    let link = netlink::connect(SOCK_DIAG).ok()?;
    net::send(&link, &message, SendFlags::empty()).ok()?;

    let mut found = Vec::new();
    let mut buffer = vec![0; 32 * 1024];
    loop {
        let (length, _) = net::recv(&link, &mut buffer[..], RecvFlags::empty()).ok()?;
        if read_datagram(&buffer[..length], &read, &mut found)? {
            return Some(found);
        }
    }
}

/// An `inet_diag_req_v2`.
fn request(filter: &Filter) -> Vec<u8> {
    let mut request = vec![0; 56];
    request[0] = filter.family as u8;
    match u8::try_from(filter.protocol) {
        Ok(protocol) => request[1] = protocol,
        Err(_) => {
            request.extend([8, INET_DIAG_REQ_PROTOCOL].map(u16::to_ne_bytes).concat());
            request.extend(filter.protocol.to_ne_bytes());
        }
    }
    request[2] = u8::from(filter.with_tcp_info) << (INET_DIAG_INFO - 1);
    request[4..8].copy_from_slice(&filter.states.to_ne_bytes());
    match &filter.ports {
        Some(ports) if ports.start() == ports.end() => {
            request[8..10].copy_from_slice(&ports.start().to_be_bytes());
        }
        Some(ports) => request.extend(port_range(ports)),
        None => {}
    }

    request
}

/// An attribute with a program of two tests. Each says how far to jump if it holds and if not, and
/// a jump past the end rejects the socket.
fn port_range(ports: &RangeInclusive<u16>) -> Vec<u8> {
    const AT_LEAST: u8 = 2;
    const AT_MOST: u8 = 3;
    [
        20u16.to_ne_bytes(),
        INET_DIAG_REQ_BYTECODE.to_ne_bytes(),
        [AT_LEAST, 8],
        20u16.to_ne_bytes(),
        [0, 0],
        ports.start().to_ne_bytes(),
        [AT_MOST, 8],
        12u16.to_ne_bytes(),
        [0, 0],
        ports.end().to_ne_bytes(),
    ]
    .concat()
}

/// Adds what `read` makes of each message to `found`, and says whether the dump has ended.
/// `None` for an error or anything malformed.
pub fn read_datagram<T>(
    mut datagram: &[u8],
    read: impl Fn(Message) -> Option<T>,
    found: &mut Vec<T>,
) -> Option<bool> {
    loop {
        let length = u32::from_ne_bytes(at(datagram, 0)?) as usize;
        let body = datagram.get(HEADER..length)?;
        match u16::from_ne_bytes(at(datagram, 4)?) {
            SOCK_DIAG_BY_FAMILY => found.push(read(Message(body))?),
            // A missing kernel module is reported here, as an error number.
            kind if i32::from(kind) == libc::NLMSG_DONE && at(body, 0)? == [0; 4] => {
                return Some(true);
            }
            _ => return None,
        }
        datagram = datagram.get(length.next_multiple_of(4)..)?;
        if datagram.is_empty() {
            return Some(false);
        }
    }
}

impl<'a> Message<'a> {
    pub fn socket(self, protocol: Protocol) -> Option<Socket> {
        Some(Socket {
            inode: u32::from_ne_bytes(at(self.0, 68)?).into(),
            address: self.address_at(8)?,
            is_v6: self.is_v6(),
            port: Port {
                number: u16::from_be_bytes(at(self.0, 4)?),
                protocol,
            },
            peer_port: u16::from_be_bytes(at(self.0, 6)?),
            v6_only: self.attribute(INET_DIAG_SKV6ONLY) == Some(&[1]),
        })
    }

    pub fn tcp_info(self) -> Option<&'a [u8]> {
        self.attribute(INET_DIAG_INFO)
    }

    pub fn peer(self) -> Option<IpAddr> {
        self.address_at(24)
    }

    /// What has yet to be read, or for a listener to be accepted, and what has yet to be acknowledged.
    pub fn queues(self) -> Option<(u32, u32)> {
        Some((
            u32::from_ne_bytes(at(self.0, 56)?),
            u32::from_ne_bytes(at(self.0, 60)?),
        ))
    }

    fn is_v6(self) -> bool {
        self.0.first() == Some(&(libc::AF_INET6 as u8))
    }

    fn address_at(self, offset: usize) -> Option<IpAddr> {
        address(
            self.0
                .get(offset..offset + if self.is_v6() { 16 } else { 4 })?,
        )
    }

    fn attribute(self, wanted: u16) -> Option<&'a [u8]> {
        value_of(self.0.get(MESSAGE..)?, wanted)
    }
}

pub fn address(bytes: &[u8]) -> Option<IpAddr> {
    match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => Some(v4.into()),
        Err(_) => Some(IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn message(kind: u16, body: &[u8]) -> Vec<u8> {
        [
            &((HEADER + body.len()) as u32).to_ne_bytes()[..],
            &kind.to_ne_bytes(),
            &[0; 10],
            body,
        ]
        .concat()
    }

    fn read(datagram: &[u8], sockets: &mut Vec<Socket>) -> Option<bool> {
        read_datagram(datagram, |message| message.socket(Protocol::Tcp), sockets)
    }

    #[test]
    fn an_error_at_the_end_is_not_an_empty_answer() {
        let end = |errno: i32| read(&message(3, &errno.to_ne_bytes()), &mut Vec::new());
        assert_eq!(end(0), Some(true));
        assert_eq!(end(-2), None);
    }

    proptest! {
        #![proptest_config(crate::model::seeded(512))]

        #[test]
        fn a_socket_round_trips(number: u16, inode: u32) {
            let port = Port { number, protocol: Protocol::Tcp };
            let address = [127, 0, 0, 1];
            let socket = Socket { port, inode: inode.into(), address: address.into(), peer_port: 0, is_v6: false, v6_only: false };
            let local = [&number.to_be_bytes()[..], &[0; 2], &address].concat();
            let body = [&[0; 4][..], &local, &[0; 56], &inode.to_ne_bytes()];
            let datagram = message(SOCK_DIAG_BY_FAMILY, &body.concat()).repeat(2);
            let mut sockets = Vec::new();
            prop_assert_eq!(read(&datagram, &mut sockets), Some(false));
            prop_assert_eq!(sockets, [socket; 2]);
        }

        #[test]
        fn a_message_is_a_socket_only_if_it_is_whole(
            body in prop::collection::vec(any::<u8>(), 60..90),
            lost in prop_oneof![Just(0), 1..20usize],
        ) {
            // The inode ends at byte 72, and the kernel pads each message to a multiple of 4.
            let is_whole = lost == 0 && body.len() >= 72 && body.len() % 4 == 0;
            let mut datagram = message(SOCK_DIAG_BY_FAMILY, &body);
            datagram.truncate(datagram.len() - lost);
            prop_assert_eq!(read(&datagram, &mut Vec::new()).is_some(), is_whole);
        }
    }
}
