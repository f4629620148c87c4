//! Selectors and facts in; targets, spared processes and unknowns out.

pub mod absence;
pub mod choose;
pub mod final_look;
pub mod hints;
pub mod matching;
pub mod pidfile;
pub mod ports;
pub mod resolve;
pub mod scan;
pub mod search;
pub mod successor;
#[cfg(test)]
mod tests;

use super::{
    managers::{Managers, Restarts, Supervision},
    net::sockets,
    pinned::Pinned,
    scope::Scope,
    spare::SpareRules,
    track::{
        descent::{Descent, OlderImages},
        family::{Family, Member},
        handling,
    },
};
use crate::{
    model::{Note, Outcome, Pattern, Problem, Purpose, Query, Selection, Subject, Unknown},
    os::Reader,
};
use search::Search;
use std::sync::{Arc, Mutex};

/// The first search. Each of `Selection::found` has its `Pinned` at the same index. The scope that
/// comes with them is the one for later looks.
pub fn select(reader: &Reader, scope: &Scope) -> Result<(Selection, Vec<Pinned>, Scope), Problem> {
    let query = &scope.query;
    let rules = SpareRules::new(reader, scope);
    // One pass over the processes also serves the hints.
    let variants = query.pattern().map(Pattern::variants).unwrap_or_default();
    let near = Vec::from_iter(variants.iter().map(|(_, variant)| variant.clone()));
    let mut search = search::search(&rules, &near)?;

    let mut family = Family::new(&rules, 0);
    let untouchable = choose::choose(&mut family, query, std::mem::take(&mut search.candidates));
    let roots = family.roots();
    let mut warnings = [&scope.warnings[..], &search.warnings].concat();
    warnings.extend(absence::listening_bystanders(&rules, &family.spared));
    let (supervisions, supervised) = supervisions(&rules, &roots, &mut warnings);
    let (mut later, has_sockets) = add_descendants(&mut family);
    later.supervisions = supervisions.into();
    let (found, pins, _) = handling::finish(&family, &[]);

    let draining = ports::draining(
        &rules,
        &search,
        &pins.iter().map(|pinned| pinned.pid).collect(),
    )?;
    let refusals = [
        search.refusal.take(),
        ports::held_by_manager(&rules, &family.spared),
        untouchable,
        draining,
        too_many(query, roots.len()),
        supervised,
        successor::of_another_user(&rules, &roots)?,
    ];
    let mut selection = Selection {
        found,
        spared: family.spared,
        unknowns: [&search.unknowns[..], &family.unknowns].concat(),
        refusal: refusals.into_iter().flatten().next(),
        warnings,
        is_supervised: !later.supervisions.is_empty(),
        listeners: later.listened.to_vec(),
        has_sockets,
    };
    if search.hidepid {
        note_hidepid(&mut selection, query.is_limited_to(reader.own_user()));
    }
    if roots.is_empty() {
        explain_absence(&rules, search, &variants, &mut selection);
    }
    Ok((selection, pins, later))
}

/// Completes the family. Returns the scope with what later looks need to know about it, and whether
/// it holds any socket. The slow reads come first, so that the lists of children are fresh when the
/// signal goes out.
fn add_descendants(family: &mut Family) -> (Scope, bool) {
    let rules = family.rules;
    let purpose = rules.scope.query.purpose;
    let follows_forks = purpose != Purpose::Show && rules.scope.query.children;
    let mut later = rules.scope.clone();
    let mut listened = Vec::new();
    let mut has_sockets = false;
    let mut note_sockets = |members: &[Member]| {
        if purpose == Purpose::Stop {
            let pids = Vec::from_iter(members.iter().map(|member| member.pinned.pid));
            let held = sockets::held_by(rules.reader, &pids);
            has_sockets |= held.iter().flatten().any(|inodes| !inodes.is_empty());
            let listeners = sockets::listeners_among(rules.reader, held);
            listened.extend(listeners.into_iter().flatten().flatten());
        }
    };

    note_sockets(&family.members);
    let older = (follows_forks && !family.members.is_empty()).then(|| OlderImages::read(family));

    let matches = family.members.len();
    family.descend(family.with_ids());
    note_sockets(&family.members[matches..]);
    later.listened = listened.into();
    later.descent = follows_forks.then(|| Arc::new(Mutex::new(Descent::new(family, older))));
    (later, has_sockets)
}

/// Those of the roots that a manager would restart. Each gets a warning, or is a reason to refuse.
fn supervisions(
    rules: &SpareRules,
    roots: &[Pinned],
    warnings: &mut Vec<Note>,
) -> (Vec<Supervision>, Option<Note>) {
    let mut restarted = Vec::new();
    let mut refusal = None;
    if rules.scope.query.purpose == Purpose::Wait {
        return (restarted, refusal);
    }
    for (root, supervision) in roots.iter().zip(Managers::new(rules).of(roots)) {
        if let Some(supervision) = supervision.filter(|found| found.restarts != Restarts::No) {
            match successor::supervised(rules, root, &supervision) {
                Some(note) => refusal = refusal.or(Some(note)),
                None => warnings.push(supervision.warning(root)),
            }
            restarted.push(supervision);
        }
    }
    (restarted, refusal)
}

fn too_many(query: &Query, roots: usize) -> Option<Note> {
    let most = query.most_roots.filter(|&most| roots > most)?;
    let message =
        format!("{roots} separate processes match, and --max is {most}; narrow the selection");
    Some(Note::new("too_many", message))
}

fn explain_absence<'a>(
    rules: &'a SpareRules<'a>,
    search: Search,
    variants: &[(&str, Pattern)],
    selection: &mut Selection,
) {
    selection.unknowns.extend(search.gap);
    absence::explain(rules, selection);
    let hints = hints::hints(rules, variants, &search.near_misses);
    selection.warnings.extend(hints);
}

fn note_hidepid(selection: &mut Selection, wants_only_own: bool) {
    let of_others = Note::new(
        "hidepid",
        "other users' processes are hidden here (hidepid), so the service may run unseen; \
         run as root, or add --user with your own name",
    );
    let of_own = Note::new(
        "hidepid",
        "hidepid also hides those of your own processes that have capabilities (setcap) or have \
         changed their user, so the service may run unseen; run as root to be sure",
    );
    match (selection.found.is_empty(), wants_only_own) {
        (true, false) => {
            let problem = of_others.means(Outcome::Denied);
            selection
                .unknowns
                .push(Unknown::new(Subject::Search, problem));
        }
        (false, false) => selection.warnings.push(of_others),
        (true, true) => selection.warnings.push(of_own),
        (false, true) => {}
    }
}
