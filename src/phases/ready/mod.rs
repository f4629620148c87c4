//! Waiting until a service is ready: rounds of checks until one passes, and then the soak, in which they
//! go on for `--min-uptime`. Clients that are kept away are admitted once their checks hold.
//!
//! A service that is not ready cuts the verb short.

mod round;
mod watch;

use crate::{
    job::ready::Failure,
    runtime::{CutShort, Runtime},
};
use round::Round;

enum SoakEvent {
    Over,
    RoundIsDue,
}

pub fn await_ready(rt: &mut Runtime) -> Result<(), CutShort> {
    let now = rt.now();
    rt.job.ready.begin(now);
    loop {
        watch::until_deadline(rt, |rt| is_round_due(rt).then_some(()))?;
        let began = rt.now();
        if let Round::Passed = round::take(rt)? {
            rt.job.ready.begin_soak(began, rt.job.out.now);
            return soak(rt);
        }
    }
}

/// Checks a candidate that was ready. So many rounds have to pass, one right after another.
pub fn check_again(rt: &mut Runtime, rounds: usize) -> Result<(), CutShort> {
    rt.job.ready.end = None;
    rt.job.ready.soak().demanded = rounds;
    soak(rt)
}

/// A look must not run while a command starts, or it could take that for the service.
fn is_round_due(rt: &mut Runtime) -> bool {
    rt.is_idle()
        && rt.job.ready.candidate.can_be_checked()
        && rt.is_past(rt.job.ready.checks.retry_at)
}

fn soak(rt: &mut Runtime) -> Result<(), CutShort> {
    while let SoakEvent::RoundIsDue = watch::until(rt, poll_soak)? {
        rt.job.ready.soak().last_round = rt.now();
        let round = match knock(rt)? {
            Some(failure) => Round::Failed(failure),
            None => round::take(rt)?,
        };
        let now = rt.now();
        let soak = rt.job.ready.soak();
        match round {
            Round::Passed => soak.note_pass(),
            Round::Incomplete => {}
            Round::Failed(failure) => {
                if let Some(failure) = soak.note_failure(failure, now) {
                    return Err(watch::give_up(rt, failure));
                }
            }
        }
    }
    rt.job.ready.note_success();
    Ok(())
}

fn poll_soak(rt: &mut Runtime) -> Option<SoakEvent> {
    if rt.job.ready.has_soaked() {
        return rt.job.ready.is_steady().then_some(SoakEvent::Over);
    }
    let due = rt.job.ready.soak().next_round();
    (rt.is_past(due) && rt.is_idle()).then_some(SoakEvent::RoundIsDue)
}

/// Waits until each port has accepted once more. Returns the failure if one has not.
fn knock(rt: &mut Runtime) -> Result<Option<Failure>, CutShort> {
    let ends = rt.now() + rt.job.ready.check_timeout();
    rt.job.ready.candidate.accepting.ask_again();
    let cause = watch::until(rt, |rt| {
        if let Some(listener) = rt.job.ready.candidate.listeners_to_knock_on().first() {
            let cause = format!("it no longer accepts connections on {}", listener.port);
            return rt.is_past(ends).then_some(Some(cause));
        }
        let cause = rt.job.ready.candidate.unready_reason();
        (cause.is_some() || rt.is_idle()).then_some(cause)
    })?;
    Ok(cause.map(Failure::from))
}
