//! `gracestop restart --overlap`: the new release starts beside the old one, and gets the clients once
//! it is ready. Until the old release has had a signal, any failure leads back to it.

use crate::{
    job::Notice,
    model::{Restart, Side, Stopping},
    phases::{
        drain::drain, hooks, manager, preflight, ready, release, select, settle::settle, steering,
        stop, targets,
    },
    runtime::{CutShort, Runtime},
};

pub fn overlap(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    preflight::require_full_reach(rt)?;
    let rt = &mut steering::begin(rt)?;
    steering::check_listeners(rt, Side::Old)?;
    let rt = &mut release::start_beside_the_old(rt)?;
    if take_over(rt, &plan.stop.stopping).is_err() {
        return go_back(rt, plan);
    }
    settle(rt)?;
    steering::end(rt);
    release::put_pidfiles_right(rt);
    // The old release may have harmed the new one on its way out.
    rt.job.ready.put_in_doubt();
    rt.announce(Notice::OldReleaseGone);
    if ready::await_ready(rt).is_ok() {
        steering::warn_of_missing_ports(rt);
    }
    steering::check_listeners(rt, Side::New)?;
    Ok(())
}

fn take_over(rt: &mut Runtime, plan: &Stopping) -> Result<(), CutShort> {
    // The clients are switched once the checks hold, and the soak follows.
    ready::await_ready(rt)?;
    steering::check_listeners(rt, Side::New)?;

    targets::survey_anew(rt)?;
    preflight::require_full_reach(rt)?;
    release::save_pidfiles(rt);
    hooks::pre_stop(rt, plan)?;
    let rt = &mut drain(rt)?;
    preflight::require_full_reach(rt)?;
    steering::recheck(rt)?;
    preflight::require_full_reach(rt)?;
    release::save_pidfiles(rt);
    stop::by_signals(rt, plan)
}

/// Gives the clients back to the old release, if that is still possible, and stops the new one.
fn go_back(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    steering::turn_back(rt)?;
    if rt.job.ready.has_failed() {
        manager::read_output(rt, plan)?;
    }
    select::new_release(rt)?;
    let stopping = plan.stop.stopping.by_signals_alone();
    if rt.job.overlap.has_switched() {
        targets::survey_anew(rt)?;
        let rt = &mut drain(rt)?;
        stop::by_signals(rt, &stopping)?;
    } else {
        // A release that has had no client needs no drain.
        targets::any_left(rt)?;
        stop::by_signals(rt, &stopping)?;
    }
    steering::check_old_release(rt)
}
