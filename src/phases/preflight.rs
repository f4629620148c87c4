//! What is found out before any signal, so that no service is left down when that could be foreseen.

use super::{gate, targets};
use crate::{
    model::{Check, Code, Note, Outcome, Pid, Plan, Problem, Restart, Successor, Surroundings},
    observe::{
        as_started, diagnose,
        managers::output::files_of,
        net::{overlap, rivals},
    },
    programs::kinds::{MANAGER_CLIENTS, is_among},
    runtime::{CutShort, Runtime},
};
use std::{io, sync::Arc};

pub fn rehearse_stop(rt: &mut Runtime) -> Result<(), CutShort> {
    targets::begin_check_of_jars(rt);
    gate::rehearse(rt)?;
    rt.await_reads()
}

/// Refuses if another restart has the service, by the `earlier` claim or by one for the targets.
pub fn claim_targets(rt: &mut Runtime, earlier: Result<(), Pid>) -> Result<(), CutShort> {
    let Err(rival) = earlier.and_then(|()| rt.claim(None)) else {
        return Ok(());
    };
    let message = format!(
        "another restart of this service is under way; to wait for it, \
         use gracestop wait --pid {rival}"
    );
    let note = Note::new(Code::RestartUnderWay, message).about(rival);
    Err(rt.abort(note.means(Outcome::Refused)))
}

/// Returns the plan with the way in which the old release was started, if it lacks a COMMAND for that reason.
pub fn complete_plan(rt: &mut Runtime, given: &Restart) -> Result<Restart, CutShort> {
    let mut plan = given.clone();
    if rt.query.successor != Successor::AsStarted {
        return Ok(plan);
    }
    let roots = Vec::from_iter(rt.targets().roots().map(|(_, root)| root.process.pid));
    if roots.is_empty() {
        let message = "only a service that runs shows how it was started; to start one, give --service NAME, or --log FILE -- COMMAND";
        rt.warn(Note::new(Code::Hint, message));
        return Err(CutShort);
    }
    let options = plan.launch.take().unwrap_or_default();
    plan.launch = Some(rt.require(move |it| as_started::launch(&it.patiently(), &roots, options))?);
    rt.job.plan = Plan::Restart(Box::new(plan.clone()));
    Ok(plan)
}

/// Finds out whether the new release can start and have its ports.
pub fn rehearse_restart(rt: &mut Runtime, plan: &Restart) -> Result<(), CutShort> {
    let surroundings = rehearse_launch(rt, plan)?;
    if plan.rollback.is_some() {
        let old = Vec::from_iter(rt.targets().live_pids());
        rt.job.release.old_directories = rt.read(move |it| it.quickly().directories_of(&old))?;
    }
    let ports = plan.readiness.ports.clone();
    rt.require(move |it| rivals::check_ports(&it.patiently(), &ports))?;
    let urls = Vec::from_iter(plan.readiness.urls().cloned());
    if rt.targets().is_empty() && plan.readiness.ports.is_empty() && !urls.is_empty() {
        rt.require(move |it| rivals::check_urls(&it.patiently(), &urls))?;
    }
    match surroundings {
        _ if rt.job.plan.heritage().is_some() => {}
        Some(new) => warn_of_losses(rt, &new)?,
        None if plan.launch.is_some() => {}
        None => {
            let main = Vec::from_iter(rt.targets().live_pids().next());
            rt.job.release.old_output = rt.read(move |it| files_of(&it.quickly(), &main))?;
        }
    }
    if plan.overlaps && !rt.targets().is_empty() {
        let overlap = rt.require(|it| overlap::plan(&it.patiently()))?;
        let rehearsal = rt.control.release().rehearse_overlap(&overlap);
        rt.job.overlap.plan = Some(overlap);
        rehearsal.map_err(|cause| rt.abort(Problem::no_overlap(cause)))?;
    }
    Ok(())
}

/// Returns what COMMAND will start with, or `None` if a manager or a `run` starts the new release.
pub fn rehearse_launch(rt: &mut Runtime, plan: &Restart) -> Result<Option<Surroundings>, CutShort> {
    let rehearsal = plan.launch.as_ref().map(|it| rt.control.rehearse(it));
    let surroundings = rehearsal
        .unwrap_or(Ok(None))
        .map_err(|note| cannot_launch(rt, note))?;
    if let Err(error) = mark_log(rt) {
        let message = format!("--ready-log cannot read the file of --log: {error}");
        return Err(rt.fail(Note::new(Code::File, message)));
    }
    Ok(surroundings)
}

/// What the user has given is wrong, which is an error. What the old release has shown is only refused.
fn cannot_launch(rt: &mut Runtime, note: Note) -> CutShort {
    let root = rt
        .targets()
        .roots()
        .next()
        .map(|(_, root)| Arc::clone(&root.process));
    match (root, rt.job.plan.heritage()) {
        (Some(root), Some(_)) => {
            let cause = format!("its user {}", note.message);
            rt.abort(Problem::not_as_started(&root, rt.own_user(), cause))
        }
        _ => rt.fail(note),
    }
}

/// Marks the log just before the new release starts. A failure must not keep that from starting.
pub fn mark_log_again(rt: &mut Runtime) {
    let _ = mark_log(rt);
}

/// `--ready-log` looks only at what is written after the last mark.
fn mark_log(rt: &mut Runtime) -> io::Result<()> {
    let Some(plan) = rt.job.plan.restart() else {
        return Ok(());
    };
    let mut checks = plan.readiness.checks.iter();
    match &plan.log {
        Some(log) if checks.any(|it| matches!(it, Check::Log(_))) => rt.control.mark_log(log),
        _ => Ok(()),
    }
}

/// Warns of what the old release has in its surroundings, and the `new` one would lack.
fn warn_of_losses(rt: &mut Runtime, new: &Surroundings) -> Result<(), CutShort> {
    let old = rt.read(|it| diagnose::surroundings(&it.quickly()))?;
    let Some((_, root)) = rt.targets().roots().next() else {
        return Ok(());
    };
    let process = &root.process;
    let losses = old.losses(process, new);
    let launch = rt.job.plan.launch();
    if losses.is_empty() || launch.is_some_and(|it| is_among(MANAGER_CLIENTS, it.name().0)) {
        return Ok(());
    }
    let message = format!(
        "unlike {process}, COMMAND would {}; that is harmless only if it sets them itself, or \
         does not need them",
        losses.join(", and ")
    );
    rt.warn(Note::new(Code::ContextChanged, message).about(process.pid));
    Ok(())
}

/// A restart that could not stop everything would not start COMMAND, so it stops nothing.
pub fn require_full_reach(rt: &mut Runtime) -> Result<(), CutShort> {
    // With no target left, the final look may still clear the matter up.
    if !rt.job.tracker.is_closed && rt.job.is_hindered() {
        rt.job.out.journal.is_cut_short = true;
    }
    rt.go_on()
}

/// Whether the old release is known to be gone as a whole, so that COMMAND may start.
pub fn is_way_clear(rt: &Runtime) -> bool {
    !rt.targets().any_live() && rt.job.ending.respawns.is_empty() && !rt.job.is_hindered()
}
