//! `gracestop stop`.

use crate::{
    model::Stop,
    phases::{
        consent, drain::drain, hooks, manager, preflight, select, settle::settle, stop, targets,
    },
    runtime::{CutShort, Runtime},
};

pub fn stop(rt: &mut Runtime, plan: &Stop) -> Result<(), CutShort> {
    select::targets(rt)?;
    // A manager is asked even if its service is down, since it may be about to start that.
    let is_managed = rt.job.manager.service().is_some();
    if rt.job.manager.lacks_a_service() || rt.targets().is_empty() && !is_managed {
        return Ok(());
    }
    preflight::rehearse_stop(rt)?;
    consent::seek(rt, plan.consent)?;

    targets::survey(rt)?;
    hooks::pre_stop(rt, &plan.stopping)?;
    let rt = &mut drain(rt)?;
    if is_managed {
        manager::stop(rt, &plan.stopping)?;
    } else {
        stop::by_signals(rt, &plan.stopping)?;
    }
    settle(rt)
}
