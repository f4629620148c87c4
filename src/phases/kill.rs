//! KILL, and all that comes just before it. `job/stop/fence.rs` says how a fork is kept from escaping.

use super::{
    dump, hooks,
    targets::{self, Early},
};
use crate::{
    job::{Countdown, SendReason, Waiting},
    model::{Hook, Signal, Stopping},
    runtime::Runtime,
};
use std::time::Duration;

const DIAGNOSIS_BEFORE_KILL: Duration = Duration::from_millis(150);

/// Returns only if a target is still there after the `wait`.
pub fn kill(rt: &mut Runtime, plan: &Stopping, wait: Duration) -> Result<(), Early> {
    if let Some(text) = &plan.before_kill {
        targets::look(rt)?;
        hooks::run(rt, Hook::BeforeKill, text, plan)?;
        targets::look(rt)?;
    }
    // The marks take effect while the diagnosis is read.
    rt.mark(rt.job.fence.to_be_marked(rt.targets()));
    targets::begin_diagnosis(rt, DIAGNOSIS_BEFORE_KILL);
    dump::threads(rt, plan)?;

    // Nobody may be left suspended, even if the job is cut short.
    let rt = &mut rt.guard(|rt| {
        if rt.job.fence.has_suspended_one(rt.targets()) {
            send_kill(rt, SendReason::Step);
        }
    });
    close_fence(rt)?;
    let countdown = Countdown::starting(rt.now(), wait, None);
    send_kill(rt, SendReason::Step);
    while await_new_target(rt, countdown)? {
        close_fence(rt)?;
        send_kill(rt, SendReason::Later);
    }
    Ok(())
}

/// Waits until no fork can escape KILL.
fn close_fence(rt: &mut Runtime) -> Result<(), Early> {
    let now = rt.now();
    rt.job.fence.begin(&mut rt.job.tracker, now);
    targets::wait_for(rt, Waiting::Fence, |rt| {
        let is_late = rt.job.fence.poll_limit(&rt.job.tracker, &mut rt.job.out);
        (is_late || poll_fence(rt)).then_some(())
    })
}

/// Marks and suspends what the latest look calls for, and says whether that was all.
fn poll_fence(rt: &mut Runtime) -> bool {
    if !rt.job.fence.is_needed {
        // Only the diagnosis is waited for.
        return rt.is_idle();
    }
    if !targets::is_current(rt) {
        return false;
    }
    let job = &mut *rt.job;
    let unmarked = job.fence.to_be_marked(&job.tracker.targets);
    let stop = job.fence.suspend(&job.tracker.targets, job.out.now);
    if unmarked.is_empty() && stop.is_empty() {
        return job.fence.poll_closed(&mut job.tracker, job.out.now);
    }
    rt.mark(unmarked);
    rt.send([stop]);
    false
}

fn send_kill(rt: &mut Runtime, reason: SendReason) {
    let kill = rt.job.fence.kill(&rt.job.tracker.targets, reason);
    rt.send([kill]);
}

/// True if a look finds a target that KILL has missed, and false at the end of the countdown.
fn await_new_target(rt: &mut Runtime, countdown: Countdown) -> Result<bool, Early> {
    let waiting = Waiting::Exits(Some(Signal::KILL), countdown);
    targets::wait_for(rt, waiting, |rt| {
        if rt.is_past(countdown.ends) {
            return Some(false);
        }
        rt.targets().any_unkilled().then_some(true)
    })
}
