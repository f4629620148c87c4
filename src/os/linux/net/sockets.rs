//! The sockets of this network namespace: from sock_diag, which filters in the kernel, or from
//! /proc/net where that is refused.

use super::{
    diag::{self, Filter, states},
    unix,
};
use crate::{
    model::{Fact, Fault, Port, Protocol, Socket},
    os::{
        failed,
        linux::procs::records::{decimal, hex, lines, words},
        system::net::Sockets,
    },
};
use std::io::ErrorKind;

pub fn list(kind: Sockets, port: Option<u16>) -> Fact<Vec<Socket>> {
    let (protocol, states) = match kind {
        Sockets::Listeners(Protocol::Tcp) => (Protocol::Tcp, states::LISTEN),
        Sockets::Listeners(Protocol::Udp) => (Protocol::Udp, states::CLOSE),
        Sockets::Listeners(Protocol::Unix(path)) => return unix::listeners_at(path),
        Sockets::UnixListeners => return unix::sockets(states::LISTEN, 0),
        Sockets::UnixBacklogged => return unix::sockets(states::LISTEN, 1),
        Sockets::UnixConnections => return unix::sockets(states::ESTABLISHED, 0),
        Sockets::Backlogged => return backlogged(),
        Sockets::Connections => (Protocol::Tcp, states::ESTABLISHED | states::CLOSE_WAIT),
        Sockets::Handshakes => (Protocol::Tcp, states::SYN_RECV),
        Sockets::Closed => (Protocol::Tcp, states::TIME_WAIT | states::FIN_WAIT2),
    };
    let mut sockets = Vec::new();
    for (family, suffix) in [(libc::AF_INET, ""), (libc::AF_INET6, "6")] {
        let mut filter = Filter::tcp(family, states, port.map(|port| port..=port));
        if protocol == Protocol::Udp {
            filter.protocol = libc::IPPROTO_UDP;
        }
        if let Some(found) = diag::dump(&filter, |message| message.socket(protocol)) {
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

fn backlogged() -> Fact<Vec<Socket>> {
    let mut listeners = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let filter = Filter::tcp(family, states::LISTEN, None);
        let found = diag::dump(&filter, |it| {
            Some((it.socket(Protocol::Tcp)?, it.queues()?.0))
        });
        listeners.extend(found.ok_or(Fault::Unsupported("reading the queues of listeners"))?);
    }
    listeners.retain(|&(_, backlog)| backlog > 0);
    Ok(listeners.into_iter().map(|(socket, _)| socket).collect())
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
    let peer_port = columns.get(2)?.rsplit(|&byte| byte == b':').next()?;
    let state = 1u32.checked_shl(hex(columns.get(3)?)?.try_into().ok()?)?;
    (states & state != 0).then_some(Socket {
        inode: decimal(columns.get(9)?)?,
        address: diag::address(&bytes)?,
        port: Port { number, protocol },
        peer_port: hex(peer_port)?.try_into().ok()?,
        is_v6: bytes.len() > 4,
        v6_only: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::model::seeded(512))]

        #[test]
        fn a_row_round_trips(number: u16, inode: u32) {
            let socket = Socket {
                port: Port { number, protocol: Protocol::Tcp },
                inode: inode.into(),
                address: [127, 0, 0, 1].into(),
                peer_port: 0,
                is_v6: false, v6_only: false,
            };
            let row =
                format!("  0: 0100007F:{number:04X} 00000000:0000 0A 0:0 00:0 0 1000 0 {inode} 1");
            let read = |states| table_row(row.as_bytes(), Protocol::Tcp, states);
            prop_assert_eq!(read(states::LISTEN), Some(socket));
            prop_assert_eq!(read(states::ESTABLISHED), None);
        }

        #[test]
        fn a_row_fails_only_for_a_column_that_is_needed(
            column in 0..11usize,
            junk in "[g-z]{1,9}",
        ) {
            let row = "0: 0100007F:1F90 00000000:0000 0A 0:0 00:0 0 1000 0 4711 1";
            let mut columns: Vec<&str> = row.split(' ').collect();
            columns[column] = &junk;
            let socket = table_row(columns.join(" ").as_bytes(), Protocol::Tcp, states::LISTEN);
            prop_assert_eq!(socket.is_some(), ![1, 2, 3, 9].contains(&column));
        }
    }
}
