//! What could not be read, and when that stops mattering.

use super::targets::Targets;
use crate::model::{FinalLook, Look, Pid, Process, Subject, Unknown};
use std::{cell::LazyCell, collections::HashSet};

#[derive(Default)]
pub struct Unknowns(Vec<Unknown>);

impl Unknowns {
    pub fn iter(&self) -> impl Iterator<Item = &Unknown> {
        self.0.iter()
    }

    /// The processes that may be targets, but of which too little can be seen.
    pub fn partly_seen(&self) -> impl Iterator<Item = &Process> {
        self.iter().filter_map(|it| it.partly_seen.as_deref())
    }

    /// An unknown that is about a target is left out, since that has been read after all.
    pub fn add(&mut self, new: Vec<Unknown>, targets: &Targets) {
        let live = LazyCell::new(|| HashSet::<Pid>::from_iter(targets.live_pids()));
        for unknown in new {
            let is_target = match unknown.subject {
                Subject::Process(pid) | Subject::HiddenProcess(pid) => live.contains(&pid),
                _ => false,
            };
            let is_same =
                |old: &Unknown| old.subject == unknown.subject && old.problem == unknown.problem;
            if !is_target && !self.iter().any(is_same) {
                self.0.push(unknown);
            }
        }
    }

    pub fn clear_up_by_look(&mut self, look: &Look) {
        self.0.retain(|unknown| match unknown.subject {
            Subject::Process(pid) | Subject::HiddenProcess(pid) => !look.decided.contains(&pid),
            Subject::Children(id) => !look.listed.contains(&id),
            // Every look from then on searches for them, and says so again if it fails.
            Subject::Orphans => false,
            Subject::Port | Subject::Search => true,
        });
    }

    pub fn clear_up_by_final_look(&mut self, look: &FinalLook) {
        self.0.retain(|unknown| match unknown.subject {
            // A hidden process may follow the others, as a target that may not be signalled does.
            Subject::HiddenProcess(pid) => !look.gone.contains(&pid),
            // The final look has searched for its holder, and says so again if that is still
            // hidden.
            Subject::Port => false,
            // These unknowns stand even when the process is gone, since its children need not be.
            Subject::Process(_) | Subject::Children(_) => true,
            Subject::Orphans | Subject::Search => true,
        });
    }

    /// The final look checks on these processes.
    pub fn hidden_processes(&self) -> Vec<Pid> {
        let pid = |unknown: &Unknown| match unknown.subject {
            Subject::HiddenProcess(pid) => Some(pid),
            _ => None,
        };
        self.0.iter().filter_map(pid).collect()
    }

    pub fn has_hidden_port(&self) -> bool {
        self.0.iter().any(|it| it.subject == Subject::Port)
    }
}

/// Whether another look could clear up any of these.
pub fn deserve_another_look(unknowns: &[Unknown]) -> bool {
    unknowns.iter().any(|unknown| match unknown.subject {
        Subject::Process(_) | Subject::Children(_) | Subject::Orphans => true,
        Subject::HiddenProcess(_) | Subject::Port | Subject::Search => false,
    })
}
