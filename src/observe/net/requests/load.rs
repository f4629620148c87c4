//! How much the targets still have to do, for a drain.

use super::{
    count::take_own,
    ledger::Ledger,
    serving::Served,
    ties::break_ties,
    turn::{self, Turn},
};
use crate::{
    model::{Connection, Fact, Fault, Load, Phase, Port, Socket},
    observe::{
        context::Context,
        net::{
            listeners::{listeners_on, unix_listeners},
            owners::{Owners, inodes},
        },
    },
    os::{Reader, Sockets},
};
use std::collections::HashSet;

/// The `held` connections count until they are closed, even if no target has them. A process that
/// exits gives up its descriptors first, and the kernel may take its time to close them.
pub fn load(context: &Context, shared: &[Port], held: &[Socket]) -> Fact<Load> {
    let mut load = of_targets(context, shared)?;
    let shown = HashSet::<Socket>::from_iter(load.connections.iter().map(|(it, _)| it.socket));
    let missing = Vec::from_iter(held.iter().filter(|it| !shown.contains(it)).copied());
    let still_open = open_among(context.reader, &missing)?;
    load.connections
        .extend(still_open.into_iter().map(|it| (it, false)));
    Ok(load)
}

fn open_among(reader: &Reader, sockets: &[Socket]) -> Fact<Vec<Connection>> {
    let ports = || sockets.iter().map(|socket| socket.port.number);
    let Some((lowest, highest)) = ports().min().zip(ports().max()) else {
        return Ok(Vec::new());
    };
    let mut connections = reader.one("the traffic", move |system| {
        system.traffic(&(lowest..=highest))
    })?;
    // A socket loses its inode when it is closed.
    let wanted = inodes(sockets);
    connections.retain(|it| it.socket.inode != 0 && wanted.contains(&it.socket.inode));
    Ok(connections)
}

/// On a `shared` port, only what a target is seen to hold counts. Elsewhere all does, since a
/// server may hand a connection to a child that no look has shown yet.
fn of_targets(context: &Context, shared: &[Port]) -> Fact<Load> {
    let reader = context.reader;
    let owners = Owners::read(reader, &context.targets());
    let served = Served::read(reader, &owners)?;
    let on_unix_sockets = unix_connections(context, &owners)?;
    if served.ports().is_none() {
        let load = Load {
            unseen: on_unix_sockets,
            ..Load::default()
        };
        return owners.is_complete().then_some(load).ok_or(Fault::Hidden);
    }

    // In this order, a connection that is made meanwhile is in one list or the other.
    let mut handshakes = reader.sockets(Sockets::Handshakes, None)?;
    handshakes.retain(|socket| served.server_of(socket).is_some());
    let backlogged = match shared {
        [] => Vec::new(),
        _ => reader.sockets(Sockets::Backlogged, None)?,
    };
    let is_unseen = |listener: &&Socket| shared.contains(&listener.port) && owners.has(listener);
    let mut connections = served.connections(reader, "the traffic")?;
    let holders_now = (!shared.is_empty()).then(|| Owners::read(reader, &context.targets()));
    connections.retain(|Connection { socket, phase, .. }| match &holders_now {
        Some(now) if shared.contains(&socket.port) => now.has(socket),
        // One that no process holds has yet to be accepted, unless the server has closed it.
        _ => socket.inode != 0 || *phase != Phase::ClosedByServer,
    });

    let hints = break_ties(reader, &owners, &connections, &Ledger::default());
    let awaits_answer = |connection: &&Connection| {
        let hint = || hints.get(&connection.socket.inode).copied();
        let turn = turn::turn(connection, None).or_else(hint);
        let is_asked = turn.unwrap_or_else(|| turn::guess(connection)) == Turn::Server;
        is_asked && connection.phase != Phase::ClosedByServer
    };
    let mut waiting = Vec::from_iter(connections.iter().filter(awaits_answer).copied());
    take_own(reader, &owners, &mut waiting);
    let waiting = HashSet::<u64>::from_iter(waiting.iter().map(|it| it.cookie));
    Ok(Load {
        connections: connections
            .iter()
            .map(|it| (*it, waiting.contains(&it.cookie)))
            .collect(),
        unseen: backlogged.iter().filter(is_unseen).count() + on_unix_sockets,
        handshakes: handshakes.len(),
        is_listening: served.listeners.iter().any(|listener| owners.has(listener)),
    })
}

/// Those on the targets' Unix listeners, as far as `--port` leaves these. A queue counts as one.
fn unix_connections(context: &Context, owners: &Owners) -> Fact<usize> {
    let reader = context.reader;
    let endpoints = context.scope.query.endpoints();
    let mut listeners = unix_listeners(reader);
    listeners.retain(|listener| owners.has(listener));
    if !endpoints.is_empty() && !listeners.is_empty() {
        let wanted = inodes(&listeners_on(reader, endpoints)?);
        listeners.retain(|listener| wanted.contains(&listener.inode));
    }
    if listeners.is_empty() {
        return Ok(0);
    }

    // A connection has the name of its listener, and moves from the first list to the second.
    let backlogged = reader.sockets(Sockets::Backlogged, None)?;
    let all = backlogged
        .into_iter()
        .chain(reader.sockets(Sockets::UnixConnections, None)?);
    Ok(all
        .filter(|socket| {
            listeners
                .iter()
                .any(|listener| listener.port == socket.port)
        })
        .count())
}
