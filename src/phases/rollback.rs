//! `--rollback`: the script that puts the old code back, and the second try that follows it.

use super::{hooks, steering};
use crate::{
    job::{Notice, Stage},
    model::{Check, Escaped, Plan, Restart},
    runtime::{CutShort, Runtime},
};
use std::{mem, path::PathBuf, time::Duration};

/// Clients wait behind the gate meanwhile, so a release that has failed is drained for no longer.
const LONGEST_DRAIN_UNDER_A_HOLD: Duration = Duration::from_secs(5);

/// The old code has served before. But the script may have failed to put it back, so the second try is
/// watched for this much longer than the first has lasted.
const MARGIN_OF_SOAK: Duration = Duration::from_secs(1);

/// Runs the script if the new release has failed, or if an overlap has gone back for any reason.
/// Returns whether the service has to be started again.
pub fn put_old_code_back(rt: &mut Runtime, plan: &Restart) -> Result<bool, CutShort> {
    rt.go_on()?;
    let Some(text) = &plan.rollback else {
        return Ok(false);
    };
    let has_failed = rt.job.ready.has_failed();
    if !has_failed && !rt.job.overlap.has_gone_back {
        return Ok(false);
    }
    rt.job.reach(Stage::Begun);
    rt.job.release.has_old_code = Some(false);
    if let Some(failure) = hooks::rollback(rt, text, &plan.stop.stopping)? {
        rt.warn(failure);
        return Ok(false);
    }
    rt.job.release.has_old_code = Some(true);
    if !rt.job.has_kept_old_release() {
        return Ok(has_failed);
    }
    // The script may have taken its time, or have stopped the old release.
    steering::check_old_release(rt)?;
    Ok(has_failed && rt.job.overlap.is_old_accepting == Some(false))
}

/// Does `work` as a job of its own, which shares only the gate with the first. That job is kept for the report.
pub fn second_try(
    rt: &mut Runtime,
    plan: &Restart,
    work: impl FnOnce(&mut Runtime, &Restart) -> Result<(), CutShort>,
) {
    let mut plan = plan.clone();
    plan.rollback = None;
    // The pre-stop hook may be what has put the new code in place.
    plan.stop.stopping.pre_stop = None;
    // The other checks may ask for what only the new release has.
    let checks = &mut plan.readiness.checks;
    let count = checks.len();
    checks.retain(|check| matches!(check, Check::Url(_)));
    // Nothing else might then show that the script has left the bad code in place.
    let mut bad_directories = Vec::new();
    if checks.len() < count && !rt.job.release.old_directories.is_empty() {
        bad_directories = directories_of_release(rt);
        bad_directories.retain(|it| !rt.job.release.old_directories.contains(it));
    }
    let soak = rt.job.ready.time_soaked() + MARGIN_OF_SOAK;
    plan.readiness.min_uptime = plan.readiness.min_uptime.min(soak);
    if plan.holds_connections {
        plan.stop.drain = plan.stop.drain.min(Some(LONGEST_DRAIN_UNDER_A_HOLD));
    }
    rt.announce(Notice::StartsAgain);

    let mut first = rt.begin_anew(Plan::Restart(Box::new(plan.clone())));
    mem::swap(&mut first.gate, &mut rt.job.gate);
    rt.job.release.old_listeners = first.release.old_listeners.clone();
    rt.job.reach(Stage::Begun);
    // The job knows how it has ended.
    let _ = work(rt, &plan);
    if rt.job.ready.is_ready() && !bad_directories.is_empty() {
        require_other_directories(rt, &bad_directories);
    }
    rt.show_all_notices();

    mem::swap(&mut first.gate, &mut rt.job.gate);
    let second = mem::replace(rt.job, first);
    rt.job.out.journal.interruption = second.journal().interruption;
    rt.job.second_try = Some(Box::new(second));
}

fn require_other_directories(rt: &mut Runtime, bad: &[PathBuf]) {
    let directories = directories_of_release(rt);
    if let Some(directory) = directories.iter().find(|it| bad.contains(it)) {
        let directory = Escaped::of(directory);
        let cause = format!("it runs in {directory}, where the failed release ran");
        rt.job.ready.end = Some(Err(cause.into()));
    }
}

fn directories_of_release(rt: &mut Runtime) -> Vec<PathBuf> {
    let pids = rt.job.ready.candidate.pids();
    let read = rt.read(move |it| it.quickly().directories_of(&pids));
    read.unwrap_or_default()
}
