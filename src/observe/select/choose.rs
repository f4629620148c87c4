//! Choosing the targets: who matches, who is spared, and who is above whom.

use super::matching::Suspect;
use crate::{
    model::{Code, Fact, Fault, Note, Pid, Query, Selector, SpareReason, TargetId, Unknown},
    observe::{
        context::Context,
        pinned::{Pinned, inspect},
        spare::SpareRules,
        track::family::Family,
    },
    programs::managers::Manager,
};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// What a process passes down to its children.
#[derive(Clone)]
struct Place {
    /// The nearest target at or above it.
    target: Option<TargetId>,
    is_target: bool,
    /// Whether `--exclude` drops it or a process above it.
    excluded: Fact<bool>,
}

enum Decision {
    Target,
    Spared(SpareReason),
    Neither,
}

/// Adds the matches, and the processes between them, to the family. Other descendants come later.
/// Returns the reason to refuse, if there is one.
pub fn choose(family: &mut Family, query: &Query, mut entries: Vec<Suspect>) -> Option<Note> {
    let context = family.context;
    let rules = &SpareRules::new(context);
    let mut refusal = None;
    let unread = add_ancestors(context, query, &mut entries);
    let entries = parents_first(entries);
    if !query.is_exact() {
        rules.look_for_peers(&topmost_matches(&entries));
    }

    let top = Place {
        target: None,
        is_target: false,
        excluded: Ok(false),
    };
    // A process that cannot be read may be one that `--exclude` is there to protect.
    let mut places: HashMap<Pid, Place> = HashMap::new();
    if !query.exclude.is_empty() {
        for (pid, fault) in unread {
            let excluded = Err(fault);
            places.insert(pid, Place { excluded, ..top });
        }
    }
    for Suspect { pinned, matches } in entries {
        let pid = pinned.pid;
        let parent = pinned.stat.parent.and_then(|parent| places.get(&parent));
        let parent = parent.unwrap_or(&top);
        let inherits = parent.is_target && context.follows_children();
        let mut place = Place {
            is_target: false,
            ..parent.clone()
        };
        if place.excluded == Ok(false) {
            place.excluded = rules.excludes(&pinned);
        }
        match decide(rules, query, &pinned, &matches, inherits, &place) {
            Ok(Decision::Target) => {
                place.target = Some(family.add(pinned, place.target, matches == Ok(true)));
                place.is_target = true;
            }
            Ok(Decision::Spared(reason)) => {
                // `port_refusals` has the refusal for a manager.
                if query.is_exact() && matches != Ok(false) && reason != SpareReason::Manager {
                    refusal.get_or_insert_with(|| never_signalled(context, &pinned, reason));
                }
                family.spare(&pinned, reason);
            }
            Ok(Decision::Neither) => {}
            // The process is read again with its parent's other children.
            Err(_) if inherits => {}
            Err(fault) => family.unknowns.push(undecided(&pinned, &fault)),
        }
        places.insert(pid, place);
    }
    refusal
}

/// `inherits` says that its parent is a target, and that descendants count.
fn decide(
    rules: &SpareRules,
    query: &Query,
    pinned: &Pinned,
    matches: &Fact<bool>,
    inherits: bool,
    place: &Place,
) -> Fact<Decision> {
    if !inherits && *matches == Ok(false) || place.excluded.clone()? {
        return Ok(Decision::Neither);
    }
    if place.target.is_none() {
        let by_parent = query.has(|selector| matches!(selector, Selector::Parents(_)));
        if by_parent && rules.is_own_command(pinned)? {
            return Ok(Decision::Neither);
        }
        if query.may_catch_a_manager()
            && Manager::of(pinned)?.is_some_and(|it| it.listens_for_others)
        {
            return Ok(Decision::Spared(SpareReason::Manager));
        }
    }
    let mut reason = rules.untouchable(pinned)?;
    if reason.is_none() && place.target.is_none() && !query.is_exact() {
        reason = rules.incidental_reason(pinned, query)?;
    }
    match (reason, matches) {
        (Some(reason), _) => Ok(Decision::Spared(reason)),
        (None, Err(fault)) if !inherits => Err(fault.clone()),
        (None, _) => Ok(Decision::Target),
    }
}

fn undecided(pinned: &Pinned, fault: &Fault) -> Unknown {
    let what = format!("tell whether {pinned} matches");
    Unknown {
        partly_seen: (*fault == Fault::Hidden).then(|| Arc::clone(&pinned.process)),
        ..Unknown::about(pinned.pid, what, fault)
    }
}

fn never_signalled(context: &Context, pinned: &Pinned, reason: SpareReason) -> Note {
    let why = if pinned.pid == context.reader.own_pid() {
        "it is gracestop itself"
    } else {
        reason.meaning()
    };
    let mut message = format!("{pinned} is never signalled: {why}");
    if reason == SpareReason::Ancestor && pinned.pid != Pid::INIT {
        message += "; to detach gracestop from it, put setsid -f before the command";
    }
    Note::new(Code::Spared(reason), message).about(pinned.pid)
}

/// Adds all that is above the entries, a generation at a time. Returns those that failed to be
/// read.
fn add_ancestors(
    context: &Context,
    query: &Query,
    entries: &mut Vec<Suspect>,
) -> Vec<(Pid, Fault)> {
    let mut unread = Vec::new();
    // Above a single match there is no other, and so nothing of interest but to `--exclude`.
    if entries.len() <= 1 && query.exclude.is_empty() {
        return unread;
    }
    let mut seen: HashSet<Pid> = entries.iter().map(|entry| entry.pinned.pid).collect();
    let mut generation = 0;
    while generation < entries.len() {
        let youngest = entries[generation..].iter();
        let mut parents = Vec::from_iter(youngest.filter_map(|it| it.pinned.stat.parent));
        parents.retain(|&parent| seen.insert(parent));
        generation = entries.len();
        let inspected = inspect(context.reader, &parents, !query.exclude.is_empty());
        for (&pid, inspected) in parents.iter().zip(inspected) {
            match inspected {
                Ok(Some(pinned)) => entries.push(Suspect {
                    pinned,
                    matches: Ok(false),
                }),
                Err(fault) if fault.is_failure() => unread.push((pid, fault)),
                _ => {}
            }
        }
    }
    unread
}

/// Keeps the order, but moves each entry's ancestors in front of it.
fn parents_first(entries: Vec<Suspect>) -> Vec<Suspect> {
    let pids: Vec<Pid> = entries.iter().map(|entry| entry.pinned.pid).collect();
    let mut waiting: HashMap<Pid, Suspect> = pids.iter().copied().zip(entries).collect();
    let mut ordered = Vec::new();
    for pid in pids {
        let chain_start = ordered.len();
        let mut next = Some(pid);
        while let Some(entry) = next.and_then(|pid| waiting.remove(&pid)) {
            next = entry.pinned.stat.parent;
            ordered.push(entry);
        }
        ordered[chain_start..].reverse();
    }
    ordered
}

/// The matches whose parent is no match.
fn topmost_matches(entries: &[Suspect]) -> Vec<Pinned> {
    let matches = entries.iter().filter(|entry| entry.matches != Ok(false));
    let mut matches = Vec::from_iter(matches.map(|entry| entry.pinned.clone()));
    let pids = HashSet::<_>::from_iter(matches.iter().map(|pinned| Some(pinned.pid)));
    matches.retain(|pinned| !pids.contains(&pinned.stat.parent));
    matches
}
