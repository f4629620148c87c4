//! From candidates to targets: who matches, who is spared, and who is above whom.

use super::{Criteria, Process, Reason, Selection, search::Candidates, spare::SpareRules, unreadable};
use crate::{
    model::{Fact, Fault, Id, Note, Pid, Problem},
    os::threads::filter_map,
};
use std::{collections::HashMap, sync::Arc};

/// What a process passes down to its children.
#[derive(Clone, Copy, Default)]
struct Place {
    /// The nearest target at or above it.
    target: Option<Id>,
    is_target: bool,
    excluded: bool,
}

/// Decides on the matches and on the processes between them. Other descendants are added later.
pub fn choose(rules: &SpareRules, criteria: &Criteria, candidates: &Candidates) -> Selection {
    let mut selection = Selection { warnings: candidates.warnings.clone(), ..Selection::default() };
    selection.family.unknowns.clone_from(&candidates.unknowns);
    let matches = matches(rules, criteria, candidates, &mut selection.refusal);
    let (order, unread) = top_down(rules, matches);
    let mut places: HashMap<Pid, Place> = HashMap::new();
    // A process that cannot be read may be one that `--exclude` is there to protect.
    for (pid, fault) in unread.into_iter().filter(|_| !rules.scope.exclude.is_empty()) {
        selection.family.unknowns.extend(unreadable(pid, &fault));
        places.insert(pid, Place { excluded: true, ..Place::default() });
    }
    for (process, verdict) in order {
        let pid = process.pid();
        let parent = process.stat.parent.and_then(|parent| places.get(&parent)).copied().unwrap_or_default();
        let mut place = Place { is_target: false, ..parent };
        if !place.excluded {
            place.excluded = rules.excludes(&process).unwrap_or_else(|fault| {
                selection.family.unknowns.extend(unreadable(pid, &fault));
                true
            });
        }
        let inherits = parent.is_target && rules.scope.children;
        if !place.excluded && (inherits || verdict != Ok(false)) {
            let by_chance = || {
                (parent.target.is_none() && !criteria.is_exact())
                    .then(|| rules.incidental_reason(&process, criteria))?
            };
            match (rules.untouchable(&process).or_else(by_chance), &verdict) {
                (Some(reason), _) => {
                    selection.spare(process, reason, criteria.is_exact() && verdict != Ok(false), rules)
                }
                (None, Err(fault)) if !inherits => {
                    let what = format_args!("tell whether {process} matches");
                    selection.family.unknowns.push(Problem::unknown(what, fault).about(pid));
                    selection.unseen.extend((*fault == Fault::Hidden).then_some(process));
                }
                (None, _) => {
                    let id = selection.family.add(process, parent.target, verdict == Ok(true));
                    place = Place { target: Some(id), is_target: true, excluded: false };
                }
            }
        }
        places.insert(pid, place);
    }
    selection.family.seen.extend(places.keys());
    selection
}

type Judged = (Arc<Process>, Fact<bool>);

/// The candidates that match, or of which that cannot be told.
fn matches(
    rules: &SpareRules,
    criteria: &Criteria,
    candidates: &Candidates,
    refusal: &mut Option<Note>,
) -> Vec<Judged> {
    let system = rules.scope.system;
    let mut matches = filter_map(&candidates.processes, |process| match criteria.describe(system, process) {
        Ok(false) | Err(Fault::Gone) => None,
        verdict => Some((Arc::clone(process), verdict)),
    });
    for pidfile in &candidates.pidfiles {
        if let Some(index) = matches.iter().position(|(process, _)| process.pid() == pidfile.pid) {
            let stale = pidfile.stale(&matches[index].0);
            *refusal = refusal.take().or(stale.clone()).or(pidfile.untrusted(&matches[index].0));
            stale.map(|_| matches.remove(index));
        }
    }
    matches
}

/// The matches and all that is above them, each after its parent; and those above that failed to be read.
fn top_down(rules: &SpareRules, matches: Vec<Judged>) -> (Vec<Judged>, Vec<(Pid, Fault)>) {
    let pids: Vec<Pid> = matches.iter().map(|(process, _)| process.pid()).collect();
    // `None` marks a process that has its place in the order.
    let mut waiting: HashMap<Pid, Option<Judged>> =
        pids.iter().copied().zip(matches.into_iter().map(Some)).collect();
    let (mut order, mut unread) = (Vec::new(), Vec::new());
    let mut other = |pid| match Process::inspect(rules.scope.system, pid, !rules.scope.exclude.is_empty()) {
        Ok(process) => Some((Arc::new(process), Ok(false))),
        Err(fault) => {
            unread.extend(matches!(fault, Fault::Failed(_)).then_some((pid, fault)));
            None
        }
    };
    for pid in pids {
        let (mut next, chain) = (Some(pid), order.len());
        while let Some(judged) = next.and_then(|pid| waiting.insert(pid, None).unwrap_or_else(|| other(pid)))
        {
            next = judged.0.stat.parent;
            order.push(judged);
        }
        order[chain..].reverse();
    }
    (order, unread)
}

impl Selection {
    fn spare(&mut self, process: Arc<Process>, reason: Reason, picked: bool, rules: &SpareRules) {
        let itself = process.pid() == rules.scope.system.own_pid();
        if picked {
            let why = if itself { "it is gracestop itself" } else { reason.meaning() };
            let message = format!(
                "{process} is never signalled: {why}; stop it from outside, or through what started it"
            );
            self.refusal.get_or_insert(Note::new(reason.name(), message).about(process.pid()));
        }
        if !itself {
            self.family.spared.push((process, reason));
        }
    }
}
