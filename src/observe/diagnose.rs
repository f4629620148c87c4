//! Describing the targets: why one has not exited, and what it runs with.

use super::{
    context::Context,
    managers::origins,
    net::{
        listeners::{all_listeners, unix_listeners},
        owners::{Owners, by_inode},
        requests,
    },
    pinned::Pinned,
};
use crate::{
    model::{
        Diagnosis, Explanation, Fact, Jars, Jvm, Masks, Signal, SignalSet, Surroundings, TargetId,
    },
    os::{Reader, Sockets, System},
    programs::variables,
};
use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

/// After this long, `list --explain` leaves out the sockets that it has not reached.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(10);

/// `signals` has the last graceful signal that each target got.
pub fn diagnose(
    context: &Context,
    signals: &HashMap<TargetId, Signal>,
) -> Vec<(TargetId, Option<Diagnosis>)> {
    let targets = context.situation.targets.iter();
    let asked =
        Vec::from_iter(targets.map(|(id, target)| (target.clone(), signals.get(id).copied())));
    context.by_target(diagnoses_and_owners(context.reader, &asked).0)
}

/// The reader's time may run out, so the descriptors come last. Then only the targets whose
/// descriptors were not reached go without their ports.
fn diagnoses_and_owners(
    reader: &Reader,
    targets: &[(Pinned, Option<Signal>)],
) -> (Vec<Option<Diagnosis>>, Owners) {
    let quick = reader.each("its signal masks", targets, |system, (target, signal)| {
        quick_facts(system, target, *signal)
    });
    let listeners =
        all_listeners(reader).map(|all| by_inode(&[all, unix_listeners(reader)].concat()));
    let on_unix_sockets = reader.sockets(Sockets::UnixConnections, None);
    let connections = reader.sockets(Sockets::Connections, None);
    let connections =
        connections.map(|all| by_inode(&[all, on_unix_sockets.unwrap_or_default()].concat()));
    let owners = Owners::read(reader, targets);

    let complete = |(quick, (target, _)): (Fact<Diagnosis>, &(Pinned, _))| {
        let own = |sockets: &Fact<_>| owners.owned_by(target.pid, sockets.as_ref().ok()?).ok();
        let ports = own(&listeners).map(|own| BTreeSet::from_iter(own.iter().map(|it| it.port)));
        Some(Diagnosis {
            listening: ports.map(Vec::from_iter),
            connections: own(&connections).map(|own| own.len()),
            ..quick.ok()?
        })
    };
    let diagnoses = quick.into_iter().zip(targets).map(complete).collect();
    (diagnoses, owners)
}

/// `target` holds the facts from when it was found.
fn quick_facts(system: &dyn System, target: &Pinned, signal: Option<Signal>) -> Fact<Diagnosis> {
    let stat = target.pid_ref.stat(system)?;
    let masks = system.status(target.pid)?.masks;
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
        stdout: system.stream(target.pid, 1).ok().flatten(),
    })
}

/// Each target's explanation comes with what a forced stop would have said.
pub fn explain(context: &Context) -> Vec<(TargetId, (Explanation, Option<Diagnosis>))> {
    let reader = context.reader;
    let targets = context.targets();
    let asked = Vec::from_iter(targets.iter().map(|it| (it.clone(), Some(Signal::TERM))));
    let (diagnoses, owners) = diagnoses_and_owners(&reader.with_budget(TIME_TO_EXPLAIN), &asked);
    let in_flight = requests::in_flight(context, owners);
    let origins = origins(context, &targets);
    let directories = reader.each("its directory", &targets, |system, it| system.cwd(it.pid));

    let facts = origins.into_iter().zip(directories).zip(in_flight);
    let explanation = |((origin, directory), in_flight): ((_, Fact<_>), _)| Explanation {
        origin,
        directory: directory.ok(),
        in_flight,
    };
    context.by_target(facts.map(explanation).zip(diagnoses).collect())
}

/// QUIT makes a JVM print its threads, and kills most other programs.
pub fn find_jvms(context: &Context) -> Vec<(TargetId, Fact<Jvm>)> {
    let jvm = |system: &dyn System, target: &Pinned| {
        let masks = system.status(target.pid)?.masks;
        let may_dump = masks.is_none_or(|masks| masks.caught.has(Signal::QUIT));
        match system.is_jvm(target.pid) {
            Ok(true) if may_dump => Ok(Jvm::Dumps {
                stdout: system.stream(target.pid, 1).ok().flatten(),
            }),
            Ok(true) => Ok(Jvm::CannotDump),
            Err(fault) if may_dump || target.is_jvm() => Err(fault),
            Ok(false) | Err(_) => Ok(Jvm::NotOne),
        }
    };
    let targets = context.targets();
    context.by_target(context.reader.each("its memory map", &targets, jvm))
}

/// Reads the jars of each JVM, as far as they can be seen.
pub fn jars(context: &Context) -> Vec<(TargetId, Jars)> {
    let read = |system: &dyn System, target: &Pinned| {
        if !target.is_jvm() {
            return Ok(Jars::default());
        }
        system.jars(target.pid)
    };
    let jars = context.reader.each("its jars", &context.targets(), read);
    context.by_target(jars.into_iter().map(Result::unwrap_or_default).collect())
}

/// Reads the surroundings of the first target. What cannot be read here only costs a warning.
pub fn surroundings(context: &Context) -> Surroundings {
    let read = |system: &dyn System, pid| {
        let environment = system.environment(pid);
        let entries = environment.iter().flat_map(|all| all.entries());
        let names = entries.filter_map(variables::name_in);
        Ok(Surroundings {
            limits: system.limits(pid).unwrap_or_default(),
            variables: names.map(Vec::from).collect(),
            directory: system.cwd(pid).ok(),
        })
    };
    let first = context.situation.targets.values().next();
    let read = first.and_then(|it| context.reader.about("its surroundings", it.pid, read).ok());
    read.unwrap_or_default()
}
