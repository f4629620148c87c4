//! Keeping SYN cookies valid when a listener first shares its port.
//!
//! A listener whose queue is full gives a client a cookie, and forgets it. That client comes back
//! seconds later. The kernel takes a cookie only where a queue has overflowed lately, and the group
//! that a shared listener joins has no such history. So every one of those clients would be reset.

use crate::{
    model::Socket,
    os::{
        is_ready,
        linux::{
            net::knock,
            procs::records::{lines, words},
        },
        probe, raw,
    },
};
use rustix::{
    event::PollFlags,
    net::{self, sockopt},
};
use std::{io, os::fd::OwnedFd, time::Duration};

/// On loopback a handshake is usually over when `connect` returns.
const TIME_TO_CONNECT: Duration = Duration::from_millis(100);

/// Whether any listener of this network namespace has ever sent a cookie. The kernel has no count for each.
pub fn have_been_sent() -> bool {
    let table = std::fs::read("/proc/self/net/netstat").unwrap_or_default();
    let mut rows = lines(&table)
        .filter(|row| row.starts_with(b"TcpExt:"))
        .map(words);
    let (Some(names), Some(counts)) = (rows.next(), rows.next()) else {
        return false;
    };
    let mut counters = names.zip(counts);
    counters.any(|(name, count)| name == b"SyncookiesSent" && count != b"0")
}

/// Gives the group that history, by overflowing the queue of `member`. That is a socket of gracestop's,
/// bound beside `listener`, to which the group steers gracestop's own connections and no others.
pub fn keep_valid(member: OwnedFd, listener: Socket) -> io::Result<()> {
    // With this option the first connection stays in its handshake, and the second finds no room.
    raw::linux::set_option(&member, libc::IPPROTO_TCP, libc::TCP_DEFER_ACCEPT, 1)?;
    net::listen(&member, 0)?;
    let mut connections = Vec::new();
    for _ in 0..2 {
        let connection = probe::connect(knock::Caller::address_of(listener))?;
        // The connection ends with a reset, so no packet of it is left to reach a release.
        sockopt::set_socket_linger(&connection, Some(Duration::ZERO))?;
        is_ready(&connection, PollFlags::OUT, TIME_TO_CONNECT)?;
        connections.push(connection);
    }
    Ok(())
}
