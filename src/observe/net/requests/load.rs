//! How much the targets still have to do, for a drain.

use super::{
    count::take_own,
    ledger::Ledger,
    serving::Served,
    ties::break_ties,
    turn::{self, Turn},
};
use crate::{
    model::{Awaiting, Connection, Fact, Fault, Load, Phase, Port, Socket},
    observe::{
        context::Context,
        net::{
            listeners::{listeners_on, unix_listeners},
            owners::{Owners, inodes},
        },
    },
    os::Sockets,
};

/// On a `shared` port, only what a target is seen to have counts. Elsewhere all does, since a
/// server may hand a connection to a child that no look has shown yet.
pub fn load(context: &Context, shared: &[Port]) -> Fact<Load> {
    let reader = context.reader;
    let owners = Owners::read(reader, &context.targets());
    let served = Served::read(reader, &owners)?;
    let on_unix_sockets = unix_connections(context, &owners)?;
    if served.ports().is_none() {
        let load = Load {
            on_unix_sockets,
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
    let is_own_and_shared =
        |listener: &&Socket| shared.contains(&listener.port) && owners.has(listener);
    let mut connections = served.connections(reader, "the traffic")?;
    let owners_now = (!shared.is_empty()).then(|| Owners::read(reader, &context.targets()));
    connections.retain(|Connection { socket, phase, .. }| match &owners_now {
        Some(now) if shared.contains(&socket.port) => now.has(socket),
        // A connection that no process has open has yet to be accepted, unless the server has closed it.
        _ => socket.inode != 0 || *phase != Phase::ClosedByServer,
    });

    take_own(reader, &owners, &mut connections);

    let hints = break_ties(reader, &owners, &connections, &Ledger::default());
    let with_turn = |it: Connection| (it, awaiting(&it, hints.get(&it.socket.inode).copied()));
    Ok(Load {
        connections: connections.into_iter().map(with_turn).collect(),
        handshakes,
        backlogs: backlogged.iter().filter(is_own_and_shared).count(),
        on_unix_sockets,
        is_listening: served.listeners.iter().any(|listener| owners.has(listener)),
    })
}

/// `hint` stands in where the counters do not tell whose turn it is.
fn awaiting(connection: &Connection, hint: Option<Turn>) -> Awaiting {
    if connection.phase == Phase::ClosedByServer {
        return Awaiting::No;
    }
    match turn::turn(connection, None).or(hint) {
        Some(Turn::Server) => Awaiting::Yes,
        None if turn::guess(connection) == Turn::Server => Awaiting::Likely,
        Some(Turn::Client) | None => Awaiting::No,
    }
}

/// Counts the connections on the targets' Unix listeners, as far as `--port` leaves these. A queue counts as one.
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
    let mut all = reader.sockets(Sockets::UnixBacklogged, None)?;
    all.extend(reader.sockets(Sockets::UnixConnections, None)?);
    all.retain(|socket| listeners.iter().any(|it| it.port == socket.port));
    Ok(all.len())
}
