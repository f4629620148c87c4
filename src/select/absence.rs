//! With no target left: is the service really absent, and what may the user have meant?

use super::{
    Pattern, choose::choose, family::Family, pinned::inspect, ports, search::Candidates,
    spare::SpareRules,
};
use crate::model::{Fact, Note, Process, Selection, SpareReason, Spared, Unknown};
use std::sync::Arc;

/// Refuses if a spared match is likely the service itself, and warns if it might be.
pub fn explain(rules: &SpareRules, selection: &mut Selection) {
    for Spared { process, reason } in &selection.spared {
        let note = |what: &str| {
            Note::new(reason.name(), format!("{process} matches, but {what}")).about(process.pid)
        };
        match why_likely_the_service(rules, process, *reason) {
            Ok(Some(why)) => {
                selection.refusal.get_or_insert(note(why));
            }
            Ok(None) if *reason == SpareReason::Ancestor && !process.is_shell_or_launcher() => {
                selection.warnings.push(note(
                    "it started gracestop, so it is taken for the deploy tool",
                ));
            }
            Ok(None) => {}
            Err(fault) => selection
                .unknowns
                .push(Unknown::process(process.pid, &fault)),
        }
    }
}

fn why_likely_the_service(
    rules: &SpareRules,
    process: &Process,
    reason: SpareReason,
) -> Fact<Option<&'static str>> {
    let is_older = |original: &Process| {
        (process.stat.start, process.pid) < (original.stat.start, original.pid)
    };
    Ok(match reason {
        SpareReason::Init => Some("it is PID 1; stop the container or the machine instead"),
        SpareReason::Container => {
            Some("it runs in a container; stop the container, or add --containers")
        }
        SpareReason::Ancestor if ports::listens(rules.reader, process)? => {
            Some("it started gracestop and listens on a port; run gracestop from outside it")
        }
        SpareReason::Subshell if rules.original_of(process)?.is_some_and(is_older) => Some(
            "it is an earlier run of the script that called gracestop; \
             use --pid if it is the service, or flock to keep runs apart",
        ),
        _ => None,
    })
}

/// What cannot be read here only costs a hint.
pub fn hints<'a>(
    rules: &'a SpareRules<'a>,
    variants: &[(&str, Pattern)],
    mut candidates: Candidates,
) -> Vec<Note> {
    let near_misses = inspect(rules.reader, &candidates.near_misses, true);
    candidates
        .processes
        .extend(near_misses.into_iter().flatten().flatten());
    let mut hints = Vec::new();
    for (words, pattern) in variants {
        let mut family = Family::new(rules, 0);
        choose(
            &mut family,
            &Arc::new(rules.scope.query.with_pattern(pattern)),
            &candidates,
        );
        if let Some(first) = family.members.first() {
            let found = &first.pinned.process;
            hints.push(
                Note::new("hint", format!("the pattern would match {found} {words}"))
                    .about(found.pid),
            );
        }
    }
    hints
}
