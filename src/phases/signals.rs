//! The schedule of signals, step by step. `job/stop/ladder.rs` decides whose turn has come.

use super::{
    dump,
    hooks::StopCmd,
    kill,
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

/// `--stop-cmd` stands for the first signal, which goes out after all if the script fails.
pub fn first_step(rt: &mut Runtime, stop_cmd: Option<StopCmd>) -> Result<(), Early> {
    let Some(stop_cmd) = stop_cmd else {
        rt.job.reach(Stage::Signalled);
        return take_step(rt, 0);
    };
    let Some(mut rung) = rt.job.ladder.step(0, rt.job.elapsed()) else {
        return Ok(());
    };
    rung.leave_to_stop_cmd();
    begin(rt, rung);
    let failure = await_step_or(rt, rung, |rt| stop_cmd.poll_failure(rt).then_some(()))?;
    if failure.is_none() {
        return Ok(());
    }
    rung.take_back_from_stop_cmd(rt.now());
    for delivery in ladder::ask_after_all(rung, &mut rt.job.tracker, &mut rt.job.out) {
        rt.send(delivery);
    }
    await_step(rt, rung)
}

/// The rest of the schedule, up to KILL. Returns only if a target has survived.
pub fn later_steps(rt: &mut Runtime, plan: &Stopping) -> Result<(), Early> {
    for index in 1..rt.job.ladder.schedule.steps.len() {
        targets::look_within(rt, LOOK_LIMIT)?;
        rt.job.reach(Stage::Signalled);
        take_step(rt, index)?;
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

/// Does nothing if the schedule has no such step.
fn take_step(rt: &mut Runtime, index: usize) -> Result<(), Early> {
    let now = rt.now();
    let Some(rung) = rt.job.ladder.step(index, now) else {
        return Ok(());
    };
    begin(rt, rung);
    await_step(rt, rung)
}

pub fn begin(rt: &mut Runtime, rung: Rung) {
    let job = &mut *rt.job;
    for delivery in job.ladder.begin(rung, &mut job.tracker, &mut job.out) {
        rt.send(delivery);
    }
}

fn await_step(rt: &mut Runtime, rung: Rung) -> Result<(), Early> {
    await_step_or(rt, rung, |_| None::<()>).map(drop)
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
        due.into_iter().for_each(|delivery| rt.send(delivery));
        None
    })
}
