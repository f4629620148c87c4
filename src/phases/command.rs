//! The command of `run`, until it has to be stopped.

use super::{dump, targets};
use crate::{
    job::{Notice, StopCause, Waiting},
    model::{Code, ENDED_RUNNER, Message, Note, Run, Signal, redact},
    observe::{Observer, track::look::has_leftovers},
    runtime::{CutShort, Runtime},
};
use std::time::Duration;

/// How long descendants may outlive the command. An output filter needs it to finish.
const LINGER: Duration = Duration::from_secs(1);

/// A shell that execs gracestop may leave it children, which are no targets. Returns whether it has.
pub fn note_inherited_children(rt: &mut Runtime) -> Result<bool, CutShort> {
    let has_children = rt.control.has_children();
    if has_children {
        rt.job.command.others = rt.require(Observer::note_inherited_children)?;
    }
    Ok(has_children)
}

pub fn start(rt: &mut Runtime, plan: &Run) -> Result<(), CutShort> {
    let started = rt.start_command(plan).map_err(|error| {
        rt.job.command.start_error = Some(error.kind());
        let message = redact::cannot_run(plan.program.as_encoded_bytes(), &error);
        rt.fail(Note::new(Code::Command, message))
    })?;
    if !started.adopts_orphans {
        let message = "on this system only PID 1 can adopt orphans, so a process that \
                       loses its parent will not be found";
        rt.warn(Note::new(Code::NoSubreaper, message));
    }
    Ok(())
}

/// Returns why a stop has to begin, or `None` once the command and all its descendants have exited.
pub fn supervise(
    rt: &mut Runtime,
    plan: &Run,
    has_other_children: bool,
) -> Result<Option<StopCause>, CutShort> {
    let cause = wait_or_stop(rt, plan.limit, StopCause::Limit(plan.limit), |rt| {
        rt.job.command.exit().is_some()
    })?;
    if cause.is_some() {
        return Ok(cause);
    }
    rt.control.rename(ENDED_RUNNER);
    let ends = rt.now() + LINGER;
    loop {
        // Each time a child ends, the descendants are looked for again.
        rt.inbox.has_reaped = false;
        if !rt.control.has_children()
            || has_other_children && !rt.read(|it| has_leftovers(&it.quickly()))?
        {
            return Ok(None);
        }
        let cause = wait_or_stop(rt, ends, StopCause::Leftovers, |rt| {
            rt.inbox.has_reaped && rt.job.elapsed() < ends
        })?;
        if cause.is_some() {
            return Ok(cause);
        }
    }
}

/// Gives `None` once `is_over`, unless a signal asks for a stop first, or the time for that `cause` comes.
fn wait_or_stop(
    rt: &mut Runtime,
    time: Duration,
    cause: StopCause,
    is_over: impl Fn(&Runtime) -> bool,
) -> Result<Option<StopCause>, CutShort> {
    rt.wait_for(Waiting::Command, |rt| {
        if is_over(rt) {
            return Some(None);
        }
        let cause = rt.job.command.poll_stop(time, cause, &mut rt.job.out)?;
        Some(Some(cause))
    })
}

/// The command and its descendants become the targets.
pub fn find_targets(rt: &mut Runtime, plan: &Run, cause: StopCause) -> Result<(), CutShort> {
    if cause != StopCause::Leftovers {
        rt.say(Message::Stopping);
    }
    rt.job.traffic.is_expected = true;
    if plan.passes_int_on && cause == StopCause::Signal(Signal::INT) {
        rt.job.ladder.begin_with_int();
    }
    targets::while_any_left(rt, |rt| {
        targets::look(rt)?;
        rt.announce(Notice::Stopping(cause));
        let targets = &mut rt.job.tracker.targets;
        rt.job.command.note_earlier_signals(targets);
        targets::begin_check_of_jars(rt);
        if let StopCause::Limit(_) = cause {
            dump::threads(rt, &plan.stopping)?;
        }
        Ok(())
    })
}
