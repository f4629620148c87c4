//! The end of the targets. Afterwards each one's fate is decided, and the cut requests are counted.

use super::{
    hooks, signals,
    targets::{self, Early},
};
use crate::{
    job::{Countdown, Stage, Waiting},
    model::Stopping,
    observe::Observer,
    runtime::{CutShort, Runtime},
};
use std::time::Duration;

/// Asks the targets to exit, waits, and kills what is left. It has to follow a look.
pub fn by_signals(rt: &mut Runtime, plan: &Stopping) -> Result<(), CutShort> {
    let rt = &mut rt.guard(|rt| rt.stop_cmd.kill(rt.control));
    until_gone(rt, |rt| {
        let has_stop_cmd = plan.stop_cmd.is_some();
        rt.job.reach(if has_stop_cmd {
            Stage::StopCmd
        } else {
            Stage::Signalled
        });
        signals::from_step(rt, plan, 0)
    })?;
    hooks::await_stop_cmd(rt, plan)
}

pub fn by_waiting(rt: &mut Runtime, timeout: Duration) -> Result<(), CutShort> {
    until_gone(rt, |rt| {
        let countdown = Countdown::starting(rt.now(), timeout, None);
        targets::wait_for(rt, Waiting::Exits(None, countdown), |rt| {
            rt.is_past(countdown.ends).then_some(())
        })?;
        targets::look(rt)?;
        signals::give_up(rt)
    })
}

/// Does the work that ends the targets, and then finds out how they have ended.
pub(super) fn until_gone(
    rt: &mut Runtime,
    work: impl FnOnce(&mut Runtime) -> Result<(), Early>,
) -> Result<(), CutShort> {
    targets::while_any_left(rt, work)?;
    rt.job.tracker.is_closed = true;
    rt.begin_statuses();
    if rt.job.traffic.has_a_server() {
        rt.begin_read(Observer::count_cuts, |rt, cuts| rt.job.traffic.cuts = cuts);
    }
    let last_answers_end = rt.now() + rt.job.drain.last_answers.time_to_linger();
    if !rt.job.gate.holds() {
        rt.lift_gate();
    }
    rt.wait_for(Waiting::Read, |rt| {
        rt.is_past(last_answers_end).then_some(())
    })?;
    rt.end_last_answers();
    rt.await_reads()
}
