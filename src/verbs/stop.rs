//! `stop`: ask, wait, force, and look once more.

use super::{
    Selectors, Stopping,
    final_look::final_look,
    selecting::{READ_TIMEOUT, with_targets},
};
use crate::{
    engine::Engine,
    ladder::{Action, Ladder, Plan},
    model::{Escaped, Exit, Note, Outcome, duration::FOREVER},
    os::{Sys, threads::with_stall_guard},
    report::{Output, Report, write_stderr},
    select::Process,
};
use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::Arc,
    time::Duration,
};

pub struct Stop {
    pub selectors: Selectors,
    pub stopping: Stopping,
    pub ok: Vec<Outcome>,
    pub settle: Duration,
    pub dry_run: bool,
    pub confirm: bool,
}

pub fn stop(request: &Stop, output: Output) -> Exit {
    with_targets(&request.selectors, Report::new(output), &request.ok, |engine, criteria| {
        if request.dry_run {
            return dry_run(engine, &request.stopping);
        } else if request.confirm && engine.report.in_reach() > 0 && !confirmed(engine, &request.stopping) {
            return engine
                .report
                .problem(Note::new("declined", "not confirmed; nothing was sent").means(Outcome::Refused));
        }
        request.stopping.carry_out(engine);
        if engine.report.live().next().is_none() {
            engine.rest(engine.report.elapsed() + request.settle);
        }
        for newcomer in final_look(engine, criteria) {
            let (system, process) = (engine.scope.system, Arc::clone(&newcomer));
            let origin = with_stall_guard(READ_TIMEOUT, move || origin(system, &process));
            let note = Note::new("respawned", format!("{newcomer} is new and was not signalled; {origin}"));
            engine.report.problem(note.about(newcomer.pid()).means(Outcome::Respawned));
            engine.report.newcomers.push(newcomer);
        }
    })
}

fn dry_run(engine: &mut Engine, stopping: &Stopping) {
    let plan = stopping.plan();
    let mut ladder = Ladder::new(&Plan { pre_stop: false, ..plan.clone() });
    let first = match ladder.step(Duration::ZERO, engine.take_events()).first() {
        Some(Action::Send { signal, to, .. }) => {
            format!("; {signal} goes first to {}", engine.report.name_targets(to))
        }
        _ => String::new(),
    };
    let extras = [
        (plan.pre_stop, ", after the pre-stop hook"),
        (plan.before_kill, ", with the before-kill hook"),
        (plan.thread_dump, ", with a thread dump"),
    ];
    let extras: String = extras.iter().filter(|(planned, _)| *planned).map(|(_, words)| *words).collect();
    engine.report.show_targets();
    engine.report.tell(format!("dry run: the plan is {}{extras}{first}", plan.schedule));
    engine.report.applies(Outcome::Matched);
}

/// Asks on the terminal that is stdin, wherever stderr goes.
fn confirmed(engine: &mut Engine, stopping: &Stopping) -> bool {
    let (stdin, mut answer) = (io::stdin(), String::new());
    let question = engine.report.question(&stopping.schedule.to_string());
    if stdin
        .as_fd()
        .try_clone_to_owned()
        .and_then(|fd| File::from(fd).write_all(question.as_bytes()))
        .is_err()
    {
        write_stderr(&question);
    }
    while !engine.sleep(FOREVER, Some(stdin.as_fd())) {
        if engine.report.interrupted() {
            // The ladder will find the interruption, and send nothing.
            return true;
        }
    }
    let yes =
        stdin.read_line(&mut answer).is_ok() && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    if yes {
        engine.look(false);
    }
    yes
}

/// Says who restarted the service, which is the one to stop instead.
fn origin(system: Sys, newcomer: &Process) -> String {
    // A login session's unit, such as ssh.service, holds gracestop too and restarts nothing.
    let unit =
        system.unit(newcomer.pid()).filter(|unit| Some(unit) != system.unit(system.own_pid()).as_ref());
    let parent = newcomer.stat.parent.and_then(|parent| Process::inspect(system, parent, false).ok());
    match (unit, parent) {
        (Some(unit), _) => {
            format!("it belongs to the systemd unit {0}: use systemctl stop {0}", Escaped(&unit))
        }
        (None, Some(parent)) => format!("its parent is {parent}: if that restarts it, stop that instead"),
        (None, None) => "its parent cannot be seen".into(),
    }
}
