//! The sockets of this network namespace: from sock_diag, which filters in the kernel, or from
//! /proc/net where that is refused.

use super::records::{decimal, hex, lines, words};
use crate::{
    model::{Fact, Port, Protocol, Socket},
    os::failed,
};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use std::{io::ErrorKind, net::IpAddr};

// Sets of states from the kernel's tcp_states.h. An unconnected UDP socket is "closed".
const OPEN: u32 = 1 << 1 | 1 << 8;
const CLOSED: u32 = 1 << 7;
const LISTENING: u32 = 1 << 10;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_SKV6ONLY: u16 = 11;
const HEADER: usize = 16;
/// The size of an `inet_diag_msg`. Attributes follow it.
const MESSAGE: usize = 72;

pub fn listeners(protocol: Protocol, port: Option<u16>) -> Fact<Vec<Socket>> {
    let states = match protocol {
        Protocol::Tcp => LISTENING,
        Protocol::Udp => CLOSED,
    };
    find(protocol, states, port)
}

pub fn connections(port: Option<u16>) -> Fact<Vec<Socket>> {
    find(Protocol::Tcp, OPEN, port)
}

fn find(protocol: Protocol, states: u32, port: Option<u16>) -> Fact<Vec<Socket>> {
    let mut sockets = Vec::new();
    for (family, suffix) in [(libc::AF_INET, ""), (libc::AF_INET6, "6")] {
        if let Some(found) = ask_kernel(&request(family as u8, protocol, states, port), protocol) {
            sockets.extend(found);
            continue;
        }
        let path = format!("/proc/self/net/{protocol}{suffix}");
        match std::fs::read(&path) {
            Ok(table) => {
                sockets.extend(lines(&table).filter_map(|row| table_row(row, protocol, states)))
            }
            Err(error) if family == libc::AF_INET6 && error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(failed(error, path)),
        }
    }
    sockets.retain(|socket| port.is_none_or(|port| port == socket.port.number));
    Ok(sockets)
}

/// An `nlmsghdr` and an `inet_diag_req_v2`.
fn request(family: u8, protocol: Protocol, states: u32, port: Option<u16>) -> [u8; 72] {
    let mut request = [0; 72];
    request[0..4].copy_from_slice(&72u32.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[16] = family;
    request[17] = if protocol == Protocol::Tcp {
        libc::IPPROTO_TCP
    } else {
        libc::IPPROTO_UDP
    } as u8;
    request[20..24].copy_from_slice(&states.to_ne_bytes());
    request[24..26].copy_from_slice(&port.unwrap_or(0).to_be_bytes());
    request
}

fn ask_kernel(request: &[u8], protocol: Protocol) -> Option<Vec<Socket>> {
    let link = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    );
    let link = link.ok()?;
    net::send(&link, request, SendFlags::empty()).ok()?;
    let mut sockets = Vec::new();
    let mut buffer = vec![0; 32 * 1024];
    loop {
        let (length, _) = net::recv(&link, &mut buffer[..], RecvFlags::empty()).ok()?;
        if reply(&buffer[..length], protocol, &mut sockets)? {
            return Some(sockets);
        }
    }
}

