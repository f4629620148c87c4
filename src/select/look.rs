//! Looking again at the targets while the ladder runs.

use super::{Family, Process, Scope, spare::SpareRules};
use crate::{
    model::{Fault, Id, Problem, SignalHandling},
    os::threads::filter_map,
};
use std::sync::Arc;

/// What has changed among the targets.
#[derive(Default)]
pub struct Look {
    pub gone: Vec<Id>,
    pub handling: Vec<(Id, SignalHandling)>,
    pub new: Family,
}

/// Looks again at the `live` targets. New ones are numbered from `next`.
pub fn look(scope: &Scope, live: &[(Id, Arc<Process>)], next: Id) -> Look {
    let rules = SpareRules::new(scope);
    let mut look = Look { new: Family { first: next, ..Family::default() }, ..Look::default() };
    let mut current = Vec::new();
    for ((id, before), now) in
        live.iter().zip(filter_map(live, |(_, process)| Some(process.again(scope.system))))
    {
        match now {
            // One that vanished while it was read may still be closing its files.
            Err(Fault::Gone) if before.pin.stat() == Err(Fault::Gone) => look.gone.push(*id),
            Ok(now) => current.push((*id, Arc::new(now))),
            Err(_) => current.push((*id, Arc::clone(before))),
        }
    }
    look.new.seen.extend(current.iter().map(|(_, process)| process.pid()));
    look.new.descend(&rules, current.clone());
    if let Some(Err(fault)) = scope
        .preexisting_children
        .as_ref()
        .map(|preexisting_children| look.new.adopt_orphans(&rules, preexisting_children))
    {
        look.new.unknowns.push(Problem::unknown("find the command's descendants", &fault));
    }
    look.handling = look.new.study(&rules, &current);
    look
}
