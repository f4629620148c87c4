//! The look after the last step: has the service come back, is its port free, and is what was hidden still
//! there?

use super::{
    choose::choose,
    search::{Search, search},
};
use crate::{
    model::{
        Endpoint, FinalLook, FinalQuestions, Newcomer, Problem, Socket, Spared, Subject, Unknown,
        unless_gone,
    },
    observe::{
        context::Context,
        lineage::outside,
        managers::{Supervision, origins, successors},
        net::{leftovers::ports_kept_open, listeners::listeners_of},
        pinned::{Pinned, STATE},
        track::family::Family,
    },
    os::{Reader, System},
};
use std::sync::Arc;

pub fn final_look(
    context: &Context,
    supervisions: &[Supervision],
    questions: &FinalQuestions,
) -> FinalLook {
    let reader = context.reader;
    let is_gone =
        |system: &dyn System, pid| Ok(unless_gone(system.stat(pid))?.is_none_or(|it| it.gone()));
    let mut look = FinalLook {
        gone: reader.filter(STATE, &questions.awaited, is_gone),
        kept_open: ports_kept_open(context, &questions.old_listeners),
        ..FinalLook::default()
    };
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

/// The matches, and those that are spared, for a search that follows no descendants.
pub fn matches_of(context: &Context, search: &mut Search) -> (Vec<Pinned>, Vec<Spared>) {
    let mut family = Family::new(context, 0);
    let suspects = std::mem::take(&mut search.suspects);
    choose(&mut family, &context.scope.query, suspects);
    search.unknowns.extend(family.unknowns);
    let matches = family.members.into_iter().filter(|member| member.matched);
    (matches.map(|it| it.pinned).collect(), family.spared)
}

fn may_listen_on(reader: &Reader, process: &Pinned, ports: &[Endpoint]) -> bool {
    let is_wanted = |listener: &Socket| ports.iter().any(|port| port.port == listener.port);
    let listeners = || listeners_of(reader, &[process.pid]);
    !ports.is_empty() && listeners().map_or(true, |all| all.iter().any(is_wanted))
}

/// Every match, and what a manager has started in place of one. The job knows which are not new.
fn matches_now(
    context: &Context,
    supervisions: &[Supervision],
    unknowns: &mut Vec<Unknown>,
) -> Result<Vec<Pinned>, Problem> {
    let mut search = search(context, &[])?;
    let (mut matches, _) = matches_of(context, &mut search);
    unknowns.extend(search.unknowns);
    for successor in successors(context, supervisions) {
        if !matches.iter().any(|other| other.pid == successor.pid) {
            matches.push(successor);
        }
    }
    if context.situation.launched.is_some() {
        // All of a new release that runs already is below gracestop.
        matches = outside(context.reader, &matches, vec![context.reader.own_pid()]);
    } else if matches.is_empty() {
        unknowns.extend(search.gap);
    }
    Ok(matches)
}
