//! What the verbs that select have in common, and the two that do little more: `list` and `wait`.

use super::{final_look::final_look, system};
use crate::{
    engine::Engine,
    ladder::Ladder,
    model::{Escaped, Exit, Note, Outcome, Problem, Signal},
    os::{Events, Wake, check_descriptors, files, threads::with_stall_guard, users},
    report::{Output, Report},
    select::{self, Criteria, Scope},
};
use std::{path::PathBuf, time::Duration};

/// How long one read may take before selection goes on without it.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(1);

/// The selectors as given. `users` and `dirs` are not looked up yet.
pub struct Selectors {
    pub criteria: Criteria,
    pub users: Vec<String>,
    pub dirs: Vec<PathBuf>,
    pub children: bool,
    pub exclude: Vec<Vec<u8>>,
    /// Command lines are wanted for a question, whatever the report shows.
    pub commands: bool,
}

impl Selectors {
    fn resolve(&self, report: &mut Report) -> Result<Criteria, Problem> {
        let mut criteria = self.criteria.clone();
        if let Some(note) = criteria.pattern.as_ref().and_then(|pattern| pattern.too_broad()) {
            return Err(note.means(Outcome::Refused));
        }
        for user in &self.users {
            let unknown =
                format!("there is no user named '{}'; give a known name or a number", Escaped::of(user));
            let uid = user.parse().ok().or_else(|| users::id(user));
            criteria.users.push(uid.ok_or(Note::new("unknown_user", unknown).means(Outcome::Error))?);
        }
        for dir in &self.dirs {
            let note = |what: &dyn std::fmt::Display| {
                Note::new("cwd", format!("--cwd {}: {what}", Escaped::of(dir)))
            };
            criteria.dirs.push(files::resolve(dir).map_err(|error| note(&error).means(Outcome::Error))?);
            if !dir.is_dir() {
                report.warn(note(&"no such directory; only a process in a deleted one can match"));
            }
        }
        Ok(criteria)
    }
}

/// Selects, and calls `act` if there are targets and nothing forbids it. Then reports.
pub(super) fn with_targets(
    selectors: &Selectors,
    mut report: Report,
    ok: &[Outcome],
    act: impl FnOnce(&mut Engine, &Criteria),
) -> Exit {
    let attempt = |report: &mut Report| {
        let criteria = selectors.resolve(report)?;
        let system = system()?;
        system.make_room();
        let signals = [Signal::INT, Signal::TERM, Signal::HUP, Signal::CHLD];
        let mut events = check_descriptors()
            .and_then(|()| Events::new(&signals))
            .map_err(|fault| Problem::unknown("start", &fault))?;

        let (children, exclude, wanted) = (selectors.children, selectors.exclude.clone(), criteria.clone());
        let commands =
            selectors.commands || report.shows_args() || criteria.needs_commands() || !exclude.is_empty();
        let found = with_stall_guard(READ_TIMEOUT, move || {
            let mut scope = Scope::new(system)?;
            (scope.children, scope.exclude, scope.commands) = (children, exclude.clone(), commands);
            select::select(&scope, &wanted).map(|selection| (scope, selection))
        });
        let result = found.map(|(scope, selection)| {
            proceed(Engine::new(scope, &mut events, report), selection, &criteria, act)
        });
        for wake in events.release() {
            if let Wake::Signal { signal: signal @ (Signal::INT | Signal::TERM | Signal::HUP), .. } = wake {
                report.interrupt(signal);
            }
        }
        result
    };
    if let Err(problem) = attempt(&mut report) {
        report.problem(problem);
    }
    report.finish(ok)
}

fn proceed(
    mut engine: Engine,
    mut selection: select::Selection,
    criteria: &Criteria,
    act: impl FnOnce(&mut Engine, &Criteria),
) {
    engine.report.spare(std::mem::take(&mut selection.family.spared));
    engine.report.unseen = selection.unseen;
    selection.warnings.into_iter().for_each(|note| engine.report.warn(note));
    engine.admit(selection.family);
    match selection.refusal {
        Some(note) => engine.report.problem(note.means(Outcome::Refused)),
        None if engine.report.targets.is_empty() && engine.unknowns.is_empty() => {
            engine.report.applies(Outcome::Absent)
        }
        None if engine.report.targets.is_empty() => {}
        None => act(&mut engine, criteria),
    }
    engine.unknowns.into_iter().for_each(|gap| engine.report.problem(gap));
}

pub fn list(selectors: &Selectors, output: Output) -> Exit {
    with_targets(selectors, Report::new(output), &[], |engine, _| engine.report.applies(Outcome::Matched))
}

pub fn wait(selectors: &Selectors, timeout: Duration, poll_interval: Duration, output: Output) -> Exit {
    let mut report = Report::new(output);
    report.signals = false;
    with_targets(selectors, report, &[Outcome::Absent], |engine, criteria| {
        engine.poll_interval = poll_interval;
        engine.drive(Ladder::watch(timeout));
        if !engine.unknowns.is_empty() {
            final_look(engine, criteria);
        }
    })
}
