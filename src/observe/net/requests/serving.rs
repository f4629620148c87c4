//! Which TCP ports the targets serve.

use crate::{
    model::{Connection, Fact, Pid, Socket},
    observe::net::{listeners::tcp_listeners, owners::Owners},
    os::{Reader, Sockets},
};
use std::{collections::BTreeMap, ops::RangeInclusive};

/// Where the targets take requests, by port.
#[derive(Default)]
pub struct Served {
    places: BTreeMap<u16, Vec<(Socket, Pid)>>,
    /// Every listener that takes connections at one of those places, whoever has it open.
    pub listeners: Vec<Socket>,
}

impl Served {
    pub fn read(reader: &Reader, owners: &Owners) -> Fact<Served> {
        let mut served = Served::default();
        if owners.is_empty() {
            return Ok(served);
        }

        let mut listeners = tcp_listeners(reader)?;
        served.add_held(&listeners, owners);
        if served.places.is_empty() {
            // A server that is draining has closed its listener, and some workers never have one.
            served.add_held(&accepted(reader, &listeners)?, owners);
        }
        listeners.retain(|listener| served.overlaps(listener));
        served.listeners = listeners;
        Ok(served)
    }

    fn add_held(&mut self, sockets: &[Socket], owners: &Owners) {
        for socket in sockets {
            if let (Some(owner), None) = (owners.owner(socket), self.server_of(socket)) {
                let places = self.places.entry(socket.port.number).or_default();
                places.push((*socket, owner));
            }
        }
    }

    /// The range from the lowest port to the highest, or `None` if the targets serve none.
    pub fn ports(&self) -> Option<RangeInclusive<u16>> {
        let mut ports = self.places.keys();
        let lowest = *ports.next()?;
        Some(lowest..=ports.next_back().copied().unwrap_or(lowest))
    }

    /// The connections at these places, with their counters. `topic` is for `Reader::one`.
    pub fn connections(&self, reader: &Reader, topic: &'static str) -> Fact<Vec<Connection>> {
        let Some(ports) = self.ports() else {
            return Ok(Vec::new());
        };
        let mut connections = reader.one(topic, move |system| system.traffic(&ports))?;
        connections.retain(|connection| self.server_of(&connection.socket).is_some());
        Ok(connections)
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
fn accepted(reader: &Reader, listeners: &[Socket]) -> Fact<Vec<Socket>> {
    let ephemeral = reader.ephemeral_ports()?;
    let mut connections = reader.sockets(Sockets::Connections, None)?;
    connections.retain(|connection| {
        !ephemeral.contains(&connection.port.number)
            || listeners.iter().any(|listener| listener.covers(connection))
    });
    Ok(connections)
}
