//! After the last step: has the service come back, and is what was hidden still there?

use super::{
    Pinned, Scope,
    choose::choose,
    family::Family,
    pinned::{STATE, inspect},
    search::search,
    spare::SpareRules,
};
use crate::{
    model::{Fault, FinalLook, Newcomer, Origin, Pid, Subject, Unknown},
    os::Reader,
};
use std::sync::Arc;

/// Checks on the `hidden` processes and, if `search_again`, finds every match once more.
/// The job knows which of those are not new.
pub fn final_look(reader: &Reader, scope: &Scope, hidden: &[Pid], search_again: bool) -> FinalLook {
    let mut look = FinalLook::default();
    for (&pid, gone) in hidden
        .iter()
        .zip(reader.each(STATE, hidden, |procs, &pid| Ok(procs.stat(pid)?.gone())))
    {
        if matches!(gone, Ok(true) | Err(Fault::Gone)) {
            look.gone.push(pid);
        }
    }
    if !search_again {
        return look;
    }
    match search(reader, scope, &[]) {
        Ok(candidates) => {
            let rules = SpareRules::new(reader, scope);
            let mut family = Family::new(&rules, 0);
            choose(&mut family, &scope.query, &candidates);
            let matches = family.members.into_iter().filter(|member| member.matched);
            look.newcomers =
                with_origins(reader, &Vec::from_iter(matches.map(|member| member.pinned)));
            look.unknowns = family.unknowns;
        }
        Err(problem) => look.unknowns.push(Unknown::new(Subject::Search, problem)),
    }
    look
}

/// What cannot be read here only costs a hint.
fn with_origins(reader: &Reader, matches: &[Pinned]) -> Vec<Newcomer> {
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

    let newcomer = |(pinned, unit): (&Pinned, _)| {
        let parent = parents
            .iter()
            .find(|parent| Some(parent.pid) == pinned.stat.parent);
        let origin = match (unit, parent) {
            (Ok(Some(unit)), _) => Origin::SystemdUnit(unit),
            (_, Some(parent)) => Origin::Parent(Arc::clone(&parent.process)),
            (_, None) => Origin::Unseen,
        };
        Newcomer {
            process: Arc::clone(&pinned.process),
            origin,
        }
    };
    matches.iter().zip(units).map(newcomer).collect()
}
