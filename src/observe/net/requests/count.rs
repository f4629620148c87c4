//! The requests that are in flight at one moment.

use super::{
    ledger::Ledger,
    serving::{Holdings, Served},
    turn::Turn,
};
use crate::{
    model::{Connection, Fact, Inode, Phase, Pid, Socket},
    observe::pinned::Pinned,
    os::{Descriptor, Reader},
};
use std::collections::{BTreeMap, HashMap, HashSet};

/// For each target, the requests that wait for it now.
pub fn in_flight(reader: &Reader, targets: &[Pinned], holdings: Holdings) -> Vec<Option<usize>> {
    let counted = Served::read(reader, &holdings)
        .and_then(|served| count(reader, targets, holdings, &served, &mut Ledger::default()));
    let Ok((counts, holdings)) = counted else {
        return vec![None; targets.len()];
    };
    let of = |target: &Pinned| {
        let count = counts.get(&target.pid).copied().unwrap_or(0);
        (!holdings.unseen.contains(&target.pid)).then_some(count)
    };
    targets.iter().map(of).collect()
}

/// The connections that the targets serve. `topic` is for `Reader::one`.
pub fn read(reader: &Reader, topic: &'static str, served: &Served) -> Fact<Vec<Connection>> {
    let Some(ports) = served.ports() else {
        return Ok(Vec::new());
    };
    let mut reading = reader.one(topic, move |procs| procs.traffic(&ports))?;
    reading.retain(|connection| served.server_of(&connection.socket).is_some());
    Ok(reading)
}

/// Takes a reading, and counts the requests in flight for each target.
pub fn count(
    reader: &Reader,
    targets: &[Pinned],
    mut holdings: Holdings,
    served: &Served,
    ledger: &mut Ledger,
) -> Fact<(HashMap<Pid, usize>, Holdings)> {
    let mut reading = read(reader, "the traffic", served)?;
    let hints = break_ties(reader, &holdings, &reading, ledger);
    for connection in &reading {
        ledger.note(connection, hints.get(&connection.socket.inode).copied());
    }
    reading.retain(|connection| ledger.is_waiting(connection.cookie));
    for own in take_own(reader, &holdings, &mut reading) {
        ledger.ignore(own.cookie);
    }

    let is_new = |inode: Inode| inode != 0 && holdings.holder(inode).is_none();
    if reading.iter().any(|waiting| is_new(waiting.socket.inode)) {
        // It was accepted after the descriptors were read, or by a process that is no target.
        holdings = Holdings::read(reader, targets);
    }
    let mut counts = HashMap::new();
    for Connection { socket, .. } in &reading {
        let has_no_other_holder = socket.inode == 0 || !holdings.unseen.is_empty();
        let by_port = || served.server_of(socket).filter(|_| has_no_other_holder);
        if let Some(pid) = holdings.holder(socket.inode).or_else(by_port) {
            *counts.entry(pid).or_default() += 1;
        }
    }
    Ok((counts, holdings))
}

/// Takes out the connections that a server has made to itself, as etcd does. Their client goes with
/// the server, so nobody is left waiting.
pub fn take_own(
    reader: &Reader,
    holdings: &Holdings,
    connections: &mut Vec<Connection>,
) -> Vec<Connection> {
    if connections.is_empty() {
        return Vec::new();
    }
    let all = reader.one("the connections", |procs| procs.connections(None));
    let held = |socket: &Socket| {
        Some((
            holdings.holder(socket.inode)?,
            socket.port.number,
            socket.peer_port,
        ))
    };
    let held = HashSet::<_>::from_iter(all.iter().flatten().filter_map(held));
    let is_own = |Connection { socket, .. }: &Connection| {
        let other_end = |holder| (holder, socket.peer_port, socket.port.number);
        let holder = holdings.holder(socket.inode);
        socket.peer_port != socket.port.number
            && holder.is_some_and(|holder| held.contains(&other_end(holder)))
    };
    let (own, others) = connections.iter().copied().partition(is_own);
    *connections = others;
    own
}

/// Asks the sockets themselves about the ties that the counters leave open. After a quick answer the
/// kernel holds acknowledgements back, so a socket that sends them at once has not just had one.
pub fn break_ties(
    reader: &Reader,
    holdings: &Holdings,
    reading: &[Connection],
    ledger: &Ledger,
) -> HashMap<Inode, Turn> {
    let mut by_holder: BTreeMap<Pid, Vec<Descriptor>> = BTreeMap::new();
    for connection in reading {
        let is_tie = connection.phase == Phase::Open && ledger.turn(connection).is_none();
        let held = holdings.sockets.get(&connection.socket.inode);
        if let (true, Some(&(pid, socket))) = (is_tie, held) {
            by_holder.entry(pid).or_default().push(socket);
        }
    }
    let questions = Vec::from_iter(by_holder);
    let answers = reader.each(
        "its sockets' options",
        &questions,
        |procs, (pid, sockets)| procs.acknowledges_at_once(*pid, sockets),
    );

    let mut hints = HashMap::new();
    for ((_, sockets), answers) in questions.iter().zip(answers) {
        for (socket, answer) in sockets.iter().zip(answers.unwrap_or_default()) {
            match answer {
                Some(true) => hints.insert(socket.inode, Turn::Server),
                Some(false) => hints.insert(socket.inode, Turn::Client),
                None => None,
            };
        }
    }
    hints
}
