//! The facts about the sockets of gracestop's network namespace.

use crate::model::{Connection, Fact, Fault, Inode, Pid, Protocol, Socket};
use std::{collections::HashSet, ops::RangeInclusive, sync::Arc};

pub trait Net {
    /// Listening sockets (UDP: bound and unconnected), on one port or on all.
    fn listeners(&self, _: Protocol, _port: Option<u16>) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("finding a process by its port"))
    }

    /// TCP connections that are open on this side, from one local port or from all.
    fn connections(&self, _port: Option<u16>) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// TCP connections that a client has begun to make to a listener.
    fn handshakes(&self) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// What remains of the TCP connections that this side has closed.
    fn time_waits(&self) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// The local ports that the kernel gives to outgoing connections.
    fn ephemeral_ports(&self) -> Fact<RangeInclusive<u16>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// The sockets that the process holds: all, or those `among` some.
    fn sockets(&self, _: Pid, _among: Option<&HashSet<Inode>>) -> Fact<HashSet<Inode>> {
        Err(Fault::Unsupported("reading descriptors"))
    }

    /// Whether `listeners` and `connections` cover this process's sockets.
    fn shares_network(&self, _: Pid) -> bool {
        false
    }

    /// The TCP connections from these local ports, with their counters.
    fn traffic(&self, _ports: &RangeInclusive<u16>) -> Fact<Vec<Connection>> {
        Err(Fault::Unsupported("watching connections"))
    }

    /// Begins to gather the last counters of each connection from these ports that ends.
    fn closings(&self, _ports: RangeInclusive<u16>) -> Fact<Arc<dyn Closings>> {
        Err(Fault::Unsupported("watching connections"))
    }

    /// For each of these TCP sockets of the process, whether the kernel acknowledges data without
    /// waiting for an answer to go with it. It does once it has waited in vain.
    fn acknowledges_at_once(&self, _: Pid, _: &HashSet<Inode>) -> Fact<Vec<(Inode, bool)>> {
        Err(Fault::Unsupported("watching connections"))
    }

    /// Begins to make a connection to a listener, on which nothing is sent.
    fn knock(&self, _listener: Socket) -> Fact<Box<dyn Knock>> {
        Err(Fault::Unsupported("checking a port"))
    }
}

/// A connection of gracestop's own, which is closed on drop.
pub trait Knock: Send {
    /// Whether the server has accepted it by now. After a fault it never will.
    fn is_accepted(&mut self) -> Fact<bool>;
}

pub trait Closings: Send + Sync {
    /// What has ended since the last call. It cannot stall.
    fn take(&self) -> Closed;
}

#[derive(Default)]
pub struct Closed {
    pub connections: Vec<Connection>,
    /// Some ends came faster than they could be taken in, and were lost.
    pub has_gaps: bool,
}
