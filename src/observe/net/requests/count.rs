//! The requests that are in flight at one moment.

use super::{ledger::Ledger, serving::Served, ties::break_ties};
use crate::{
    model::{Connection, Fact, Pid, Socket},
    observe::{context::Context, net::owners::Owners},
    os::{Reader, Sockets},
};
use std::collections::{HashMap, HashSet};

/// Counts for each target the requests that wait for it now.
pub fn in_flight(context: &Context, mut owners: Owners) -> Vec<Option<usize>> {
    let targets = context.targets();
    let counted = Served::read(context.reader, &owners)
        .and_then(|served| count(context, &mut owners, &served, &mut Ledger::default()));
    let Ok((counts, _idle)) = counted else {
        return vec![None; targets.len()];
    };
    let unread = HashSet::<Pid>::from_iter(owners.unread().map(|(pid, _)| pid));
    let of = |pid: Pid| (!unread.contains(&pid)).then(|| counts.get(&pid).copied().unwrap_or(0));
    targets.iter().map(|it| of(it.pid)).collect()
}

/// Takes a reading. Returns the requests in flight for each target, and the connections that have none.
pub fn count(
    context: &Context,
    owners: &mut Owners,
    served: &Served,
    ledger: &mut Ledger,
) -> Fact<(HashMap<Pid, usize>, Vec<Connection>)> {
    let reading = served.connections(context.reader, "the traffic")?;
    let hints = break_ties(context.reader, owners, &reading, ledger);
    for connection in &reading {
        ledger.note(connection, hints.get(&connection.socket.inode).copied());
    }
    let (mut reading, idle) = reading
        .into_iter()
        .partition(|it| ledger.is_waiting(it.cookie));
    for own in take_own(context.reader, owners, &mut reading) {
        ledger.ignore(own.cookie);
    }

    let is_new = |socket: &Socket| socket.inode != 0 && !owners.has(socket);
    if reading.iter().any(|waiting| is_new(&waiting.socket)) {
        // Such a connection was accepted after the descriptors were read, or by a process that is no
        // target.
        *owners = Owners::read(context.reader, &context.targets());
    }

    let mut counts = HashMap::new();
    let is_complete = owners.is_complete();
    let has_unaccepted = reading.iter().any(|waiting| waiting.socket.inode == 0);
    let has_queue = has_unaccepted && has_queue(context.reader, owners, served);
    for Connection { socket, .. } in &reading {
        let has_no_other_owner = socket.inode == 0 && has_queue || !is_complete;
        let mut owner = owners.owner(socket);
        if owner.is_none() && has_no_other_owner {
            owner = served.server_of(socket);
        }
        if let Some(pid) = owner {
            *counts.entry(pid).or_default() += 1;
        }
    }
    Ok((counts, idle))
}

/// Whether a connection that no process has accepted yet may be the targets'. On a port that they
/// share, as with a new release, it may be in the other's queue.
fn has_queue(reader: &Reader, owners: &Owners, served: &Served) -> bool {
    if served.listeners.iter().all(|it| owners.has(it)) {
        return true;
    }
    match reader.sockets(Sockets::Backlogged, None) {
        Ok(backlogged) => backlogged.iter().any(|it| owners.has(it)),
        Err(_) => true,
    }
}

/// Takes out the connections that a server has made to itself, as etcd does. Their client goes with
/// the server, so nobody is left waiting.
pub fn take_own(
    reader: &Reader,
    owners: &Owners,
    connections: &mut Vec<Connection>,
) -> Vec<Connection> {
    if connections.is_empty() {
        return Vec::new();
    }
    let all = reader.sockets(Sockets::Connections, None);
    let end = |socket: &Socket| Some((owners.owner(socket)?, socket.port.number, socket.peer_port));
    let ends = HashSet::<_>::from_iter(all.iter().flatten().filter_map(end));
    let is_own = |Connection { socket, .. }: &Connection| {
        let has_other_end = |owner| ends.contains(&(owner, socket.peer_port, socket.port.number));
        socket.peer_port != socket.port.number && owners.owner(socket).is_some_and(has_other_end)
    };
    let (own, others) = connections.drain(..).partition(is_own);
    *connections = others;
    own
}
