//! The schedule of signals, step by step. `job/stop/ladder.rs` decides whose turn has come.

use super::{
    dump, hooks, kill,
    targets::{self, Early},
};
use crate::{
    job::{
        Stage, Waiting,
        stop::{ladder, rung::Rung},
    },
    model::Stopping,
    runtime::Runtime,
};
use std::time::Duration;

/// The longest that a step waits for the look before it.
const LOOK_LIMIT: Duration = Duration::from_secs(1);
/// No signal waits for this diagnosis.
const DIAGNOSIS_OF_SURVIVORS: Duration = Duration::from_secs(2);

/// Follows the schedule from this step on, up to KILL. Returns only if a target has survived.
pub fn from_step(rt: &mut Runtime, plan: &Stopping, first: usize) -> Result<(), Early> {
    for index in first..rt.job.ladder.schedule.steps.len() {
        if index > 0 {
            targets::look_within(rt, LOOK_LIMIT)?;
            rt.job.reach(Stage::Signalled);
        }
        take_step(rt, plan, index)?;
    }
    if let Some(wait) = rt.job.ladder.schedule.kill {
        kill::kill(rt, plan, wait)?;
        targets::look(rt)?;
    } else {
        targets::look(rt)?;
        dump::threads(rt, plan)?;
    }
    give_up(rt)
}

/// Finds out what keeps the survivors. It has to follow a look.
pub fn give_up(rt: &mut Runtime) -> Result<(), Early> {
    targets::begin_diagnosis(rt, DIAGNOSIS_OF_SURVIVORS);
    targets::wait_for(rt, Waiting::Look, |rt| rt.is_idle().then_some(()))
}

/// `--stop-cmd` stands for the first signal, which goes out after all if the script fails.
fn take_step(rt: &mut Runtime, plan: &Stopping, index: usize) -> Result<(), Early> {
    let has_stop_cmd = index == 0 && hooks::start_stop_cmd(rt, plan);
    let mut rung = begin_step(rt, index, has_stop_cmd);
    let has_failed = |rt: &mut Runtime| has_stop_cmd && hooks::has_stop_cmd_failed(rt, plan);
    while let Some(()) = await_step_or(rt, rung, |rt| has_failed(rt).then_some(()))? {
        rung.take_back_from_stop_cmd(rt.now());
        let signals = ladder::ask_after_all(rung, &mut rt.job.tracker, &mut rt.job.out);
        rt.send(signals);
    }
    Ok(())
}

pub fn begin_step(rt: &mut Runtime, index: usize, has_stop_cmd: bool) -> Rung {
    let now = rt.now();
    let job = &mut *rt.job;
    let rung = job.ladder.step(index, has_stop_cmd, now);
    let signals = job.ladder.begin(rung, &mut job.tracker, &mut job.out);
    rt.send(signals);
    rung
}

/// Sends what becomes due until the step is over, which gives `None`, or until `poll` gives a value.
pub fn await_step_or<T>(
    rt: &mut Runtime,
    rung: Rung,
    mut poll: impl FnMut(&mut Runtime) -> Option<T>,
) -> Result<Option<T>, Early> {
    let waiting = Waiting::Step(rung.sent_signal(), rung.countdown);
    targets::wait_for(rt, waiting, |rt| {
        if let Some(value) = poll(rt) {
            return Some(Some(value));
        }
        let job = &mut *rt.job;
        let due = job.ladder.poll(rung, &mut job.tracker, &mut job.out);
        if due.is_empty() && job.out.poll_deadline(rung.countdown.ends) {
            ladder::warn_of_latecomers(rung, &job.tracker.targets, &mut job.out);
            return Some(None);
        }
        rt.send(due);
        None
    })
}
