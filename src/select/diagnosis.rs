//! Finding out why a target has not exited, while it is still there to be read.

use super::{
    Pinned, Scope, final_look::origins, requests, sockets::all_listeners, spare::SpareRules,
};
use crate::{
    model::{Diagnosis, Explanation, Fact, Fault, Inode, Jvm, Masks, Port, Signal, SignalSet},
    os::{Procs, Reader},
};
use std::collections::{HashMap, HashSet};

/// Each target comes with the last graceful signal that it got. The quick facts about all of them
/// are read before the sockets of any, since the reader's time may run out.
pub fn diagnose(reader: &Reader, targets: &[(Pinned, Option<Signal>)]) -> Vec<Option<Diagnosis>> {
    let quick = reader.each("its signal masks", targets, |procs, (target, signal)| {
        quick_facts(procs, target, *signal)
    });
    let mut diagnoses: Vec<Option<Diagnosis>> = quick.into_iter().map(Result::ok).collect();

    let Ok(sockets) = reader.one("all sockets", all_sockets) else {
        return diagnoses;
    };
    let held = reader.each("its sockets", targets, move |procs, (target, _)| {
        if !procs.shares_network(target.pid) {
            return Err(Fault::Hidden);
        }
        let held = procs.sockets(target.pid, Some(&sockets.all))?;
        let mut ports: Vec<Port> = held
            .iter()
            .filter_map(|inode| sockets.listening.get(inode))
            .copied()
            .collect();
        let connections = held.len() - ports.len();
        ports.sort_unstable();
        ports.dedup();
        Ok((ports, connections))
    });
    for (diagnosis, held) in diagnoses.iter_mut().zip(held) {
        if let (Some(diagnosis), Ok((ports, connections))) = (diagnosis, held) {
            diagnosis.listening = Some(ports);
            diagnosis.connections = Some(connections);
        }
    }
    diagnoses
}

/// `target` holds the facts from when it was found.
fn quick_facts(procs: &dyn Procs, target: &Pinned, signal: Option<Signal>) -> Fact<Diagnosis> {
    let stat = target.pid_ref.stat(procs)?;
    let masks = procs.status(target.pid)?.masks;
    let has = |set: fn(Masks) -> SignalSet| Some(set(masks?).has(signal?));
    Ok(Diagnosis {
        state: stat.state,
        threads: stat.threads,
        signal,
        catches: has(|masks| masks.caught),
        ignores: has(|masks| masks.ignored),
        blocks: has(|masks| masks.blocked),
        cpu_ms: stat.cpu.saturating_sub(target.stat.cpu).as_millis() as u64,
        listening: None,
        connections: None,
        stdout: procs.stream(target.pid, 1).ok().flatten(),
    })
}

pub fn explain(reader: &Reader, scope: &Scope, targets: &[Pinned]) -> Vec<Explanation> {
    let in_flight = requests::in_flight(reader, targets);
    let origins = origins(&SpareRules::new(reader, scope), targets);
    let directories = reader.each("its directory", targets, |procs, target| {
        procs.cwd(target.pid)
    });
    let facts = origins.into_iter().zip(directories).zip(in_flight);
    let explanation = |((origin, directory), in_flight): ((_, Fact<_>), _)| Explanation {
        origin,
        directory: directory.ok(),
        in_flight,
    };
    facts.map(explanation).collect()
}

struct Sockets {
    listening: HashMap<Inode, Port>,
    /// Those, and the open connections.
    all: HashSet<Inode>,
}

fn all_sockets(procs: &dyn Procs) -> Fact<Sockets> {
    let listeners = all_listeners(procs)?;
    Ok(Sockets {
        listening: listeners
            .iter()
            .map(|socket| (socket.inode, socket.port))
            .collect(),
        all: listeners
            .iter()
            .chain(&procs.connections(None)?)
            .map(|socket| socket.inode)
            .collect(),
    })
}

/// QUIT makes a JVM print its threads, and kills most other programs.
pub fn find_jvms(reader: &Reader, targets: &[Pinned]) -> Vec<Fact<Jvm>> {
    reader.each("its memory map", targets, |procs, target| {
        let masks = procs.status(target.pid)?.masks;
        let may_dump = masks.is_none_or(|masks| masks.caught.has(Signal::QUIT));
        match procs.is_jvm(target.pid) {
            Ok(true) if may_dump => Ok(Jvm::Dumps {
                stdout: procs.stream(target.pid, 1).ok().flatten(),
            }),
            Ok(true) => Ok(Jvm::CannotDump),
            Err(fault) if may_dump || target.program() == b"java" => Err(fault),
            Ok(false) | Err(_) => Ok(Jvm::NotOne),
        }
    })
}
