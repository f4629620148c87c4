//! Looking again at the targets while they are being stopped or waited for.

use super::{descent::Descent, family::Family, forks, handling, orphans};
use crate::{
    model::{Fault, Look, LookKind, Mark, Problem, Process, Purpose, TargetId, Unknown},
    observe::{
        context::Context,
        pinned::{Pinned, inspect_again},
    },
};
use std::sync::Arc;

/// Each of `Look::found` has its `Pinned` at the same index.
pub fn look(
    context: &Context,
    descent: Option<&mut Descent>,
    kind: LookKind,
    mark: Mark,
) -> (Look, Vec<Pinned>) {
    let reader = context.reader;
    let mut look = Look::default();
    let mut current = Vec::new();
    let mut unread = Vec::new();
    let live = context.situation.targets.iter();
    for ((id, before), now) in live.zip(inspect_again(reader, &context.targets())) {
        match now {
            Ok(Some(now)) => current.push((*id, now)),
            Ok(None) => look.gone.push(*id),
            Err(_) => unread.push((*id, with_any_threads(before.clone()))),
        }
    }
    let (current_ids, current_pins): (Vec<TargetId>, Vec<Pinned>) = current.iter().cloned().unzip();
    // Only a list of children that is read after this can be known to be complete.
    let activities = match kind {
        LookKind::Plain => Vec::new(),
        _ => forks::activities(reader, &current_pins),
    };

    let mut family = Family::new(context, context.situation.next_id);
    let known = [current, unread].concat();
    family.decided.extend(known.iter().map(|(_, it)| it.pid));
    family.descend(known.clone());
    adopt_orphans(&mut family, descent, &known, kind, mark);

    if kind != LookKind::Plain {
        let (ids, all): (Vec<TargetId>, Vec<Pinned>) =
            known.into_iter().chain(family.with_ids()).unzip();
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

/// A target that could not be read again may have started threads, and those have children of
/// their own.
fn with_any_threads(mut target: Pinned) -> Pinned {
    Arc::make_mut(&mut target.process).stat.threads = u32::MAX;
    target
}

/// Adds the descendants that have no target above them any more, where they can be told.
fn adopt_orphans(
    family: &mut Family,
    descent: Option<&mut Descent>,
    known: &[(TargetId, Pinned)],
    kind: LookKind,
    mark: Mark,
) {
    let mut searched = Ok(());
    let Context {
        scope, situation, ..
    } = *family.context;
    if scope.query.purpose == Purpose::Run || situation.runner.is_some() {
        searched = orphans::adopt_children_of_run(family);
    } else if let Some(descent) = descent {
        searched = if situation.is_about_release {
            orphans::adopt_release(family)
        } else {
            descent.adopt_forks(family, known)
        };
        if kind == LookKind::AfterKill {
            searched = orphans::adopt_marked(family, mark).and(searched);
        }
    }
    if let Err(fault) = searched {
        family.unknowns.push(Unknown::orphans(&fault));
    }
}

/// All that is below gracestop now.
pub fn own_descendants(context: &Context) -> Result<Vec<Arc<Process>>, Problem> {
    let unknown = |fault| Problem::unknown("list the children that gracestop was given", &fault);
    let own = context.lineage.own_process().map_err(unknown)?;
    let below = context.lineage.subtree(&own, |_| true);
    match below.fault.filter(Fault::is_failure) {
        Some(fault) => Err(unknown(fault)),
        None => Ok(below.processes.into_iter().map(|it| it.process).collect()),
    }
}

/// Whether gracestop has a descendant that the command of `run` may have left. In doubt, it has.
pub fn has_leftovers(context: &Context) -> bool {
    let mut family = Family::new(context, 0);
    orphans::adopt_children_of_run(&mut family).is_err()
        || !family.members.is_empty()
        || !family.unknowns.is_empty()
}
