//! With no target left: is the service really absent, and what may the user have meant?

use super::{
    Criteria, Pattern, Process, Reason, Selection, choose::choose, search::Candidates, spare::SpareRules,
};
use crate::model::{Note, Protocol};

/// Refuses if a spared match is likely the service itself, and warns if it might be.
pub fn explain(rules: &SpareRules, selection: &mut Selection) {
    for (process, reason) in &selection.family.spared {
        let note = |what: &str| {
            Note::new(reason.name(), format!("{process} matches, but {what}")).about(process.pid())
        };
        let older =
            |original: &Process| (process.stat.start, process.pid()) < (original.stat.start, original.pid());
        let likely = match reason {
            Reason::Init => "it is PID 1; stop the container or the machine instead",
            Reason::Container => "it runs in a container; stop the container, or add --containers",
            Reason::Ancestor if listens(rules, process) => {
                "it started gracestop and listens on a port; run gracestop from outside it"
            }
            Reason::Subshell if rules.original_of(process).is_some_and(older) => {
                "it is an earlier run of the script that called gracestop; \
                 use --pid if it is the service, or flock to keep runs apart"
            }
            Reason::Ancestor if !process.is_shell_or_launcher() => {
                selection.warnings.push(note("it started gracestop, so it is taken for the deploy tool"));
                continue;
            }
            _ => continue,
        };
        selection.refusal.get_or_insert(note(likely));
    }
}

fn listens(rules: &SpareRules, process: &Process) -> bool {
    let system = rules.scope.system;
    let listeners = system.listeners(Protocol::Tcp, None).unwrap_or_default();
    let held = system.sockets(process.pid(), &listeners.iter().map(|socket| socket.inode).collect());
    held.is_ok_and(|held| !held.is_empty())
}

pub fn hints(
    rules: &SpareRules,
    criteria: &Criteria,
    variants: &[(&str, Pattern)],
    candidates: &Candidates,
) -> Vec<Note> {
    let hint = |(words, pattern): &(&str, Pattern)| {
        let criteria = Criteria { pattern: Some(pattern.clone()), ..criteria.clone() };
        let found = choose(rules, &criteria, candidates).family.targets.into_iter().next()?.process;
        Some(Note::new("hint", format!("the pattern would match {found} {words}")).about(found.pid()))
    };
    variants.iter().filter_map(hint).collect()
}
