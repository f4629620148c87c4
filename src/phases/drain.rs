//! Keeping new clients away, and waiting for the others. `job/net/drain` decides when they are done.

use super::{
    gate,
    targets::{self, Early},
};
use crate::{
    job::Waiting,
    runtime::{CutShort, Guard, Runtime},
};
use std::time::Duration;

#[derive(PartialEq, Eq)]
enum Drained {
    /// The connections are done with, or the limit has passed.
    Yes,
    /// Under a hold, new clients are waiting for a connection that is not going to end.
    NotBehindTheGate,
}

/// What is known of the targets is current afterwards. The gate and the last answers stay until the
/// guard is dropped, unless a later phase ends them.
pub fn drain<'r, 'a>(rt: &'r mut Runtime<'a>) -> Result<Guard<'r, 'a>, CutShort> {
    let mut guard = rt.guard(|rt| {
        rt.lift_gate();
        rt.end_last_answers();
    });
    if guard.job.gate.holds() {
        targets::while_any_left(&mut guard, with_a_hold)?;
    } else {
        targets::while_any_left(&mut guard, without_a_hold)?;
    }
    Ok(guard)
}

/// Goes on with a drain that had ended, if a request has come since.
pub fn drain_again(rt: &mut Runtime) -> Result<(), CutShort> {
    targets::while_any_left(rt, |rt| await_late_requests(rt).map(drop))
}

fn without_a_hold(rt: &mut Runtime) -> Result<(), Early> {
    targets::catch_up(rt)?;
    if rt.job.gate.is_wanted() || rt.job.drain.limit.is_some() {
        close_and_wait(rt)?;
    }
    Ok(())
}

/// Connections are held even if a hook has ended every target.
fn with_a_hold(rt: &mut Runtime) -> Result<(), Early> {
    if rt.job.gate.stands() {
        // This is the second try of a rollback, for which the gate stays as it is.
        return wait(rt).map(drop);
    }
    await_busy_connections(rt)?;
    while close_and_wait(rt)? == Drained::NotBehindTheGate {
        rt.lift_gate();
        await_busy_connections(rt)?;
    }
    Ok(())
}

/// Waits for the connections that are busy already, while the gate is still open.
fn await_busy_connections(rt: &mut Runtime) -> Result<(), CutShort> {
    let Some(ends) = rt.job.drain.begin_with_open_gate(&mut rt.job.out) else {
        return Ok(());
    };
    rt.wait_for(Waiting::Drain(ends), |rt| {
        let is_over =
            !rt.targets().any_in_reach() || rt.job.drain.poll_with_open_gate(ends, &mut rt.job.out);
        is_over.then_some(())
    })
}

fn close_and_wait(rt: &mut Runtime) -> Result<Drained, Early> {
    gate::close(rt)?;
    wait(rt)
}

fn wait(rt: &mut Runtime) -> Result<Drained, Early> {
    if let Some(ends) = rt.job.drain.begin(&mut rt.job.out) {
        if await_quiet(rt, ends)? == Drained::NotBehindTheGate {
            return Ok(Drained::NotBehindTheGate);
        }
    }
    await_late_requests(rt)
}

fn await_quiet(rt: &mut Runtime, ends: Duration) -> Result<Drained, Early> {
    targets::wait_for(rt, Waiting::Drain(ends), |rt| {
        let job = &mut *rt.job;
        if job.drain.should_open_gate(job.out.now) {
            return Some(Drained::NotBehindTheGate);
        }
        job.drain.poll(ends, &mut job.out).then_some(Drained::Yes)
    })
}

/// The reads before the first signal take some milliseconds, in which a request may come on an idle
/// connection. The drain then goes on, and those reads are repeated.
fn await_late_requests(rt: &mut Runtime) -> Result<Drained, Early> {
    loop {
        targets::begin_survey(rt);
        targets::catch_up(rt)?;
        rt.give_last_answers(&rt.job.drain.last_answers.same_flows());
        let Some(ends) = rt.job.drain.resume_if_asked(rt.job.out.now) else {
            return Ok(Drained::Yes);
        };
        if await_quiet(rt, ends)? == Drained::NotBehindTheGate {
            return Ok(Drained::NotBehindTheGate);
        }
    }
}
