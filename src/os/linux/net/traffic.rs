//! The counters of TCP connections: while they are open, and at their end. Neither needs a
//! privilege.

use super::diag::{self, Filter, Message, states::*};
use crate::{
    model::{Connection, Counts, Fact, Fault, Phase, Protocol, Socket, duration::FOREVER},
    os::{
        Closings, failed, is_ready,
        linux::netlink::{self, at},
        lock, start_thread,
        system::net::Closed,
    },
};
use rustix::{
    event::PollFlags,
    io::Errno,
    net::{
        self, RecvFlags,
        netlink::{SOCK_DIAG, SocketAddrNetlink},
    },
};
use std::{
    collections::HashMap,
    ops::RangeInclusive,
    os::fd::OwnedFd,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

const CLOSED_BY_CLIENT: u32 = CLOSE_WAIT | LAST_ACK;
const CLOSED_BY_SERVER: u32 = FIN_WAIT1 | FIN_WAIT2 | CLOSING;
/// SKNLGRP_INET_TCP_DESTROY and SKNLGRP_INET6_TCP_DESTROY, as bits.
const TCP_DESTROY_GROUPS: u32 = 0b101;
const DELAYED_ACK_TIMER: u8 = 5;
/// On a busy host the queue may never be empty, and the lock has to be let go.
const REPORTS_AT_ONCE: usize = 4096;

pub fn connections(ports: &RangeInclusive<u16>) -> Fact<Vec<Connection>> {
    let mut all = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let states = ESTABLISHED | CLOSED_BY_CLIENT | CLOSED_BY_SERVER;
        let mut filter = Filter::tcp(family, states, Some(ports.clone()));
        filter.with_tcp_info = true;
        let found =
            diag::dump(&filter, connection).ok_or(Fault::Unsupported("watching connections"))?;
        let mut found = Vec::from_iter(found.into_iter().flatten());
        if !found.is_empty() {
            note_multipath(filter, &mut found);
        }
        all.extend(found);
    }
    Ok(all)
}

/// MPTCP closes a connection by a message of its own, and the TCP connection below stays open until
/// both sides have. So only the state of the MPTCP socket shows who has closed.
fn note_multipath(tcp: Filter, connections: &mut [Connection]) {
    /// A kernel that cannot answer would try to load a module each time.
    static IS_UNSUPPORTED: AtomicBool = AtomicBool::new(false);
    if IS_UNSUPPORTED.load(Ordering::Relaxed) {
        return;
    }

    let filter = Filter {
        protocol: libc::IPPROTO_MPTCP,
        with_tcp_info: false,
        ..tcp
    };
    // A socket that has been closed has lost its inode.
    let place = |socket: Socket| Socket { inode: 0, ..socket };
    let read = |message: Message| Some((place(message.socket(Protocol::Tcp)?), phase(message)));
    let Some(phases) = diag::dump(&filter, read) else {
        return IS_UNSUPPORTED.store(true, Ordering::Relaxed);
    };
    let phases = HashMap::<_, _>::from_iter(phases);
    for connection in connections {
        if let Some(&Some(phase)) = phases.get(&place(connection.socket)) {
            connection.phase = phase;
            connection.is_multipath = true;
        }
    }
}

/// `None` once the kernel has let go of the connection.
fn phase(message: Message) -> Option<Phase> {
    match 1u32.checked_shl((*message.0.get(1)?).into())? {
        ESTABLISHED => Some(Phase::Open),
        state if state & CLOSED_BY_CLIENT != 0 => Some(Phase::ClosedByClient),
        state if state & CLOSED_BY_SERVER != 0 => Some(Phase::ClosedByServer),
        _ => None,
    }
}

