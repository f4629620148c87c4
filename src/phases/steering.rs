//! `--overlap`: steering the clients between two releases, and seeing what the one that goes has harmed.
//! The switch to the new release is a part of `ready`.

use super::{drain, ready, release};
use crate::{
    job::{Notice, Stage, Target},
    model::{Code, Message, Note, Problem, Side, Socket},
    observe::{net::listeners::listeners_of, ready::knocks::any_accepts},
    runtime::{CutShort, Guard, Runtime},
};

const MOST_ROUNDS: usize = 200;

/// From now on a second listener on the old release's addresses gets no client.
pub fn begin<'r, 'a>(rt: &'r mut Runtime<'a>) -> Result<Guard<'r, 'a>, CutShort> {
    let mut guard = rt.guard(|rt| {
        // Nothing could be done about a failure any more.
        let _ = let_go(rt);
    });
    if let Err(cause) = guard.control.release().steer(Some(Side::Old)) {
        return Err(guard.abort(Problem::no_overlap(cause)));
    }
    Ok(guard)
}

/// Ends the steering, once the old release has had its stop.
pub fn end(rt: &mut Runtime) {
    let result = let_go(rt);
    warn_if_failed(rt, result);
}

/// Ends the tracing, the last answers, and the steering wherever only one release is left.
fn let_go(rt: &mut Runtime) -> Result<(), String> {
    rt.stop_tracing();
    rt.end_last_answers();
    rt.control.release().steer(None)
}

/// A failure is only a warning, since the clients follow when the listener that they go to closes.
fn warn_if_failed(rt: &mut Runtime, steering: Result<(), String>) {
    if let Err(cause) = steering {
        rt.warn(Note::new(Code::NoOverlap, cause));
    }
}

/// The first signal cannot be undone, so it does not rest on old checks. Nor does it rest on one that
/// a proxy may have sent down a kept connection to the old release. Each such check uses one up.
pub fn recheck(rt: &mut Runtime) -> Result<(), CutShort> {
    if !rt.job.may_go_back(false) {
        return Ok(());
    }
    let open = rt.job.traffic.open_connections();
    let now = rt.now();
    let rounds = if open > 0 && rt.job.ready.checks.any_indirect() {
        open + 1
    } else if rt.job.ready.soak().is_stale(now) {
        1
    } else {
        return Ok(());
    };
    // Without last answers, no check ends a kept connection.
    let has_last_answers = rt.job.drain.last_answers.is_giving;
    let most = if has_last_answers { MOST_ROUNDS } else { 1 };
    if rounds > most {
        let message = "the old release still has kept connections, so it may have answered the check that goes \
                       through a proxy; check the service's own port too";
        rt.warn(Note::new(Code::UnsureCheck, message));
    }
    ready::check_again(rt, rounds.min(most))?;
    drain::drain_again(rt)
}

/// Steers the clients to the old release again. Fails if there is no way back to it.
pub fn turn_back(rt: &mut Runtime) -> Result<(), CutShort> {
    if !rt.job.may_go_back(rt.job.ready.has_failed()) {
        return Err(CutShort);
    }
    rt.job.out.journal.is_cut_short = false;
    rt.job.reach(Stage::Begun);
    // The tracker is about to forget these problems, and they may be the only cause.
    for problem in rt.job.tracker.obstacles() {
        rt.job.out.journal.problems.push(problem);
    }
    rt.job.overlap.has_gone_back = true;
    rt.job.ready.end.take_if(|end| end.is_ok());
    if rt.job.overlap.has_switched() {
        let result = rt.control.release().steer(Some(Side::Old));
        warn_if_failed(rt, result);
    }
    rt.say(Message::Serve(Side::Old));
    rt.stop_tracing();
    rt.announce(Notice::GoingBack);
    // What the release writes while it stops would push the cause out of sight.
    release::read_log_if_failed(rt);
    rt.end_last_answers();
    Ok(())
}

/// Finds out whether the old release still has its listeners after going back, and accepts.
pub fn check_old_release(rt: &mut Runtime) -> Result<(), CutShort> {
    rt.job.overlap.is_old_accepting = None;
    if check_listeners(rt, Side::Old)? && !rt.job.overlap.old_listeners().is_empty() {
        let mut left = rt.job.overlap.listeners[Side::Old as usize].clone();
        left.retain(Socket::is_tcp);
        let is_accepting = rt.read(move |it| any_accepts(it.quickly().reader, &left))?;
        rt.job.overlap.is_old_accepting = Some(is_accepting);
    }
    Ok(())
}

/// Reads where one release listens, and warns of each Unix socket that it has lost since the last call:
/// the other release may have removed that as it went. Returns false if the read has failed.
pub fn check_listeners(rt: &mut Runtime, side: Side) -> Result<bool, CutShort> {
    let live_pid = |target: &Target| target.is_live().then_some(target.process.pid);
    let pids = match side {
        Side::Old => rt.targets().old().filter_map(live_pid).collect(),
        Side::New => rt.job.ready.candidate.pids(),
    };
    let Ok(left) = rt.read(move |it| listeners_of(it.quickly().reader, &pids))? else {
        return Ok(false);
    };
    let (loser, other) = match side {
        Side::Old => ("old", "new"),
        Side::New => ("new", "old"),
    };
    let mut lost = std::mem::replace(&mut rt.job.overlap.listeners[side as usize], left.clone());
    lost.retain(|it| it.is_unix() && left.iter().all(|other| other.port != it.port));
    for Socket { port: path, .. } in lost {
        let message = format!(
            "the socket {path} of the {loser} release has vanished, perhaps with the {other} one; restart without --overlap to have it back"
        );
        rt.warn(Note::new(Code::SocketVanished, message));
    }
    Ok(true)
}

/// Warns of the old release's ports that the new one lacks, although it is ready.
pub fn warn_of_missing_ports(rt: &mut Runtime) {
    let mut missing = rt.job.ready.candidate.missing_listeners();
    let plan = &rt.job.overlap.plan;
    missing.retain(|old| plan.iter().any(|it| it.optional.contains(&old.port)));
    for old in missing {
        let (place, port) = (old.endpoint(), old.port.number);
        let message = format!(
            "the old release listened on {place}, and the new one does not yet; to wait for that, add --ready {port}"
        );
        rt.warn(Note::new(Code::NotListening, message));
    }
}
