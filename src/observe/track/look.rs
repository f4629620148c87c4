//! Looking again at the targets while they are being stopped or waited for.

use super::{family::Family, forks, handling};
use crate::{
    model::{Id, Look, LookKind, Problem, Subject, Unknown},
    observe::{
        pinned::{Pinned, inspect_again},
        scope::Scope,
        spare::SpareRules,
    },
    os::{Mark, Reader},
};
use std::sync::Arc;

/// Looks at the `live` targets. New ones are numbered from `next`, and each of `Look::found` has
/// its `Pinned` at the same index.
pub fn look(
    reader: &Reader,
    scope: &Scope,
    live: &[(Id, Pinned)],
    next: Id,
    kind: LookKind,
    mark: Mark,
) -> (Look, Vec<Pinned>) {
    let mut look = Look::default();
    let mut current = Vec::new();
    let mut unread = Vec::new();
    let pins = Vec::from_iter(live.iter().map(|(_, pinned)| pinned.clone()));
    for ((id, before), now) in live.iter().zip(inspect_again(reader, &pins)) {
        match now {
            Ok(Some(now)) => current.push((*id, now)),
            Ok(None) => look.gone.push(*id),
            Err(_) => unread.push((*id, with_any_threads(before.clone()))),
        }
    }
    let (current_ids, current_pins): (Vec<Id>, Vec<Pinned>) = current.iter().cloned().unzip();
    // Only a list of children that is read after this can be known to be complete.
    let activities = if kind == LookKind::Plain {
        Vec::new()
    } else {
        forks::activities(reader, &current_pins)
    };

    let rules = SpareRules::new(reader, scope);
    let mut family = Family::new(&rules, next);
    let known = [current, unread].concat();
    known
        .iter()
        .for_each(|(_, target)| family.pass_over(target.pid));
    family.descend(known.clone());
    adopt_orphans(&mut family, &known, kind, mark);

    if kind != LookKind::Plain {
        let (ids, all): (Vec<Id>, Vec<Pinned>) = known.into_iter().chain(family.with_ids()).unzip();
        let mut risks = forks::risks(reader, &all, mark);
        for (risk, activity) in risks.iter_mut().zip(activities) {
            risk.activity = activity;
        }
        look.fork_risks = ids.into_iter().zip(risks).collect();
    }
    let (found, new_pins, handling) = handling::finish(&family, &current_pins);
    look.found = found;
    look.handling = current_ids.into_iter().zip(handling).collect();
    look.listed = family.listed;
    look.decided = family.decided;
    look.unknowns = family.unknowns;
    (look, new_pins)
}

/// For a target that could not be read again. It may have started threads, and those have children
/// of their own.
fn with_any_threads(mut target: Pinned) -> Pinned {
    Arc::make_mut(&mut target.process).stat.threads = u32::MAX;
    target
}

/// Adds the descendants that have no target above them any more, where they can be told.
fn adopt_orphans(family: &mut Family, known: &[(Id, Pinned)], kind: LookKind, mark: Mark) {
    let scope = family.rules.scope;
    let mut searched = Ok(());
    if scope.preexisting_children.is_some() {
        searched = family.adopt_own_children();
    } else if let Some(descent) = &scope.descent {
        let mut descent = descent.lock().expect("nothing panics under this lock");
        searched = descent.adopt_forks(family, known);
        if kind == LookKind::AfterKill {
            searched = forks::adopt_marked(family, mark).and(searched);
        }
    }
    if let Err(fault) = searched {
        let problem = Problem::unknown("find the descendants that have lost their parent", &fault);
        family
            .unknowns
            .push(Unknown::new(Subject::Orphans, problem));
    }
}

/// Whether gracestop has a descendant that the command of `run` may have left. In doubt, it has.
pub fn has_leftovers(reader: &Reader, scope: &Scope) -> bool {
    let rules = SpareRules::new(reader, scope);
    let mut family = Family::new(&rules, 0);
    family.adopt_own_children().is_err()
        || !family.members.is_empty()
        || !family.unknowns.is_empty()
}
