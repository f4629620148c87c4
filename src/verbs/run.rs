//! `run`: start a command, sleep while it runs, and stop whatever it leaves behind.

use super::{Stopping, system};
use crate::{
    engine::{Engine, Supervised},
    model::{Escaped, Exit, Note, Outcome, Problem, Signal, duration},
    os::{
        Events,
        child::{self, Child},
    },
    report::{Output, Report},
    select::{self, Scope},
};
use std::{ffi::OsString, io::ErrorKind, time::Duration};

// The statuses of `timeout` and of shells.
const LIMIT_PASSED: u8 = 124;
pub const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// How long descendants may outlive the command. An output filter needs it to finish.
const LINGER: Duration = Duration::from_secs(1);

pub struct Run {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub limit: Duration,
    pub stopping: Stopping,
}

pub fn run(request: &Run, output: Output) -> Exit {
    let mut report = Report::new(output);
    let exit = supervise(request, &mut report).unwrap_or_else(|(status, problem)| {
        report.problem(problem);
        Exit::Code(status)
    });
    report.finish(&[]);
    exit
}

fn supervise(request: &Run, report: &mut Report) -> Result<Exit, (u8, Problem)> {
    let own_failure = |fault| (OWN_FAILURE, Problem::unknown("supervise a command", &fault));
    let system = system().map_err(|problem| (OWN_FAILURE, problem))?;
    system.adopt_orphans().map_err(own_failure)?;
    let mut events = Events::new(&Supervised::SIGNALS).map_err(own_failure)?;

    // A shell that execs gracestop leaves it children of its own, such as `> >(tee log)`.
    let preexisting_children = if child::any() { select::descendants(system) } else { Vec::new() };
    let mut scope = Scope::below_us(system, preexisting_children);
    scope.commands = report.shows_args();

    let child = Child::command(&request.program, &request.args).map_err(|error| {
        let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
        (
            status,
            Note::new("command", format!("cannot run {}: {error}", Escaped::of(&request.program)))
                .means(Outcome::Error),
        )
    })?;
    let mut engine = Engine::new(scope, &mut events, report);
    engine.command = Some(Supervised::new(child));
    let cause = sleep_until_needed(&mut engine, request.limit);
    if let Some(cause) = cause {
        system.make_room();
        engine.look(false);
        if engine.report.live().next().is_some() {
            let why = match cause {
                Cause::Limit => format!("the limit of {} has passed", duration::show(request.limit)),
                Cause::Signal(signal) => format!("got {signal}"),
                Cause::Leftovers => "the command has exited and left processes behind".into(),
            };
            engine.report.tell(format!("{why}; stopping {}", engine.report.name_live()));
        }
        request.stopping.carry_out(&mut engine);
        engine.open_gaps().into_iter().for_each(|gap| engine.report.problem(gap));
        engine.reap();
    }

    let worst = engine.report.worst(&[]);
    Ok(match engine.command.and_then(|command| command.exit) {
        _ if worst == Some(Outcome::Error) => Exit::Code(OWN_FAILURE),
        _ if cause == Some(Cause::Limit) => Exit::Code(LIMIT_PASSED),
        // A shell leaves its loop on Ctrl-C only if its child dies of the signal.
        Some(exit @ Exit::Signal(Signal::INT | Signal::QUIT)) => exit,
        Some(exit) if exit.code() != 0 => Exit::Code(exit.code()),
        Some(_) if worst < Some(Outcome::Survived) => Exit::Code(0),
        _ => Exit::Code(OWN_FAILURE),
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Limit,
    Signal(Signal),
    Leftovers,
}

/// Returns why the ladder has to start, or `None` when all has ended by itself.
fn sleep_until_needed(engine: &mut Engine, limit: Duration) -> Option<Cause> {
    let mut leftovers_due = None;
    loop {
        let (command, now) = (engine.command.as_ref()?, engine.report.elapsed());
        let (due, cause) = match (command.exit, command.request) {
            (Some(_), _) if !child::any() || !select::has_descendants(&engine.scope) => return None,
            (_, Some(signal)) => return Some(Cause::Signal(signal)),
            (Some(_), None) => (*leftovers_due.get_or_insert(now + LINGER), Cause::Leftovers),
            (None, None) => (limit, Cause::Limit),
        };
        if now >= due {
            return Some(cause);
        }
        engine.sleep(due - now, None);
    }
}
