//! Selectors and process facts in, targets out. Nothing here signals or prints, and every fact
//! comes through `System`, so tests can run it on an invented machine.

mod absence;
mod choose;
mod criteria;
mod family;
mod lineage;
mod look;
mod pattern;
pub mod pidfile;
mod process;
pub mod programs;
mod search;
mod spare;
#[cfg(test)]
mod tests;

pub use criteria::{Containers, Criteria};
pub use family::Family;
pub use lineage::{descendants, has_descendants};
pub use look::look;
pub use pattern::{Pattern, Style};
pub use process::Process;
pub use spare::Reason;

use crate::{
    model::{Fault, Id, Inode, Note, Outcome, Pid, Problem, SignalHandling, file_name},
    os::{Sys, users},
};
use spare::SpareRules;
use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

/// What holds for every look that one command takes.
#[derive(Clone)]
pub struct Scope {
    pub system: Sys,
    /// Whether descendants are targets.
    pub children: bool,
    pub exclude: Vec<Vec<u8>>,
    /// Whether command lines are read.
    pub commands: bool,
    /// The process groups of the hooks that have run.
    pub hooks: Vec<Pid>,
    /// Set when gracestop's own descendants are the targets: those that were there before it began.
    preexisting_children: Option<Arc<[Process]>>,
    /// Nearest first.
    ancestors: Vec<Pid>,
    own_name: Vec<u8>,
    pipeline: Arc<OnceLock<HashSet<Inode>>>,
}

impl Scope {
    pub fn new(system: Sys) -> Result<Scope, Problem> {
        let own = system.own_pid();
        let mut ancestors = Vec::new();
        loop {
            match system.stat(ancestors.last().copied().unwrap_or(own)).map(|stat| stat.parent) {
                Ok(Some(parent)) if !ancestors.contains(&parent) => ancestors.push(parent),
                Err(fault @ Fault::Failed(_)) => {
                    return Err(Problem::unknown("tell what started gracestop", &fault));
                }
                _ => break,
            }
        }
        let own_name = file_name(system.exe(own).unwrap_or_default().as_os_str().as_encoded_bytes()).to_vec();
        Ok(Scope { preexisting_children: None, ancestors, own_name, ..Scope::below_us(system, Vec::new()) })
    }

    /// For when the targets are gracestop's own descendants, but for `preexisting_children`.
    pub fn below_us(system: Sys, preexisting_children: Vec<Process>) -> Scope {
        let (exclude, hooks, ancestors, own_name, pipeline) = Default::default();
        let preexisting_children = Some(preexisting_children.into());
        Scope {
            system,
            children: true,
            exclude,
            commands: false,
            hooks,
            preexisting_children,
            ancestors,
            own_name,
            pipeline,
        }
    }
}

pub struct Target {
    pub process: Arc<Process>,
    /// The nearest target above it, as first seen.
    pub above: Option<Id>,
    /// False for one that is only a descendant.
    pub matched: bool,
    /// It may not be signalled.
    pub denied: bool,
    pub handling: SignalHandling,
}

#[derive(Default)]
pub struct Selection {
    pub family: Family,
    /// They match as far as can be seen, which is not far enough to signal them.
    pub unseen: Vec<Arc<Process>>,
    pub refusal: Option<Note>,
    pub warnings: Vec<Note>,
}

/// The first look: the targets, or why there are none.
pub fn select(scope: &Scope, criteria: &Criteria) -> Result<Selection, Problem> {
    let rules = SpareRules::new(scope);
    // One pass over the processes also serves the hints.
    let variants = criteria.pattern.as_ref().map(Pattern::variants).unwrap_or_default();
    let patterns: Vec<&Pattern> =
        criteria.pattern.iter().chain(variants.iter().map(|(_, variant)| variant)).collect();
    let candidates = search::search(scope, criteria, &patterns)?;
    let mut selection = choose::choose(&rules, criteria, &candidates);
    let family = &mut selection.family;
    family.descend(&rules, family.with_ids());
    family.study(&rules, &[]);

    let roots = family.targets.iter().filter(|target| target.above.is_none()).count();
    if let Some(most) = criteria.most_roots.filter(|&most| roots > most) {
        let message = format!("{roots} separate processes match, and --max is {most}; narrow the selection");
        selection.refusal.get_or_insert(Note::new("too_many", message));
    }
    if roots == 0 {
        absence::explain(&rules, &mut selection);
        selection.warnings.extend(absence::hints(&rules, criteria, &variants, &candidates));
    }
    if !criteria.is_exact() && criteria.users != [users::own()] && scope.system.hides_processes() {
        let message = "other users' processes are hidden here (hidepid), so the service may run unseen; \
                       run as root, or add --user with your own name";
        match roots {
            0 => selection.family.unknowns.push(Note::new("hidepid", message).means(Outcome::Denied)),
            _ => selection.warnings.push(Note::new("hidepid", message)),
        }
    }
    Ok(selection)
}

/// A later look, for the matches alone.
pub fn matches(scope: &Scope, criteria: &Criteria) -> Result<Selection, Problem> {
    let candidates = search::search(scope, criteria, &Vec::from_iter(&criteria.pattern))?;
    Ok(choose::choose(&SpareRules::new(scope), criteria, &candidates))
}

/// A process that is gone leaves no doubt. Any other that cannot be read does.
fn unreadable(pid: Pid, fault: &Fault) -> Option<Problem> {
    (*fault != Fault::Gone).then(|| Problem::unknown(format_args!("read process {pid}"), fault).about(pid))
}
