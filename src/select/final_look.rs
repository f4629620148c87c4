//! After the ladder: has the service come back, and can everything be seen now?

use super::selecting::READ_TIMEOUT;
use crate::{
    engine::Engine,
    ladder::FOLLOW_WAIT,
    model::{Outcome, Problem},
    os::threads::with_stall_guard,
    select::{self, Criteria, Process},
};
use std::{collections::HashSet, sync::Arc, time::Duration};

/// Two stops of one service end at the same moment, and a shell is spared as a peer only while its
/// gracestop runs. So a shell that looks new gets this long to end.
const PEER_WAIT: Duration = Duration::from_millis(500);

/// Leaves the unknowns that remain in `engine`, and returns the matches that are new.
pub(super) fn final_look(engine: &mut Engine, criteria: &Criteria) -> Vec<Arc<Process>> {
    let (mut unknowns, mut newcomers) = look_again(engine, criteria);
    let hidden = unknowns.iter().any(|gap| gap.outcome == Outcome::Denied);
    let shells = newcomers.iter().any(|newcomer| newcomer.is_shell_or_launcher());
    let last_exit = engine.report.targets.iter().filter_map(|record| record.ended).max();
    let reasons_to_wait = [
        last_exit.filter(|_| hidden).map(|exit| exit + FOLLOW_WAIT),
        shells.then(|| engine.report.elapsed() + PEER_WAIT),
    ];
    if let Some(end) = reasons_to_wait.into_iter().flatten().max() {
        engine.rest(end);
        (unknowns, newcomers) = look_again(engine, criteria);
    }
    engine.report.unseen.retain(|process| unknowns.iter().any(|gap| gap.note.pid == Some(process.pid())));
    engine.unknowns = unknowns;
    newcomers
}

fn look_again(engine: &Engine, criteria: &Criteria) -> (Vec<Problem>, Vec<Arc<Process>>) {
    let mut unknowns = engine.open_gaps();
    // A PID names one process and has no successor. Only a port's hidden owner needs a search then.
    let search = criteria.pids.is_empty() || engine.unknowns.iter().any(|gap| gap.note.pid.is_none());
    if engine.report.interrupted() || !search {
        return (unknowns, Vec::new());
    }
    let (scope, wanted) = (engine.scope.clone(), criteria.clone());
    let family = match with_stall_guard(READ_TIMEOUT, move || select::matches(&scope, &wanted)) {
        Ok(selection) => selection.family,
        Err(problem) => select::Family { unknowns: vec![problem], ..Default::default() },
    };
    let report = &engine.report;
    let live: HashSet<_> = report.live().map(|(_, record)| record.process.pid()).collect();
    for gap in family.unknowns {
        if !unknowns.contains(&gap) && gap.note.pid.is_none_or(|pid| !live.contains(&pid)) {
            unknowns.push(gap);
        }
    }
    // The shell of a peer that has finished is no longer spared, but one from the first look is not new.
    let was_spared = |process: &Process| {
        let same = |old: &Process| {
            (old.pid(), old.stat.start, &old.command) == (process.pid(), process.stat.start, &process.command)
        };
        report.spared.iter().any(|(old, _)| same(old))
    };
    let matches = family.targets.into_iter().filter(|target| target.matched).map(|target| target.process);
    let is_new = |process: &Process| {
        criteria.pids.is_empty() && !live.contains(&process.pid()) && !was_spared(process)
    };
    (unknowns, matches.filter(|process| is_new(process)).collect())
}
