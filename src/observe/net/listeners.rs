//! The listening sockets of gracestop's network namespace.

use super::owners::Owners;
use crate::{
    model::{Endpoint, Fact, Pid, Port, Protocol, Socket},
    os::{About, Reader, Sockets, System},
    programs::kinds::RUNTIME_SOCKETS,
};
use std::collections::BTreeSet;

pub fn tcp_listeners(reader: &Reader) -> Fact<Vec<Socket>> {
    reader.sockets(Sockets::Listeners(Protocol::Tcp), None)
}

/// The listeners of TCP and UDP.
pub fn all_listeners(reader: &Reader) -> Fact<Vec<Socket>> {
    let udp = reader.sockets(Sockets::Listeners(Protocol::Udp), None)?;
    Ok([tcp_listeners(reader)?, udp].concat())
}

/// A runtime's own socket, such as a JVM's for `jcmd`, has no clients and is left out. What cannot be read here is too.
pub fn unix_listeners(reader: &Reader) -> Vec<Socket> {
    let mut listeners = reader
        .sockets(Sockets::UnixListeners, None)
        .unwrap_or_default();
    listeners.retain(|it| {
        let name = it.port.to_string();
        !RUNTIME_SOCKETS.iter().any(|part| name.contains(part))
    });
    listeners
}

/// Each listener has the path at which a client finds it. One that no path leads to any more is left out.
pub fn unix_listeners_among(reader: &Reader, owners: &Owners) -> Vec<Socket> {
    let listeners = if owners.is_empty() {
        Vec::new()
    } else {
        unix_listeners(reader)
    };
    let with_owner = |listener: Socket| Some((owners.owner(&listener)?, listener));
    let own = Vec::from_iter(listeners.into_iter().filter_map(with_owner));
    let with_path = |system: &dyn System, &(pid, listener): &(Pid, Socket)| {
        let port = match listener.port.path() {
            Some(name) if name.is_relative() => Port::unix(&system.cwd(pid)?.join(name)),
            _ => listener.port,
        };
        let there = system.list(Sockets::Listeners(port.protocol), None)?;
        Ok(there.into_iter().find(|it| it.inode == listener.inode))
    };
    let reads = reader.each("its sockets' paths", &own, with_path);
    reads.into_iter().filter_map(|read| read.ok()?).collect()
}

/// The listeners that serve any of these endpoints. The kernel is asked once, however many there are.
pub fn listeners_on(reader: &Reader, endpoints: &[Endpoint]) -> Fact<Vec<Socket>> {
    let mut sockets = Vec::new();
    for protocol in BTreeSet::from_iter(endpoints.iter().map(|it| it.port.protocol)) {
        sockets.extend(reader.sockets(Sockets::Listeners(protocol), only_port(endpoints))?);
    }
    sockets.retain(|socket| endpoints.iter().any(|&endpoint| socket.serves(endpoint)));
    Ok(sockets)
}

/// The kernel filters by one port for less than it takes to describe every socket.
pub fn only_port(endpoints: &[Endpoint]) -> Option<u16> {
    let first = endpoints.first()?.port.number;
    let is_only = endpoints.iter().all(|other| other.port.number == first);
    is_only.then_some(first)
}

/// Leaves out the listeners that have been closed.
pub fn still_open(reader: &Reader, listeners: &[Socket]) -> Fact<Vec<Socket>> {
    let ports = Vec::from_iter(listeners.iter().map(|listener| listener.port.into()));
    let mut open = listeners_on(reader, &ports)?;
    open.retain(|listener| listeners.contains(listener));
    Ok(open)
}

/// The listeners that any of these processes can be seen to own, from the lowest port up. Unix sockets come
/// last.
pub fn listeners_of(reader: &Reader, processes: &[impl About]) -> Fact<Vec<Socket>> {
    let owners = Owners::read(reader, processes);
    if let Some((_, fault)) = owners.unread().find(|(_, fault)| fault.is_failure()) {
        return Err(fault.clone());
    }
    listeners_among(reader, &owners)
}

pub fn listeners_among(reader: &Reader, owners: &Owners) -> Fact<Vec<Socket>> {
    if owners.is_empty() {
        return Ok(Vec::new());
    }
    let mut listeners = all_listeners(reader)?;
    listeners.retain(|listener| owners.has(listener));
    listeners.sort_by_key(|listener| listener.port);
    listeners.extend(unix_listeners_among(reader, owners));
    Ok(listeners)
}
