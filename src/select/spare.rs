//! Who is left alone although the selectors hold, and why.

use super::{
    Containers, Criteria, Process, Scope,
    lineage::Lineage,
    programs::{self, BYSTANDERS},
};
use crate::{
    model::{Fact, Fault, Inode, Pid},
    os::threads::filter_map,
};
use std::{collections::HashSet, sync::OnceLock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Own,
    Ancestor,
    Init,
    Subshell,
    Peer,
    Bystander,
    Container,
}

impl Reason {
    /// Each reason's name and meaning, for reports and the manual.
    pub const TABLE: [(Reason, &str, &str); 7] = [
        (Reason::Own, "self", "a hook of gracestop, or a reader of its output"),
        (Reason::Ancestor, "ancestor", "it started gracestop"),
        (Reason::Init, "init", "it is PID 1"),
        (Reason::Subshell, "subshell", "a copy of a shell that started gracestop"),
        (Reason::Peer, "peer", "another gracestop, or a shell or launcher above one"),
        (Reason::Bystander, "bystander", "a program that only mentions its arguments"),
        (Reason::Container, "container", "it lives in another PID namespace"),
    ];

    pub fn name(self) -> &'static str {
        Reason::TABLE[self as usize].1
    }

    pub fn meaning(self) -> &'static str {
        Reason::TABLE[self as usize].2
    }
}

/// Answers for the length of one look, and reads only what the questions need.
pub struct SpareRules<'a> {
    pub scope: &'a Scope,
    pub lineage: Lineage,
    ancestors: OnceLock<Vec<Process>>,
    outputs: Vec<Inode>,
}

impl<'a> SpareRules<'a> {
    pub fn new(scope: &'a Scope) -> SpareRules<'a> {
        let system = scope.system;
        let outputs = [1, 2].into_iter().filter_map(|fd| system.pipe(system.own_pid(), fd)).collect();
        SpareRules { scope, lineage: Lineage::new(system), ancestors: OnceLock::new(), outputs }
    }

    /// The reasons that nothing overrides.
    pub fn untouchable(&self, process: &Process) -> Option<Reason> {
        let pid = process.pid();
        if pid == self.scope.system.own_pid()
            || process.stat.group.is_some_and(|group| self.scope.hooks.contains(&group))
        {
            Some(Reason::Own)
        } else if self.scope.ancestors.contains(&pid) {
            Some(Reason::Ancestor)
        } else if process.reads.is_some_and(|pipe| self.carries_our_output(pipe)) {
            Some(Reason::Own)
        } else {
            (pid == Pid::INIT).then_some(Reason::Init)
        }
    }

    /// The reasons for a match that has no target above it and that no exact selector picked.
    pub fn incidental_reason(&self, process: &Process, criteria: &Criteria) -> Option<Reason> {
        if self.original_of(process).is_some() {
            Some(Reason::Subshell)
        } else if self.is_peer(process) {
            Some(Reason::Peer)
        } else if is_bystander(process, criteria) {
            Some(Reason::Bystander)
        } else {
            (process.status.contained && criteria.containers == Containers::Spare)
                .then_some(Reason::Container)
        }
    }

    /// The test of `--exclude`, for this process alone.
    pub fn excludes(&self, process: &Process) -> Fact<bool> {
        if self.scope.exclude.is_empty()
            || matches!(self.untouchable(process), Some(Reason::Own | Reason::Ancestor))
        {
            return Ok(false);
        }
        let line = process.command.as_ref().map_err(Fault::clone)?.joined();
        let named = self.scope.exclude.iter().any(|text| memchr::memmem::find(&line, text).is_some());
        Ok(named && self.original_of(process).is_none() && !self.is_peer(process))
    }

    /// The oldest shell above gracestop that has the same arguments as `process`.
    pub fn original_of(&self, process: &Process) -> Option<&Process> {
        let inspect = |&pid: &Pid| Process::inspect(self.scope.system, pid, true);
        let ancestors = self.ancestors.get_or_init(|| {
            self.scope.ancestors.iter().flat_map(inspect).filter(Process::is_shell).collect()
        });
        ancestors.iter().rfind(|ancestor| ancestor.command.is_ok() && ancestor.command == process.command)
    }

    fn is_peer(&self, process: &Process) -> bool {
        let mut below = Vec::new();
        let visit = |process: &Process, below: &mut Vec<Pid>| {
            if process.is_shell_or_launcher() {
                below.extend(self.lineage.children(process).unwrap_or_default());
            }
            [&b"gracestop"[..], &self.scope.own_name].contains(&process.program())
        };
        let mut found = visit(process, &mut below);
        while !found && let Some(pid) = below.pop() {
            found =
                Process::inspect(self.scope.system, pid, false).is_ok_and(|child| visit(&child, &mut below));
        }
        found
    }

    fn carries_our_output(&self, pipe: Inode) -> bool {
        if self.outputs.is_empty() || self.outputs.contains(&pipe) {
            return !self.outputs.is_empty();
        }
        // The search is costly, so its result outlives this look. It is not made inside the cell,
        // where a stalled look would block all later ones.
        let known = &self.scope.pipeline;
        known
            .get()
            .unwrap_or_else(|| {
                let pipes = self.pipeline();
                known.get_or_init(|| pipes)
            })
            .contains(&pipe)
    }

    /// The pipes that gracestop writes to, those that their readers write to, and so on.
    fn pipeline(&self) -> HashSet<Inode> {
        let system = self.scope.system;
        let readers =
            filter_map(&system.pids().unwrap_or_default(), |&pid| Some((pid, system.pipe(pid, 0)?)));
        let (mut pipes, mut next) = (HashSet::new(), self.outputs.clone());
        while let Some(pipe) = next.pop() {
            if pipes.insert(pipe) {
                let readers = readers.iter().filter(|&&(_, reads)| reads == pipe);
                next.extend(
                    readers.flat_map(|&(pid, _)| [system.pipe(pid, 1), system.pipe(pid, 2)]).flatten(),
                );
            }
        }
        pipes
    }
}

fn is_bystander(process: &Process, criteria: &Criteria) -> bool {
    let names = || [process.program()].into_iter().chain(process.called());
    let asked_for = criteria.pattern.as_ref().is_some_and(|pattern| {
        let word = programs::first_word(pattern.text.strip_prefix(b"^").unwrap_or(&pattern.text));
        names().any(|name| name == word || pattern.style.ignore_case && name.eq_ignore_ascii_case(word))
    });
    criteria.names.is_empty()
        && !asked_for
        && names().any(|name| BYSTANDERS.iter().any(|known| known.as_bytes() == name))
}
