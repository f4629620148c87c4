//! Selectors and facts in; targets, spared processes and unknowns out.

pub mod absence;
pub mod choose;
pub mod final_look;
pub mod hints;
pub mod matching;
pub mod pidfile;
pub mod port_refusals;
pub mod ports;
pub mod resolve;
pub mod scan;
pub mod scripts;
pub mod search;

pub mod successor;
#[cfg(test)]
mod tests;

use super::{
    context::Context,
    managers::{Supervision, refusals},
    net::{listeners::listeners_among, owners::Owners},
    pinned::Pinned,
    track::{
        descent::{Descent, read_others},
        family::{Family, NewTarget},
        handling, orphans,
    },
};
use crate::model::{
    Code, Note, Outcome, Problem, Process, Purpose, Query, Selection, Subject, Unknown,
};
use std::sync::Arc;

/// The result of the first search.
pub struct Selected {
    pub selection: Selection,
    /// There is one pin for each of `Selection::found`.
    pub pins: Vec<Pinned>,
    /// Later looks need the descent and the supervisions.
    pub descent: Option<Descent>,
    pub supervisions: Vec<Supervision>,
}

/// `warnings` are those about the selectors' values.
pub fn select(context: &Context, mut warnings: Vec<Note>) -> Result<Selected, Problem> {
    let query = &context.scope.query;
    // One pass over the processes also serves the hints.
    let variants = query.pattern().map(hints::variants).unwrap_or_default();
    let near = Vec::from_iter(variants.iter().map(|(_, variant)| variant.clone()));
    let mut search = search::search(context, &near)?;

    let mut family = Family::new(context, 0);
    let untouchable = choose::choose(&mut family, query, std::mem::take(&mut search.suspects));
    let roots = family.roots();
    warnings.append(&mut search.warnings);
    warnings.extend(absence::listening_bystanders(context, &family.spared));
    let (supervisions, supervised) = refusals::supervised(context, &roots, &mut warnings);

    warnings.extend(refusals::warning(context));

    let mut selection = Selection::default();
    if supervisions.is_empty() {
        selection.scripts = scripts::above(context, &roots);
    }
    let descent = add_descendants(&mut family, &mut selection);
    let (found, pins, _) = handling::finish(&family, &[]);
    let refusals = [
        search.refusal.take(),
        port_refusals::taken_by_manager(context, &family.spared),
        untouchable,
        port_refusals::draining(context, &search, &pins)?,
        too_many(query, &roots),
        refusals::of_service(context, &search.mains, &roots),
        refusals::orphan(context, &pins),
        supervised,
        successor::of_another_user(context, &roots)?,
    ];

    selection.found = found;
    selection.managed = context.scope.managed.clone();
    selection.spared = family.spared;
    selection.unknowns = [&search.unknowns[..], &family.unknowns].concat();
    selection.refusal = refusals.into_iter().flatten().next();
    selection.warnings = warnings;
    selection.is_supervised = !supervisions.is_empty();
    if search.hidepid {
        let wants_only_own = query.only_user() == Some(context.reader.own_user());
        note_hidepid(&mut selection, wants_only_own);
    }
    if roots.is_empty() {
        selection.unknowns.extend(search.gap);
        absence::explain(context, &mut selection);
        let hints = hints::hints(context, &variants, &search.near_misses);
        selection.warnings.extend(hints);
    }
    Ok(Selected {
        selection,
        pins,
        descent,
        supervisions,
    })
}

/// Selects a release by its descent, and not by the selectors: what merely matches may be the other one.
/// The `known` processes belong to it too.
pub fn select_release(context: &Context, known: &[Arc<Process>]) -> Selected {
    let mut family = Family::new(context, context.situation.next_id);
    if let Err(fault) = orphans::adopt_release(&mut family) {
        family.unknowns.push(Unknown::orphans(&fault));
    }
    for before in known {
        if family.is_new(before.pid) {
            let now = family.try_once(&[before.pid]).pop();
            let root = now
                .filter(|it| it.is_same(before))
                .and_then(|it| family.adopt(it, None));
            family.descend(Vec::from_iter(root));
        }
    }
    let (found, pins, _) = handling::finish(&family, &[]);
    let descent = Some(Descent::new(&family, None));
    let selection = Selection {
        found,
        listeners: listeners_among(context.reader, &Owners::read(context.reader, &pins))
            .unwrap_or_default(),
        unknowns: family.unknowns,
        has_sockets: true,
        ..Selection::default()
    };
    Selected {
        selection,
        pins,
        descent,
        supervisions: Vec::new(),
    }
}

/// Completes the family, and notes its sockets. The slow reads come first, so that the lists of
/// children are fresh when the signal goes out.
fn add_descendants(family: &mut Family, selection: &mut Selection) -> Option<Descent> {
    let Context { reader, scope, .. } = *family.context;
    // Reading descriptors takes a third of a large stop.
    let may_hold_sockets =
        scope.query.purpose == Purpose::Stop && reader.at_once(|system| system.has_sockets());
    let mut note_sockets = |members: &[NewTarget]| {
        if may_hold_sockets {
            let pids = Vec::from_iter(members.iter().map(|member| member.pinned.pid));
            let owners = Owners::read(reader, &pids);
            selection.has_sockets |= !owners.is_empty();
            let listeners = listeners_among(reader, &owners);
            selection.listeners.extend(listeners.unwrap_or_default());
        }
    };
    let follows_forks = scope.query.purpose != Purpose::Show && scope.query.children;

    note_sockets(&family.members);
    let others = (follows_forks && !family.members.is_empty()).then(|| read_others(family));
    let mut parents = family.with_ids();
    if let Some(all) = others.iter().flatten().find_map(|it| it.parents.as_ref()) {
        // The rest have no child that is not a match itself.
        parents.retain(|(_, member)| all.contains(&member.pid));
    }
    let matches = family.members.len();
    family.descend(parents);
    note_sockets(&family.members[matches..]);
    follows_forks.then(|| Descent::new(family, others))
}

fn too_many(query: &Query, roots: &[Pinned]) -> Option<Note> {
    let most = query.most_roots.filter(|&most| roots.len() > most)?;
    let pids = Vec::from_iter(roots.iter().take(10).map(|root| root.pid.to_string()));
    let message = format!(
        "{} separate processes match, and --max is {most}; see them with gracestop list --pid {}, and then narrow the selection, or add --max {0}",
        roots.len(),
        pids.join(",")
    );
    Some(Note::new(Code::TooMany, message))
}

fn note_hidepid(selection: &mut Selection, wants_only_own: bool) {
    let of_others = Note::new(
        Code::Hidepid,
        "other users' processes are hidden here (hidepid), so the service may run unseen; \
         run as root, or add --user with your own name",
    );
    let of_own = Note::new(
        Code::Hidepid,
        "hidepid also hides those of your own processes that have capabilities (setcap) or have \
         changed their user, so the service may run unseen; run as root to be sure",
    );
    if wants_only_own {
        if selection.found.is_empty() {
            selection.warnings.push(of_own);
        }
    } else if selection.found.is_empty() {
        let unknown = Unknown::new(Subject::Search, of_others.means(Outcome::Denied));
        selection.unknowns.push(unknown);
    } else {
        selection.warnings.push(of_others);
    }
}