/// Adds a datagram's `inet_diag_msg`s to `sockets`, and says whether it was the last.
/// `None` for an error or anything malformed.
fn reply(mut datagram: &[u8], protocol: Protocol, sockets: &mut Vec<Socket>) -> Option<bool> {
    loop {
        let length = u32::from_ne_bytes(at(datagram, 0)?) as usize;
        let body = datagram.get(HEADER..length)?;
        match u16::from_ne_bytes(at(datagram, 4)?) {
            SOCK_DIAG_BY_FAMILY => sockets.push(socket(body, protocol)?),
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

fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn socket(message: &[u8], protocol: Protocol) -> Option<Socket> {
    let is_v6 = i32::from(*message.first()?) == libc::AF_INET6;
    let address_length = if is_v6 { 16 } else { 4 };
    Some(Socket {
        inode: u32::from_ne_bytes(at(message, 68)?).into(),
        address: address(message.get(8..8 + address_length)?)?,
        port: Port {
            number: u16::from_be_bytes(at(message, 4)?),
            protocol,
        },
        v6_only: attribute(&message[MESSAGE..], INET_DIAG_SKV6ONLY) == Some(&[1]),
    })
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(at(attributes, 0)?));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes(at(attributes, 2)?) == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => Some(v4.into()),
        Err(_) => Some(IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical()),
    }
}

/// The table does not say whether a socket on `::` takes IPv4, as most do.
fn table_row(row: &[u8], protocol: Protocol, states: u32) -> Option<Socket> {
    let columns: Vec<&[u8]> = words(row).collect();
    let mut local = columns.get(1)?.split(|&byte| byte == b':');
    // An address is printed as 32-bit numbers in the machine's byte order.
    let mut bytes = Vec::new();
    for number in local.next()?.chunks(8) {
        bytes.extend(u32::try_from(hex(number)?).ok()?.to_ne_bytes());
    }
    let number = hex(local.next()?)?.try_into().ok()?;
    let state = 1u32.checked_shl(hex(columns.get(3)?)?.try_into().ok()?)?;
    (states & state != 0).then_some(Socket {
        inode: decimal(columns.get(9)?)?,
        address: address(&bytes)?,
        port: Port { number, protocol },
        v6_only: false,
    })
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

    #[test]
    fn an_error_at_the_end_is_not_an_empty_answer() {
        assert_eq!(
            reply(&message(3, &0i32.to_ne_bytes()), Protocol::Udp, &mut vec![]),
            Some(true)
        );
        assert_eq!(
            reply(
                &message(3, &(-2i32).to_ne_bytes()),
                Protocol::Udp,
                &mut vec![]
            ),
            None
        );
    }

    proptest! {
        #![proptest_config(crate::model::seeded(512))]

        #[test]
        fn a_socket_round_trips(number: u16, inode: u32) {
            let port = Port { number, protocol: Protocol::Tcp };
            let address = [127, 0, 0, 1];
            let socket = Socket { port, inode: inode.into(), address: address.into(), v6_only: false };
            let local = [&number.to_be_bytes()[..], &[0; 2], &address].concat();
            let body = [&[0; 4][..], &local, &[0; 56], &inode.to_ne_bytes()];
            let datagram = message(SOCK_DIAG_BY_FAMILY, &body.concat()).repeat(2);
            let mut sockets = Vec::new();
            prop_assert_eq!(reply(&datagram, Protocol::Tcp, &mut sockets), Some(false));
            prop_assert_eq!(sockets, [socket; 2]);

            let row =
                format!("  0: 0100007F:{number:04X} 00000000:0000 0A 0:0 00:0 0 1000 0 {inode} 1");
            prop_assert_eq!(table_row(row.as_bytes(), Protocol::Tcp, LISTENING), Some(socket));
            prop_assert_eq!(table_row(row.as_bytes(), Protocol::Tcp, OPEN), None);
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
            prop_assert_eq!(reply(&datagram, Protocol::Tcp, &mut Vec::new()).is_some(), is_whole);
        }

        #[test]
        fn a_row_fails_only_for_a_column_that_is_needed(
            column in 0..11usize,
            junk in "[g-z]{1,9}",
        ) {
            let row = "0: 0100007F:1F90 00000000:0000 0A 0:0 00:0 0 1000 0 4711 1";
            let mut columns: Vec<&str> = row.split(' ').collect();
            columns[column] = &junk;
            let socket = table_row(columns.join(" ").as_bytes(), Protocol::Tcp, LISTENING);
            prop_assert_eq!(socket.is_some(), ![1, 3, 9].contains(&column));
        }
    }
}
