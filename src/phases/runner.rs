//! Turning a restart through a manager into an overlap below the `gracestop run` that the manager has started.

use super::{manager, select};
use crate::{
    job::Waiting,
    model::{
        Code, Greeting, Launch, Note, Outcome, Pid, Plan, Problem, Restart, Runner, Schedule, Side,
    },
    observe::{
        Observer, Pinned,
        managers::{output::files_of, runner},
    },
    runtime::{CutShort, Runtime},
};
use std::{path::PathBuf, sync::Arc, time::Duration};

const TIME_TO_GREET: Duration = Duration::from_secs(5);

/// Finds the `run` of the targets, and joins it.
pub fn find_and_join(rt: &mut Runtime, plan: &Restart) -> Result<Restart, CutShort> {
    let roots = Vec::from_iter(rt.targets().roots().map(|(_, root)| root.process.pid));
    let (runner, children) = rt.require(move |it| runner::find(&it.patiently(), &roots))?;
    let greeting = call(rt, &runner)?;
    check(rt, plan, &runner, &greeting, children)?;
    take_over_targets(rt, plan, runner, greeting)
}

/// The command of the `runner` becomes the old release. Returns the plan as it is from then on.
pub fn join(rt: &mut Runtime, plan: &Restart, runner: Pinned) -> Result<Restart, CutShort> {
    let greeting = call(rt, &runner)?;
    take_over_targets(rt, plan, runner, greeting)
}

/// The runner that this restart has joined, unless that has exited, or is about to with its command.
pub fn if_still_there(rt: &Runtime) -> Option<Pinned> {
    if rt.job.ready.candidate.life.how_it_has_ended().is_some() {
        return None;
    }
    rt.runner()
}

fn call(rt: &mut Runtime, runner: &Pinned) -> Result<Greeting, CutShort> {
    let name = format!("gracestop run ({})", runner.pid);
    if let Err(cause) = rt.control.line().call(runner.pid) {
        return Err(rt.abort(Problem::no_overlap(format!("{name} {cause}"))));
    }
    let ends = rt.now() + TIME_TO_GREET;
    let greeting = rt.wait_for(Waiting::Read, |rt| match rt.inbox.greeting.take() {
        Some(greeting) => Some(Some(greeting)),
        None => rt.is_past(ends).then_some(None),
    })?;
    greeting.ok_or_else(|| {
        let message = format!(
            "{name} does not reply; it is busy with another restart or with what one has left, or it is suspended"
        );
        let note = Note::new(Code::RestartUnderWay, message).about(runner.pid);
        rt.abort(note.means(Outcome::Refused))
    })
}

/// `children` are those of the runner's at which the way up from the targets has arrived.
fn check(
    rt: &mut Runtime,
    plan: &Restart,
    runner: &Pinned,
    greeting: &Greeting,
    children: Vec<Pid>,
) -> Result<(), CutShort> {
    let (process, facts) = (runner.clone(), greeting.clone());
    let check =
        move |it: &mut Observer| runner::check(&it.patiently(), &process, &facts, &children);
    for warning in rt.require(check)? {
        rt.warn(warning);
    }
    let own = &plan.stop.stopping;
    if greeting.has_scripts && own.pre_stop.is_none() && own.stop_cmd.is_none() {
        let message = "the --pre-stop and --stop-cmd of gracestop run play no part in an overlap; give them to restart";
        rt.warn(Note::new(Code::ManagerWarning, message));
    }
    Ok(())
}

fn take_over_targets(
    rt: &mut Runtime,
    plan: &Restart,
    runner: Pinned,
    greeting: Greeting,
) -> Result<Restart, CutShort> {
    let pid = runner.pid;
    rt.job.release.old_output = rt.read(move |it| files_of(&it.quickly(), &[pid]))?;
    manager::note_earlier_output(rt, plan)?;
    let log = plan.log.as_ref().or(rt.job.release.old_output.last());
    let launch = Launch {
        program: greeting.name.clone().into(),
        log: log.cloned().unwrap_or(PathBuf::from("/dev/null")),
        pidfile: plan.pidfile.clone(),
        saved_files: [plan.pidfile.as_slice(), rt.query.pidfiles()].concat(),
        runner: Some(Arc::new(Runner {
            process: Arc::clone(&runner.process),
            greeting: greeting.clone(),
        })),
        ..Launch::default()
    };
    let mut plan = plan.clone();
    plan.launch = Some(launch);
    let stopping = &mut plan.stop.stopping;
    let schedule = greeting.schedule.parse().unwrap_or(Schedule::usual());
    stopping.schedule = stopping.options.applied_to(schedule);
    stopping.signal_all |= greeting.signal_all;

    let earlier = rt.begin_anew(Plan::Restart(Box::new(plan.clone())));
    rt.job.go_on_from(earlier);
    rt.turn_to_side(Side::Old, Some(runner), greeting);
    select::release(rt, Vec::new())?;
    if rt.targets().is_empty() {
        let note = Note::new(
            Code::Manager,
            "the command of gracestop run has just exited",
        );
        return Err(rt.fail(note));
    }
    let targets = &mut rt.job.tracker.targets;
    for id in targets.live_where(|target| target.above.is_none()) {
        targets[id].matched = true;
    }
    Ok(plan)
}
