//! Which TCP ports the targets serve, and which target holds which connection.

use crate::{
    model::{Fact, Fault, Inode, Pid, Protocol, Socket},
    observe::pinned::Pinned,
    os::{About, Descriptor, Procs, Reader},
};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::RangeInclusive,
};

/// The sockets of the targets. Of several holders, the first counts.
#[derive(Default)]
pub struct Holdings {
    pub sockets: HashMap<Inode, (Pid, Descriptor)>,
    /// The targets whose sockets could not be read.
    pub unseen: HashSet<Pid>,
}

/// Each target's sockets. Those in another network namespace count as hidden.
pub fn descriptors(reader: &Reader, targets: &[impl About]) -> Vec<Fact<Vec<Descriptor>>> {
    reader.each("its connections", targets, |procs, target| {
        let sockets = procs.socket_descriptors(target.pid())?;
        if !sockets.is_empty() && !procs.shares_network(target.pid()) {
            return Err(Fault::Hidden);
        }
        Ok(sockets)
    })
}

impl Holdings {
    pub fn read(reader: &Reader, targets: &[Pinned]) -> Holdings {
        Holdings::new(targets, descriptors(reader, targets))
    }

    pub fn new(targets: &[Pinned], answers: Vec<Fact<Vec<Descriptor>>>) -> Holdings {
        let mut holdings = Holdings::default();
        for (target, sockets) in targets.iter().zip(answers) {
            if !matches!(sockets, Ok(_) | Err(Fault::Gone)) {
                holdings.unseen.insert(target.pid);
            }
            for socket in sockets.unwrap_or_default() {
                let holder = holdings.sockets.entry(socket.inode);
                holder.or_insert((target.pid, socket));
            }
        }
        holdings
    }

    pub fn holder(&self, inode: Inode) -> Option<Pid> {
        Some(self.sockets.get(&inode)?.0)
    }
}

/// Where the targets take requests, by port.
#[derive(Default)]
pub struct Served {
    places: BTreeMap<u16, Vec<(Socket, Pid)>>,
    /// Every listener that takes connections at one of those places, whoever holds it.
    pub listeners: Vec<Socket>,
}

impl Served {
    pub fn read(reader: &Reader, holdings: &Holdings) -> Fact<Served> {
        let mut served = Served::default();
        if holdings.sockets.is_empty() {
            return Ok(served);
        }
        let mut listeners = reader.one("the listeners", |procs| {
            procs.listeners(Protocol::Tcp, None)
        })?;
        served.add_held(&listeners, holdings);
        if served.places.is_empty() {
            // A server that is draining has closed its listener, and some workers never have one.
            let listeners = listeners.clone();
            let accepted =
                reader.one("the connections", move |procs| accepted(procs, &listeners))?;
            served.add_held(&accepted, holdings);
        }
        listeners.retain(|listener| served.overlaps(listener));
        served.listeners = listeners;
        Ok(served)
    }

    fn add_held(&mut self, sockets: &[Socket], holdings: &Holdings) {
        for socket in sockets {
            if let (Some(holder), None) = (holdings.holder(socket.inode), self.server_of(socket)) {
                let places = self.places.entry(socket.port.number).or_default();
                places.push((*socket, holder));
            }
        }
    }

    /// From the lowest to the highest. `None` if the targets serve none.
    pub fn ports(&self) -> Option<RangeInclusive<u16>> {
        let mut ports = self.places.keys();
        let lowest = *ports.next()?;
        Some(lowest..=ports.next_back().copied().unwrap_or(lowest))
    }

    /// The target that serves the lowest port.
    pub fn first_server(&self) -> Option<Pid> {
        Some(self.places.values().flatten().next()?.1)
    }

    /// The target that takes requests at this socket's local address.
    pub fn server_of(&self, socket: &Socket) -> Option<Pid> {
        let mut places = self.places.get(&socket.port.number)?.iter();
        Some(places.find(|(place, _)| place.covers(socket))?.1)
    }

    fn overlaps(&self, listener: &Socket) -> bool {
        let mut places = self.places.get(&listener.port.number).into_iter().flatten();
        places.any(|(place, _)| place.overlaps(listener))
    }
}

/// The connections that a server has accepted, as opposed to those that a client has made.
fn accepted(procs: &dyn Procs, listeners: &[Socket]) -> Fact<Vec<Socket>> {
    let ephemeral = procs.ephemeral_ports()?;
    let mut connections = procs.connections(None)?;
    connections.retain(|connection| {
        !ephemeral.contains(&connection.port.number)
            || listeners.iter().any(|listener| listener.covers(connection))
    });
    Ok(connections)
}
