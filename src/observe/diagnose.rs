//! Finding out why a target has not exited, while it is still there to be read.

use super::{
    net::{requests, sockets::all_listeners},
    pinned::Pinned,
    scope::Scope,
    select::final_look::origins,
    spare::SpareRules,
};
use crate::{
    model::{
        Diagnosis, Explanation, Fact, Inode, Jvm, Masks, Port, Signal, SignalSet, Surroundings,
    },
    os::{Descriptor, Procs, Reader},
    programs::variables,
};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::PathBuf,
    time::Duration,
};

/// After this long, `list --explain` leaves out the sockets that it has not reached.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(10);

/// Each target comes with the last graceful signal that it got.
pub fn diagnose(reader: &Reader, targets: &[(Pinned, Option<Signal>)]) -> Vec<Option<Diagnosis>> {
    diagnoses_and_descriptors(reader, targets).0
}

/// The reader's time may run out, so the descriptors come last. Then only the targets whose
/// descriptors were not reached go without their ports.
fn diagnoses_and_descriptors(
    reader: &Reader,
    targets: &[(Pinned, Option<Signal>)],
) -> (Vec<Option<Diagnosis>>, Vec<Fact<Vec<Descriptor>>>) {
    let quick = reader.each("its signal masks", targets, |procs, (target, signal)| {
        quick_facts(procs, target, *signal)
    });
    let sockets = reader.one("all sockets", all_sockets);
    let descriptors = requests::descriptors(reader, targets);

    let mut diagnoses = Vec::from_iter(quick.into_iter().map(Result::ok));
    for (diagnosis, held) in diagnoses.iter_mut().zip(&descriptors) {
        let (Some(diagnosis), Ok(held), Ok(sockets)) = (diagnosis, held, &sockets) else {
            continue;
        };
        let held: HashSet<Inode> = held.iter().map(|socket| socket.inode).collect();
        let ports = held.iter().filter_map(|inode| sockets.listening.get(inode));
        diagnosis.listening = Some(BTreeSet::from_iter(ports.copied()).into_iter().collect());
        diagnosis.connections = Some(held.intersection(&sockets.connections).count());
    }
    (diagnoses, descriptors)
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

/// Each comes with what a forced stop would have said.
pub fn explain(
    reader: &Reader,
    scope: &Scope,
    targets: &[Pinned],
) -> Vec<(Explanation, Option<Diagnosis>)> {
    let asked = Vec::from_iter(
        targets
            .iter()
            .map(|target| (target.clone(), Some(Signal::TERM))),
    );
    let (diagnoses, held) = diagnoses_and_descriptors(&reader.with_budget(TIME_TO_EXPLAIN), &asked);
    let in_flight = requests::in_flight(reader, targets, requests::Holdings::new(targets, held));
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
    facts.map(explanation).zip(diagnoses).collect()
}

struct Sockets {
    listening: HashMap<Inode, Port>,
    connections: HashSet<Inode>,
}

fn all_sockets(procs: &dyn Procs) -> Fact<Sockets> {
    let listeners = all_listeners(procs)?;
    Ok(Sockets {
        listening: listeners
            .iter()
            .map(|socket| (socket.inode, socket.port))
            .collect(),
        connections: procs
            .connections(None)?
            .iter()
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
            Err(fault) if may_dump || target.is_jvm() => Err(fault),
            Ok(false) | Err(_) => Ok(Jvm::NotOne),
        }
    })
}

/// For each JVM, a jar that has been written over under it, if one can be seen.
pub fn rewritten_jars(reader: &Reader, jvms: &[Pinned]) -> Vec<Option<PathBuf>> {
    let jars = reader.each("its jars", jvms, |procs, jvm| procs.rewritten_jar(jvm.pid));
    jars.into_iter().map(Result::unwrap_or_default).collect()
}

/// What cannot be read here only costs a warning.
pub fn surroundings(reader: &Reader, target: &Pinned) -> Surroundings {
    let read = |procs: &dyn Procs, target: &Pinned| {
        let environment = procs.environment(target.pid);
        let entries = environment.iter().flat_map(|all| all.entries());
        Ok(Surroundings {
            limits: procs.limits(target.pid).unwrap_or_default(),
            variables: entries
                .filter_map(variables::name_in)
                .map(Vec::from)
                .collect(),
            directory: procs.cwd(target.pid).ok(),
        })
    };
    let mut read = reader.each("its surroundings", std::slice::from_ref(target), read);
    read.remove(0).unwrap_or_default()
}
