//! After the last step: has the service come back, is its port free, and is what was hidden still
//! there?

use super::{choose::matches_among, ports, search::search};
use crate::{
    model::{
        Endpoint, Fault, FinalLook, FinalQuestions, Newcomer, Origin, Pid, Problem, Socket,
        Subject, Unknown,
    },
    observe::{
        managers::{Managers, successors},
        net::sockets::listeners_of,
        pinned::{Pinned, STATE, inspect},
        scope::Scope,
        spare::SpareRules,
    },
    os::Reader,
};
use std::sync::Arc;

pub fn final_look(reader: &Reader, scope: &Scope, questions: &FinalQuestions) -> FinalLook {
    let rules = SpareRules::new(reader, scope);
    let mut look = FinalLook::default();
    let hidden = &questions.hidden;
    for (&pid, gone) in hidden
        .iter()
        .zip(reader.each(STATE, hidden, |procs, &pid| Ok(procs.stat(pid)?.gone())))
    {
        if matches!(gone, Ok(true) | Err(Fault::Gone)) {
            look.gone.push(pid);
        }
    }
    if questions.check_ports {
        look.held_ports = ports::still_held(&rules);
    }
    if questions.search_again {
        match matches_now(&rules, &mut look.unknowns) {
            Ok(matches) => {
                for (pinned, origin) in matches.iter().zip(origins(&rules, &matches)) {
                    let process = Arc::clone(&pinned.process);
                    let has_a_port = may_listen_on(reader, pinned, &questions.service_ports);
                    look.newcomers.push(Newcomer {
                        process,
                        origin,
                        has_a_port,
                    });
                }
            }
            Err(problem) => look.unknowns.push(Unknown::new(Subject::Search, problem)),
        }
    }
    look
}

fn may_listen_on(reader: &Reader, process: &Pinned, ports: &[Endpoint]) -> bool {
    if ports.is_empty() {
        return false;
    }
    let is_wanted = |listener: &Socket| ports.iter().any(|port| port.port == listener.port);
    let listeners = listeners_of(reader, &[process.pid]).remove(0);
    listeners.map_or(true, |listeners| listeners.iter().any(is_wanted))
}

/// Every match, and what a manager has started in place of one. The job knows which are not new.
fn matches_now(rules: &SpareRules, unknowns: &mut Vec<Unknown>) -> Result<Vec<Pinned>, Problem> {
    let search = search(rules, &[])?;
    let found = matches_among(rules, search.candidates);
    unknowns.extend(search.unknowns);
    unknowns.extend(found.unknowns);

    let mut matches = found.pins;
    for successor in successors(rules) {
        if !matches.iter().any(|other| other.pid == successor.pid) {
            matches.push(successor);
        }
    }
    if matches.is_empty() {
        unknowns.extend(search.gap);
    }
    Ok(matches)
}

/// What cannot be read here only costs a hint.
pub fn origins(rules: &SpareRules, matches: &[Pinned]) -> Vec<Origin> {
    let reader = rules.reader;
    let mut managers = Managers::new(rules);
    let supervisions = managers.of(matches);
    let units = reader.each("its cgroup", matches, |procs, pinned| {
        // A login session's unit, such as ssh.service, holds gracestop too and restarts nothing.
        let own_unit = procs.unit(procs.own_pid());
        Ok(procs
            .unit(pinned.pid)
            .filter(|unit| Some(unit) != own_unit.as_ref()))
    });
    let mut parents: Vec<Pid> = matches
        .iter()
        .filter_map(|pinned| pinned.stat.parent)
        .collect();
    parents.sort_unstable();
    parents.dedup();
    let parents = Vec::from_iter(
        inspect(reader, &parents, false)
            .into_iter()
            .flatten()
            .flatten(),
    );

    let mut origins = Vec::new();
    for ((pinned, supervision), unit) in matches.iter().zip(supervisions).zip(units) {
        let parent = parents
            .iter()
            .find(|parent| Some(parent.pid) == pinned.stat.parent);
        let origin = match (supervision, unit, parent) {
            (Some(supervision), ..) => Origin::Manager {
                name: supervision.manager.name,
                command: supervision.command,
            },
            (_, Ok(Some(unit)), _) if managers.unit_state(&unit).is_err() => {
                Origin::SystemdUnit(unit.name)
            }
            (.., Some(parent)) => Origin::Parent(Arc::clone(&parent.process)),
            (.., None) => Origin::Unseen,
        };
        origins.push(origin);
    }
    origins
}
