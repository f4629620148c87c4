//! Having a manager stop or restart its service. `job/stop/manager.rs` chooses the calls.

use super::{
    preflight, signals, stop,
    targets::{self, Early},
};
use crate::{
    job::{Notice, Stage, Waiting},
    model::{Lines, Restart, Schedule, Stopping},
    observe::{managers::output, net::listeners::still_open},
    runtime::{CutShort, Runtime},
};
use std::time::Duration;

/// What ends the wait for a manager before its time is up, and while a target is left.
enum Twist {
    /// The main processes are gone, and gracestop is to stop what ran below them.
    Leftovers,
    ClientFailed,
    /// A restart goes on without the targets that are left.
    LeftTheRest,
}

pub fn stop(rt: &mut Runtime, plan: &Stopping) -> Result<(), CutShort> {
    end_targets(rt, plan)?;
    await_client(rt)
}

/// Returns once the old release is gone. The new one may serve long before the client ends.
pub fn restart(rt: &mut Runtime, plan: &Stopping) -> Result<(), CutShort> {
    end_targets(rt, plan)?;
    if rt.job.manager.owes_a_start() {
        await_client(rt)?;
        preflight::mark_log_again(rt);
        rt.release_queued_start();
    }
    Ok(())
}

/// Below a runner, the releases that have failed earlier may be the last to have written anything.
pub fn note_earlier_output(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    rt.job.release.earlier_lines = read_tails(rt, plan, Duration::from_secs(1))?;
    Ok(())
}

/// Reads the end of what a new release has written, to show why it is not ready.
pub fn read_output(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    let age = rt.now() - rt.job.release.started_at;
    let tails = read_tails(rt, plan, age)?;
    if !tails.is_empty() {
        rt.job.release.has_stderr = tails.get(1).is_some_and(|lines| !lines.is_empty());
        rt.job.release.end_of_log = output::end_of(tails, &rt.job.release.earlier_lines);
    }
    Ok(())
}

fn read_tails(rt: &mut Runtime, plan: &Restart, age: Duration) -> Result<Vec<Lines>, CutShort> {
    let (log, files) = (plan.log.clone(), rt.job.release.old_output.clone());
    rt.read(move |it| output::tails(&it.quickly(), log, &files, age))
}

fn end_targets(rt: &mut Runtime, plan: &Stopping) -> Result<(), CutShort> {
    stop::until_gone(rt, |rt| ask_and_wait(rt, plan))?;
    // A manager is asked even if its service has gone without that.
    if !rt.job.manager.was_asked() {
        ask(rt);
    }
    rt.job.manager.infer_kills(&mut rt.job.tracker.targets);
    Ok(())
}

fn ask(rt: &mut Runtime) {
    rt.job.reach(Stage::Begun);
    preflight::mark_log_again(rt);
    let now = rt.now();
    if let Some(start) = rt.job.manager.begin(&rt.job.tracker.targets, now) {
        let leftovers = Vec::from_iter(rt.targets().live_pids());
        rt.control.manager().queue(&start, &leftovers);
    }
    rt.announce(Notice::AsksManager);
    rt.call_manager();
}

fn ask_and_wait(rt: &mut Runtime, plan: &Stopping) -> Result<(), Early> {
    ask(rt);
    // The one step of the schedule only waits.
    let rung = signals::begin_step(rt, 0, false);
    match signals::await_step_or(rt, rung, poll_twist)? {
        None => signals::from_step(rt, plan, 1),
        Some(Twist::Leftovers) => {
            plan_signals_for_leftovers(rt, plan, rung.countdown.ends)?;
            signals::from_step(rt, plan, 1)
        }
        Some(Twist::ClientFailed) => {
            targets::look(rt)?;
            rt.job.manager.abort_if_failed(&mut rt.job.out);
            Err(Early::CutShort)
        }
        Some(Twist::LeftTheRest) => {
            targets::look(rt)?;
            signals::give_up(rt)
        }
    }
}

fn poll_twist(rt: &mut Runtime) -> Option<Twist> {
    let (manager, targets) = (&rt.job.manager, &rt.job.tracker.targets);
    if manager.poll_leftovers(targets, &mut rt.job.out) {
        Some(Twist::Leftovers)
    } else if manager.has_failed_to_stop(targets) {
        Some(Twist::ClientFailed)
    } else if manager.has_left_the_rest(targets, &mut rt.job.out) {
        Some(Twist::LeftTheRest)
    } else {
        None
    }
}

/// The leftovers get the signals of any stop, in the time that is left until it `ends`.
fn plan_signals_for_leftovers(
    rt: &mut Runtime,
    plan: &Stopping,
    ends: Duration,
) -> Result<(), Early> {
    let listeners = rt.job.tracker.listeners.clone();
    let mut is_listening = None;
    if !listeners.is_empty() {
        let open = rt.read(move |it| still_open(it.quickly().reader, &listeners))?;
        is_listening = Some(open != Ok(Vec::new()));
    }
    targets::require_any(rt)?;
    let time = ends.saturating_sub(rt.now());
    let manager = &rt.job.manager;
    let pause = manager.pause_for_leftovers(rt.targets(), is_listening, time);
    let kill_wait = plan.options.kill_wait.unwrap_or(Schedule::USUAL_KILL_WAIT);
    rt.job.ladder.add_own_signals(time, pause, kill_wait);
    rt.announce(Notice::StopsLeftovers);
    Ok(())
}

fn await_client(rt: &mut Runtime) -> Result<(), CutShort> {
    rt.wait_for(Waiting::Asker, |rt| {
        rt.job.manager.poll_end(&mut rt.job.out).then_some(())
    })
}