/// `Some(None)` for what remains of a connection once it is gone, which has no counters. `None` if
/// counters are missing, as before Linux 4.19.
fn connection(message: Message) -> Option<Option<Connection>> {
    let Some(info) = message.tcp_info() else {
        return Some(None);
    };
    let word = |offset| at(info, offset).map(u32::from_ne_bytes);
    let long = |offset| at(info, offset).map(u64::from_ne_bytes);
    let time = |offset| Some(Duration::from_millis(word(offset)?.into()));

    // The offsets are those of the kernel's `tcp_info`, whose names these are.
    let unacked = word(24)?;
    let total_retrans = word(100)?;
    let bytes_acked = long(120)?;
    let segs_out = word(136)?;
    let segs_in = word(140)?;
    let notsent_bytes = word(144)?;
    let data_segs_in = word(152)?;
    let data_segs_out = word(156)?;
    let bytes_sent = long(200)?;
    let bytes_retrans = long(208)?;

    let [_, _, timer] = at(message.0, 0)?;
    let (unread, _) = message.queues()?;
    let end = if segs_in == 0 {
        Phase::Aborted
    } else {
        Phase::Gone
    };
    let bytes_out = bytes_sent.saturating_sub(bytes_retrans) + u64::from(notsent_bytes);
    Some(Some(Connection {
        cookie: u64::from_ne_bytes(at(message.0, 44)?),
        socket: message.socket(Protocol::Tcp)?,
        phase: phase(message).unwrap_or(end),
        is_multipath: false,
        counts: Counts {
            bytes_in: long(128)?,
            bytes_out,
            data_segs_in,
            data_segs_out,
            non_data_segs_in: segs_in.wrapping_sub(data_segs_in),
            non_data_segs_out: segs_out.wrapping_sub(data_segs_out),
        },
        peer: message.peer()?,
        has_resent: total_retrans > 0,
        has_unsent: notsent_bytes > 0,
        unread,
        has_unacknowledged: unacked > 0 || notsent_bytes > 0,
        // A close counts as one byte.
        close_is_acknowledged: bytes_acked > bytes_out,
        owes_acknowledgement: timer == DELAYED_ACK_TIMER,
        since_data_out: time(44)?,
        since_data_in: time(52)?,
        since_acknowledgement_in: time(56)?,
    }))
}

/// The kernel reports the end of every TCP socket in the network namespace to this link.
struct Subscription {
    link: OwnedFd,
    ports: RangeInclusive<u16>,
    closed: Mutex<Closed>,
}

pub fn closings(ports: RangeInclusive<u16>) -> Fact<Arc<dyn Closings>> {
    let link = netlink::connect(SOCK_DIAG).map_err(|errno| failed(errno, "netlink"))?;
    netlink::enlarge_buffer(&link);
    net::bind(&link, &SocketAddrNetlink::new(0, TCP_DESTROY_GROUPS))
        .map_err(|errno| failed(errno, "netlink"))?;
    let subscription = Arc::new(Subscription {
        link,
        ports,
        closed: Mutex::default(),
    });

    // The usual limit holds a few hundred reports, so a thread keeps the queue empty.
    let in_thread = Arc::clone(&subscription);
    start_thread(move || {
        let wait = || is_ready(&in_thread.link, PollFlags::IN, FOREVER);
        let is_wanted = || Arc::strong_count(&in_thread) > 1;
        while rustix::io::retry_on_intr(wait).is_ok() && is_wanted() && in_thread.receive() {}
    });
    Ok(subscription)
}

impl Subscription {
    /// Takes in the reports that are queued. False if the link has failed.
    fn receive(&self) -> bool {
        let mut buffer = [0; 1024];
        let mut closed = lock(&self.closed);
        for _ in 0..REPORTS_AT_ONCE {
            let mut found = Vec::new();
            match net::recv(&self.link, &mut buffer[..], RecvFlags::DONTWAIT) {
                Ok((length, _)) => {
                    let read = diag::read_datagram(&buffer[..length], connection, &mut found);
                    closed.has_gaps |= read.is_none();
                }
                Err(Errno::AGAIN) => break,
                Err(Errno::NOBUFS) => closed.has_gaps = true,
                Err(_) => {
                    closed.has_gaps = true;
                    return false;
                }
            }
            let is_wanted = |end: &Connection| self.ports.contains(&end.socket.port.number);
            let wanted = found.into_iter().flatten().filter(is_wanted);
            closed.connections.extend(wanted);
        }
        true
    }
}

impl Closings for Subscription {
    fn take(&self) -> Closed {
        self.receive();
        std::mem::take(&mut lock(&self.closed))
    }
}
