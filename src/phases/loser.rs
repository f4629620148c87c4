//! What `run` does once a `restart` has hung up: it stops all that is left of the release without clients.
//! That is usually nothing, and a whole release if `restart` was killed.

use super::{stop, targets};
use crate::{
    job::{Notice, StopCause, Waiting},
    model::{Plan, Run, Side},
    runtime::{CutShort, Runtime},
};
use std::time::Duration;

/// A loser whose command has outlived its stop gets another after this long, or when a child has been reaped.
const PAUSE_BETWEEN_STOPS: Duration = Duration::from_secs(5);

/// Returns the side that has lost an overlap, or `None` once `run` has to end.
pub fn await_one(rt: &mut Runtime, plan: &Run) -> Result<Option<Side>, CutShort> {
    let due = rt.job.command.next_stop_of_loser;
    rt.wait_for(Waiting::Command, |rt| {
        if rt.job.command.is_ending() || rt.is_past(plan.limit) {
            return Some(None);
        }
        let loser = rt.job.command.loser()?;
        (rt.inbox.has_reaped || rt.is_past(due)).then_some(Some(loser))
    })
}

/// This stop ends early if `run` has to end. It leaves a fresh job, so that nothing piles up over the months.
pub fn stop(rt: &mut Runtime, plan: &Run, loser: Side) {
    let greeting = rt.greeting();
    rt.turn_to_side(loser, None, greeting);
    rt.job.command.is_stopping_loser = true;
    let is_over = end_targets(rt, plan).is_ok() && !rt.job.is_hindered();
    rt.job.command.is_stopping_loser = false;
    if is_over && !rt.targets().is_empty() {
        rt.announce(Notice::OldReleaseGone);
    }

    let job = rt.begin_anew(Plan::Run(plan.clone()));
    rt.job.command = job.command;
    for (_, target) in job.tracker.targets.live() {
        if let Some(&signal) = target.signals.first() {
            rt.job.command.note_asked(target.process.pid, signal);
        }
    }
    if rt.job.command.dissolve_pair(is_over) {
        rt.control.line().take_next_call();
    } else {
        rt.inbox.has_reaped = false;
        rt.job.command.next_stop_of_loser = rt.now() + PAUSE_BETWEEN_STOPS;
    }
}

fn end_targets(rt: &mut Runtime, plan: &Run) -> Result<(), CutShort> {
    if targets::any_left(rt)? {
        rt.announce(Notice::Stopping(StopCause::Loser));
        let targets = &mut rt.job.tracker.targets;
        rt.job.command.note_earlier_signals(targets);
    }
    stop::by_signals(rt, &plan.stopping.by_signals_alone())
}
