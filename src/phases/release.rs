//! Starting the new release, and leaving its pid files right.

use super::preflight;
use crate::{
    job::{
        Notice, Stage,
        ready::{
            Guard as Kept,
            candidate::{Release, Starter},
        },
    },
    model::{Code, Note, Outcome, Restart, Side},
    runtime::{CutShort, Guard, Runtime},
};
use std::sync::Arc;

/// The guard puts the pid files right, however the restart ends.
pub fn start<'r, 'a>(rt: &'r mut Runtime<'a>, plan: &Restart) -> Result<Guard<'r, 'a>, CutShort> {
    rt.job.reach(Stage::Begun);
    let starter = launch(rt, plan)?;
    expect(rt, starter);
    rt.write_pidfile();
    Ok(rt.guard(finish))
}

/// The guard is that of `start`. The pid file goes on naming the old release until the switch.
pub fn start_beside_the_old<'r, 'a>(
    rt: &'r mut Runtime<'a>,
    plan: &Restart,
) -> Result<Guard<'r, 'a>, CutShort> {
    let starter = launch(rt, plan)?;
    rt.job.overlap.has_begun = true;
    rt.job.overlap.is_tracing = true;
    expect(rt, starter);
    Ok(rt.guard(finish))
}

pub fn expect_from_manager(rt: &mut Runtime) {
    let service = rt.job.manager.service().expect("its manager was asked");
    expect(rt, Starter::Manager(Arc::clone(service)));
}

fn launch(rt: &mut Runtime, plan: &Restart) -> Result<Starter, CutShort> {
    preflight::mark_log_again(rt);
    let command = rt
        .launch()
        .map_err(|note| rt.abort(note.means(Outcome::Error)))?;
    let launch = plan.launch.as_ref().expect("it was rehearsed");
    let name = format!("{} ({command})", launch.name());
    rt.job.release.head = Some(command);
    rt.job.release.name_of_command = name.clone();
    rt.announce(Notice::Launched);
    Ok(Starter::Command(command, name))
}

/// Tells the wait for readiness what it has to know.
fn expect(rt: &mut Runtime, starter: Starter) {
    let job = &mut *rt.job;
    let guard = match &job.overlap.plan {
        Some(plan) if job.overlap.has_begun => Kept {
            places: plan.sockets(),
            required: plan.required.clone(),
            is_steering: true,
            unused: plan.unused.clone(),
        },
        _ if job.gate.holds() => Kept {
            places: job.gate.plan.places.clone(),
            required: job.gate.held_ports(),
            ..Kept::default()
        },
        _ => Kept::default(),
    };
    job.ready.service.expect(Release {
        starter,
        has_an_old_one: !job.tracker.targets.is_empty(),
        old_listeners: job.tracker.listeners.clone(),
        guard,
        writes_pidfile: job.plan.writes_pidfile(),
    });
}

/// For when the new release is ready, and the gate is about to lift.
pub fn warn_of_closed_ports(rt: &mut Runtime) {
    let job = &mut *rt.job;
    job.gate
        .warn_of_closed_ports(job.ready.service.listeners(), &mut job.out);
}

/// For before each step at which the old release may begin to exit, and to remove its pid file.
pub fn save_pidfiles(rt: &mut Runtime) {
    if rt.job.is_overlapping() {
        rt.control.save_pidfiles(&rt.job.ready.service.pids());
    }
}

/// Makes the pid files name the new release.
pub fn put_pidfiles_right(rt: &mut Runtime) {
    rt.write_pidfile();
    if rt.job.overlap.has_begun {
        restore_pidfiles(rt, Side::New);
    }
}

pub fn read_log_if_failed(rt: &mut Runtime) {
    if rt.job.ready.has_failed() {
        rt.job.release.end_of_log = rt.control.end_of_log();
    }
}

fn restore_pidfiles(rt: &mut Runtime, side: Side) {
    if let Err(note) = rt.control.restore_pidfiles(side) {
        rt.job.out.journal.add_problem(note.means(Outcome::Error));
    }
}

fn finish(rt: &mut Runtime) {
    if rt.job.overlap.has_gone_back {
        return restore_pidfiles(rt, Side::Old);
    }
    read_log_if_failed(rt);
    if !rt.job.ready.service.is_gone() {
        // The release may have changed the file itself.
        put_pidfiles_right(rt);
    }
    if rt.job.ready.is_ready() && !rt.job.ready.service.has_match() {
        let message = "the selectors do not match the new release, so the next restart would \
                       miss it; try them with gracestop list";
        let head = rt.job.release.head.expect("it has been launched");
        rt.warn(Note::new(Code::Unmatched, message).about(head));
    }
}
