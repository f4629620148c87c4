//! Selectors and facts in; targets, spared processes and unknowns out. Nothing here signals or
//! prints, and every fact comes through a `Reader`.

mod absence;
mod choose;
mod diagnosis;
mod family;
mod final_look;
mod forks;
mod handling;
mod lineage;
mod look;
mod pattern;
pub mod pidfile;
mod pinned;
mod ports;
mod query;
mod scope;
mod search;
mod spare;
#[cfg(test)]
mod tests;

pub use diagnosis::{diagnose, find_jvms};
pub use final_look::final_look;
pub use look::{has_leftovers, look};
pub use pattern::{Pattern, Style};
pub use pinned::Pinned;
pub use query::{Containers, Query, Selector, User};
pub use scope::Scope;

use crate::{
    model::{Note, Outcome, Problem, Selection, Subject, Unknown},
    os::Reader,
};
use family::Family;
use spare::SpareRules;

/// The first search. Each of `Selection::found` has its `Pinned` at the same index.
pub fn select(reader: &Reader, scope: &Scope) -> Result<(Selection, Vec<Pinned>), Problem> {
    let query = &scope.query;
    let rules = SpareRules::new(reader, scope);
    // One pass over the processes also serves the hints.
    let variants = query.pattern().map(Pattern::variants).unwrap_or_default();
    let candidates = search::search(reader, scope, &variants)?;

    let mut family = Family::new(&rules, 0);
    let mut refusal = choose::choose(&mut family, query, &candidates);
    family.descend(family.with_ids());

    let roots = family
        .members
        .iter()
        .filter(|member| member.above.is_none())
        .count();
    if let Some(most) = query.most_roots.filter(|&most| roots > most) {
        let message =
            format!("{roots} separate processes match, and --max is {most}; narrow the selection");
        refusal.get_or_insert(Note::new("too_many", message));
    }

    let (found, pins, _) = handling::finish(&family, &[]);
    let mut selection = Selection {
        found,
        spared: family.spared,
        unknowns: family.unknowns,
        refusal,
        warnings: [&scope.warnings[..], &candidates.warnings].concat(),
    };
    if candidates.hidepid && !query.is_limited_to(reader.own_user()) {
        note_hidepid(&mut selection);
    }
    if roots == 0 {
        absence::explain(&rules, &mut selection);
        selection
            .warnings
            .extend(absence::hints(&rules, &variants, candidates));
    }
    Ok((selection, pins))
}

fn note_hidepid(selection: &mut Selection) {
    let message = "other users' processes are hidden here (hidepid), so the service may run \
                   unseen; run as root, or add --user with your own name";
    let note = Note::new("hidepid", message);
    if selection.found.is_empty() {
        selection
            .unknowns
            .push(Unknown::new(Subject::Search, note.means(Outcome::Denied)));
    } else {
        selection.warnings.push(note);
    }
}
