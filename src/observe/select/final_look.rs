//! After the last step: has the service come back, is its port free, and is what was hidden still
//! there?

use super::{choose::matches_among, search::search};
use crate::{
    model::{
        Endpoint, Fault, FinalLook, FinalQuestions, Newcomer, Problem, Socket, Subject, Unknown,
    },
    observe::{
        context::Context,
        managers::{Supervision, origins, successors},
        net::{leftovers::held_ports, listeners::listeners_of},
        pinned::{Pinned, STATE},
    },
    os::Reader,
};
use std::sync::Arc;

pub fn final_look(
    context: &Context,
    supervisions: &[Supervision],
    questions: &FinalQuestions,
) -> FinalLook {
    let reader = context.reader;
    let mut look = FinalLook::default();
    let hidden = &questions.hidden;
    let are_gone = reader.each(STATE, hidden, |system, &pid| Ok(system.stat(pid)?.gone()));
    for (&pid, is_gone) in hidden.iter().zip(are_gone) {
        if matches!(is_gone, Ok(true) | Err(Fault::Gone)) {
            look.gone.push(pid);
        }
    }

    look.held_ports = held_ports(context, &questions.old_listeners);
    if !questions.search_again {
        return look;
    }
    match matches_now(context, supervisions, &mut look.unknowns) {
        Ok(matches) => {
            for (pinned, origin) in matches.iter().zip(origins(context, &matches)) {
                look.newcomers.push(Newcomer {
                    process: Arc::clone(&pinned.process),
                    origin,
                    has_a_port: may_listen_on(reader, pinned, &questions.service_ports),
                });
            }
        }
        Err(problem) => look.unknowns.push(Unknown::new(Subject::Search, problem)),
    }
    look
}

fn may_listen_on(reader: &Reader, process: &Pinned, ports: &[Endpoint]) -> bool {
    let is_wanted = |listener: &Socket| ports.iter().any(|port| port.port == listener.port);
    let listeners = || listeners_of(reader, &[process.pid]);
    !ports.is_empty() && listeners().map_or(true, |listeners| listeners.iter().any(is_wanted))
}

/// Every match, and what a manager has started in place of one. The job knows which are not new.
fn matches_now(
    context: &Context,
    supervisions: &[Supervision],
    unknowns: &mut Vec<Unknown>,
) -> Result<Vec<Pinned>, Problem> {
    let search = search(context, &[])?;
    let found = matches_among(context, search.candidates);
    unknowns.extend(search.unknowns);
    unknowns.extend(found.unknowns);

    let mut matches = found.pins;
    for successor in successors(context, supervisions) {
        if !matches.iter().any(|other| other.pid == successor.pid) {
            matches.push(successor);
        }
    }
    if matches.is_empty() {
        unknowns.extend(search.gap);
    }
    Ok(matches)
}
