//! `gracestop restart`. All ways to replace the old release begin alike, and end in `--rollback`.

use super::overlap::overlap;
use crate::{
    job::{Notice, Target},
    model::{Consent, Restart},
    phases::{
        consent, drain::drain, hooks, manager, preflight, ready, release, rollback, runner, select,
        settle::settle, stop, targets,
    },
    runtime::{CutShort, Guard, Runtime},
};

pub fn restart(rt: &mut Runtime, given: &Restart) -> Result<(), CutShort> {
    // Without this claim, the search could fall between another restart's stop and its start.
    let claim = rt.claim(None);
    select::targets(rt)?;
    let needs_a_runner = given.overlaps && given.launch.is_none() && !rt.targets().is_empty();
    if rt.job.manager.lacks_a_service() && !needs_a_runner {
        return Ok(());
    }
    preflight::claim_targets(rt, claim)?;
    let given = &preflight::complete_plan(rt, given)?;
    let plan = &if needs_a_runner {
        runner::find_and_join(rt, given)?
    } else {
        given.clone()
    };
    preflight::rehearse_restart(rt, plan)?;
    preflight::rehearse_stop(rt)?;
    consent::seek(rt, plan.stop.consent)?;
    let rt = &mut rt.guard(release::keep_start_if_down);

    // If a replacement is cut short, the job knows why, and that decides on the rollback.
    if rt.job.overlap.plan.is_some() && (targets::any_left(rt)? || needs_a_runner) {
        let _ = overlap(rt, plan);
        roll_back(rt, given)
    } else {
        let rt = &mut wind_down(rt, plan)?;
        let _ = replace(rt, plan);
        roll_back(rt, given)
    }
}

/// All that comes before the old release is asked to exit. A hold lasts as long as the guard.
fn wind_down<'r, 'a>(rt: &'r mut Runtime<'a>, plan: &Restart) -> Result<Guard<'r, 'a>, CutShort> {
    targets::survey(rt)?;
    preflight::require_full_reach(rt)?;
    if hooks::pre_stop(rt, &plan.stop.stopping)? {
        // The hook may have changed the files.
        preflight::rehearse_launch(rt, plan)?;
    }
    let mut rt = drain(rt)?;
    preflight::require_full_reach(&mut rt)?;
    Ok(rt)
}

fn replace(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    if rt.job.manager.service().is_some() {
        through_manager(rt, plan)
    } else {
        stop_and_start(rt, plan)
    }
}

fn stop_and_start(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    stop::by_signals(rt, &plan.stop.stopping)?;
    // With nothing to stop, the search is recent enough, unless the user was asked since.
    if !rt.targets().is_empty() || plan.stop.consent == Consent::Ask {
        settle(rt)?;
    }
    if !preflight::is_way_clear(rt) {
        return Ok(());
    }
    rt.announce(Notice::OldReleaseGone);
    rt.job.release.follows_a_told_stop = true;
    let rt = &mut release::start(rt)?;
    ready::await_ready(rt)?;
    release::warn_of_closed_ports(rt);
    Ok(())
}

fn through_manager(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    manager::restart(rt, &plan.stop.stopping)?;
    if rt.targets().old_roots().any(Target::is_live) {
        return Ok(());
    }
    rt.announce(Notice::OldReleaseGone);
    release::expect_from_manager(rt);
    if ready::await_ready(rt).is_err() {
        return manager::read_output(rt, plan);
    }
    release::warn_of_closed_ports(rt);
    Ok(())
}

/// Does nothing unless the new release has been given up, and there is `--rollback`.
fn roll_back(rt: &mut Runtime, given: &Restart) -> Result<(), CutShort> {
    if !rollback::put_old_code_back(rt, given)? {
        return Ok(());
    }
    let runner = runner::if_still_there(rt);
    let failed = rt.job.ready.candidate.processes();
    rollback::second_try(rt, given, |rt, plan| {
        if let Some(runner) = runner {
            let plan = &runner::join(rt, plan, runner)?;
            preflight::rehearse_restart(rt, plan)?;
            return overlap(rt, plan);
        }
        select::failed_release(rt, failed)?;
        preflight::rehearse_launch(rt, plan)?;
        let rt = &mut wind_down(rt, plan)?;
        replace(rt, plan)
    });
    Ok(())
}
