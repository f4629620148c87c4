//! `gracestop restart`. All three ways to replace the old release begin alike.

use super::overlap::overlap;
use crate::{
    job::{Notice, Target},
    model::{Consent, Restart},
    phases::{
        consent, drain::drain, hooks, manager, preflight, ready, release, select, settle::settle,
        stop, targets,
    },
    runtime::{CutShort, Guard, Runtime},
};

pub fn restart(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    // Without this claim, the search could fall between another restart's stop and its start.
    let claim = rt.claim(None);
    select::targets(rt)?;
    if rt.job.manager.lacks_a_service() {
        return Ok(());
    }
    preflight::claim_targets(rt, claim)?;
    preflight::rehearse_restart(rt, plan)?;
    preflight::rehearse_stop(rt)?;
    consent::seek(rt, plan.stop.consent)?;

    if rt.job.manager.service().is_some() {
        through_manager(rt, plan)
    } else if rt.job.overlap.plan.is_some() && targets::any_left(rt)? {
        overlap(rt, &plan.stop.stopping)
    } else {
        stop_and_start(rt, plan)
    }
}

fn stop_and_start(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    let rt = &mut wind_down(rt, plan)?;
    stop::by_signals(rt, &plan.stop.stopping)?;
    // With nothing to stop, the search is recent enough, unless the user was asked since.
    if !rt.targets().is_empty() || plan.stop.consent == Consent::Ask {
        settle(rt)?;
    }
    if !preflight::is_way_clear(rt) {
        return Ok(());
    }
    rt.announce(Notice::OldReleaseGone);
    let rt = &mut release::start(rt)?;
    ready::await_ready(rt)?;
    release::warn_of_closed_ports(rt);
    Ok(())
}

fn through_manager(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    let rt = &mut wind_down(rt, plan)?;
    manager::restart(rt, &plan.stop.stopping)?;
    if rt.targets().old_roots().any(Target::is_live) {
        return Ok(());
    }
    rt.announce(Notice::OldReleaseGone);
    release::expect_from_manager(rt);
    if ready::await_ready(rt).is_err() {
        rt.lift_gate();
        return manager::read_output(rt, plan);
    }
    release::warn_of_closed_ports(rt);
    Ok(())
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
