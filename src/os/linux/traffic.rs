//! The counters of TCP connections: while they are open, and at their end. Neither needs a
//! privilege.

use super::diag::{self, Filter, Message, at, states::*};
use crate::{
    model::{Connection, Counts, Fact, Fault, Phase, Protocol},
    os::{Closings, failed, procs::Closed, start_thread},
};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    net::{self, RecvFlags, netlink::SocketAddrNetlink, sockopt},
};
use std::{
    ops::RangeInclusive,
    os::fd::OwnedFd,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

const CLOSED_BY_CLIENT: u32 = CLOSE_WAIT | LAST_ACK;
const CLOSED_BY_SERVER: u32 = FIN_WAIT1 | FIN_WAIT2 | CLOSING;
/// SKNLGRP_INET_TCP_DESTROY and SKNLGRP_INET6_TCP_DESTROY, as bits.
const TCP_DESTROY_GROUPS: u32 = 0b101;
const DELAYED_ACK_TIMER: u8 = 5;
/// Room for some 50,000 reports. Only what is queued takes memory.
const QUEUE_SIZE: usize = 32 << 20;
/// On a busy host the queue may never be empty, and the lock has to be let go.
const REPORTS_AT_ONCE: usize = 4096;

pub fn connections(ports: &RangeInclusive<u16>) -> Fact<Vec<Connection>> {
    let of_family = |family| {
        let filter = Filter {
            family,
            protocol: Protocol::Tcp,
            states: ESTABLISHED | CLOSED_BY_CLIENT | CLOSED_BY_SERVER,
            ports: Some(ports.clone()),
            with_tcp_info: true,
        };
        diag::dump(&filter, connection).ok_or(Fault::Unsupported("watching connections"))
    };
    let all = [of_family(libc::AF_INET)?, of_family(libc::AF_INET6)?];
    Ok(all.into_iter().flatten().flatten().collect())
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
    let bytes_acked = long(120)?;
    let segs_out = word(136)?;
    let segs_in = word(140)?;
    let notsent_bytes = word(144)?;
    let data_segs_in = word(152)?;
    let data_segs_out = word(156)?;
    let bytes_sent = long(200)?;
    let bytes_retrans = long(208)?;

    let [_, state, timer] = at(message.0, 0)?;
    let phase = match 1u32.checked_shl(state.into())? {
        ESTABLISHED => Phase::Open,
        state if state & CLOSED_BY_CLIENT != 0 => Phase::ClosedByClient,
        state if state & CLOSED_BY_SERVER != 0 => Phase::ClosedByServer,
        _ if segs_in == 0 => Phase::Aborted,
        _ => Phase::Gone,
    };
    let bytes_out = bytes_sent.saturating_sub(bytes_retrans) + u64::from(notsent_bytes);
    Some(Some(Connection {
        cookie: u64::from_ne_bytes(at(message.0, 44)?),
        socket: message.socket(Protocol::Tcp)?,
        phase,
        counts: Counts {
            bytes_in: long(128)?,
            bytes_out,
            data_in: data_segs_in,
            data_out: data_segs_out,
            empty_in: segs_in.wrapping_sub(data_segs_in),
            empty_out: segs_out.wrapping_sub(data_segs_out),
        },
        has_unread: at(message.0, 56)? != [0; 4],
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
    let link = diag::open().map_err(|errno| failed(errno, "netlink"))?;
    // Only root may exceed the system's limit.
    let _ = sockopt::set_socket_recv_buffer_size_force(&link, QUEUE_SIZE)
        .or_else(|_| sockopt::set_socket_recv_buffer_size(&link, QUEUE_SIZE));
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
        let wait = || poll(&mut [PollFd::new(&in_thread.link, PollFlags::IN)], None);
        let is_wanted = || Arc::strong_count(&in_thread) > 1;
        while rustix::io::retry_on_intr(wait).is_ok() && is_wanted() && in_thread.receive() {}
    });
    Ok(subscription)
}

impl Subscription {
    fn closed(&self) -> MutexGuard<'_, Closed> {
        self.closed.lock().expect("nothing panics under this lock")
    }

    /// Takes in the reports that are queued. False if the link has failed.
    fn receive(&self) -> bool {
        let mut buffer = [0; 1024];
        let mut closed = self.closed();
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
        std::mem::take(&mut self.closed())
    }
}
