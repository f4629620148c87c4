//! The facts about the sockets of gracestop's network namespace.

use crate::model::{Connection, Fact, Fault, Fetch, Inode, Pid, Protocol, Socket};
use std::{collections::HashSet, ops::RangeInclusive, sync::Arc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sockets {
    /// For UDP, the listeners are the sockets that are bound and not connected.
    Listeners(Protocol),
    /// The Unix listeners of all paths.
    UnixListeners,
    /// The TCP listeners at which a connection waits to be accepted.
    Backlogged,
    /// The Unix listeners that have connections waiting to be accepted.
    UnixBacklogged,
    /// The server's side of each Unix connection.
    UnixConnections,
    /// TCP connections that are open on this side.
    Connections,
    /// The connections that a client has begun to make.
    Handshakes,
    /// What remains of the connections that this side has closed, mostly in TIME_WAIT.
    Closed,
}

pub trait Net {
    /// Lists the sockets on one local port, or on all.
    fn list(&self, kind: Sockets, _port: Option<u16>) -> Fact<Vec<Socket>> {
        Err(Fault::Unsupported(match kind {
            Sockets::Listeners(_) => "finding a process by its port",
            _ => "listing connections",
        }))
    }

    /// False only if no process has a socket here.
    fn has_sockets(&self) -> bool {
        true
    }

    /// The local ports that the kernel gives to outgoing connections.
    fn ephemeral_ports(&self) -> Fact<RangeInclusive<u16>> {
        Err(Fault::Unsupported("listing connections"))
    }

    /// The sockets that the process holds: all, or those `among` some.
    fn sockets(&self, _: Pid, _among: Option<&HashSet<Inode>>) -> Fact<HashSet<Inode>> {
        Err(Fault::Unsupported("reading descriptors"))
    }

    /// Whether `list` covers this process's sockets.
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

    /// The status of the answer to a GET, if there is one.
    fn status_of_url(&self, fetch: &Fetch) -> Option<u16> {
        crate::os::http::get(fetch).ok()?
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
