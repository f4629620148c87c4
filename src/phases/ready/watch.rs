//! What holds during every wait for a service: its clients are let in as soon as it may have them, and
//! the wait fails as soon as it has ended.

use crate::{
    job::{Notice, Waiting, ready::Failure},
    model::{Code, Endpoint, Message, Note, Side},
    observe::net::leftovers::in_time_wait,
    runtime::{CutShort, Runtime},
};

/// Waits until `poll` gives a value.
pub fn until<T>(
    rt: &mut Runtime,
    mut poll: impl FnMut(&mut Runtime) -> Option<T>,
) -> Result<T, CutShort> {
    until_or_fail(rt, |rt| poll(rt).map(Ok))
}

/// Waits as `until` does, but gives the service up when its time to become ready is over.
pub fn until_deadline<T>(
    rt: &mut Runtime,
    mut poll: impl FnMut(&mut Runtime) -> Option<T>,
) -> Result<T, CutShort> {
    until_or_fail(rt, |rt| match poll(rt) {
        Some(value) => Some(Ok(value)),
        None => rt.job.ready.poll_time_out(&mut rt.job.out).map(Err),
    })
}

/// Whether each look at the service that was wanted has been taken, and no other read is under way.
pub fn is_current(rt: &Runtime) -> bool {
    rt.is_idle() && !rt.job.ready.reads.is_look_wanted
}

pub fn give_up(rt: &mut Runtime, failure: Failure) -> CutShort {
    rt.job.ready.note_failure(failure);
    if rt.job.plan.rolls_back() {
        // The clients are held again, for the release that is to come back.
        let gate = rt.job.gate.lift_at(&[], rt.job.out.now);
        rt.move_gate(gate);
    } else {
        rt.lift_gate();
    }
    if rt.job.ready.candidate.how_it_has_ended().is_some() {
        // The service is given up, whether or not this is cut short too.
        let _ = look_for_time_wait(rt);
    }
    CutShort
}

fn until_or_fail<T>(
    rt: &mut Runtime,
    mut poll: impl FnMut(&mut Runtime) -> Option<Result<T, Failure>>,
) -> Result<T, CutShort> {
    let result = rt.wait_for(Waiting::Readiness, |rt| {
        if let Some(result) = rt.job.manager.result() {
            rt.job.ready.note_client_result(result, &rt.job.out);
        }
        admit_clients(rt);
        let candidate = &rt.job.ready.candidate;
        if let Some(cause) = candidate.how_it_has_ended() {
            // The last look shows what a COMMAND that has failed has left.
            let is_final = is_current(rt) || candidate.life.has_exited();
            return is_final.then(|| Err(cause.into()));
        }
        if let Some(failure) = rt.job.ready.crash_loop(rt.job.elapsed()) {
            return Some(Err(failure));
        }
        rt.job.ready.tell_what_is_missing(&mut rt.job.out);
        poll(rt)
    })?;
    result.map_err(|failure| give_up(rt, failure))
}

fn admit_clients(rt: &mut Runtime) {
    let listeners = rt.job.ready.candidate.admitted_listeners();
    let gate = rt.job.gate.lift_at(&listeners, rt.job.out.now);
    rt.move_gate(gate);
    if rt.job.ready.candidate.is_admitted && rt.job.is_overlapping() {
        switch(rt);
    }
}

/// Steers the clients to the new release. Its workers may open their own listeners one after another,
/// so that is done again for each.
fn switch(rt: &mut Runtime) {
    let listeners = Some(rt.job.ready.candidate.listeners().len());
    if listeners <= rt.job.overlap.listeners_at_switch {
        return;
    }
    let is_first = !rt.job.overlap.has_switched();
    rt.job.overlap.listeners_at_switch = listeners;
    if let Err(cause) = rt.control.release().steer(Some(Side::New)) {
        rt.fail(Note::new(Code::NoOverlap, cause));
    }
    if is_first {
        rt.say(Message::Serve(Side::New));
        if !rt.job.overlap.old_listeners().is_empty() {
            rt.announce(Notice::Switched);
        }
        rt.stop_tracing_if_bound();
        rt.write_pidfile();
    }
}

/// A service that has exited without ever getting its port may have failed to bind it.
fn look_for_time_wait(rt: &mut Runtime) -> Result<(), CutShort> {
    let unbound = rt.job.ready.candidate.ports_never_bound();
    if unbound.is_empty() {
        return Ok(());
    }
    let unbound = Vec::from_iter(unbound.into_iter().map(Endpoint::from));
    rt.job.release.in_time_wait = rt.read(move |it| in_time_wait(it.quickly().reader, &unbound))?;
    Ok(())
}
