//! Following targets downwards: their descendants, and how each of them behaves.

use super::{
    Process, Reason, Target,
    lineage::Lineage,
    programs::{SU, is_among},
    spare::SpareRules,
    unreadable,
};
use crate::{
    model::{Fact, Fault, Id, Pid, Problem, ProcessKind, SignalHandling},
    os::threads::filter_map,
};
use std::{collections::HashSet, sync::Arc};

/// A growing list of targets.
#[derive(Default)]
pub struct Family {
    /// The `Id` of the first of `targets`.
    pub first: Id,
    pub targets: Vec<Target>,
    pub spared: Vec<(Arc<Process>, Reason)>,
    /// What could not be read, and so may be a target.
    pub unknowns: Vec<Problem>,
    /// Every PID that has been decided on.
    pub seen: HashSet<Pid>,
}

impl Family {
    pub fn add(&mut self, process: Arc<Process>, above: Option<Id>, matched: bool) -> Id {
        self.targets.push(Target {
            process,
            above,
            matched,
            denied: false,
            handling: SignalHandling::default(),
        });
        self.first + self.targets.len() - 1
    }

    pub fn with_ids(&self) -> Vec<(Id, Arc<Process>)> {
        (self.first..).zip(self.targets.iter().map(|target| Arc::clone(&target.process))).collect()
    }

    /// Adds all descendants of `parents`, a generation at a time.
    pub fn descend(&mut self, rules: &SpareRules, mut parents: Vec<(Id, Arc<Process>)>) {
        while rules.scope.children && !parents.is_empty() {
            let mut children = Vec::new();
            for (id, pid, listed) in
                filter_map(&parents, |(id, parent)| Some((*id, parent.pid(), rules.lineage.children(parent))))
            {
                match listed {
                    Ok(listed) => children.extend(listed.into_iter().map(|child| (Some(id), pid, child))),
                    // The children of a process that may not be seen may not be signalled either.
                    Err(Fault::Hidden) => {}
                    Err(fault) => self.unknowns.extend(unreadable(pid, &fault)),
                }
            }
            parents = self.adopt(rules, children);
        }
    }

    /// Takes in those of these `(above, parent, child)` that are new and not spared.
    fn adopt(
        &mut self,
        rules: &SpareRules,
        mut children: Vec<(Option<Id>, Pid, Pid)>,
    ) -> Vec<(Id, Arc<Process>)> {
        let scope = rules.scope;
        children.retain(|&(.., child)| self.seen.insert(child));
        let listed_at = scope.system.clock();
        let inspected = filter_map(&children, |&(above, parent, pid)| {
            let child = Process::inspect(scope.system, pid, scope.commands).and_then(|child| {
                // Its parent may have exited since, but a process younger than the list was not on it.
                let listed =
                    child.stat.parent == Some(parent) || child.stat.start + scope.system.tick() <= listed_at;
                if listed && !rules.excludes(&child)? { Ok(Arc::new(child)) } else { Err(Fault::Gone) }
            });
            Some((above, pid, child))
        });
        let mut adopted = Vec::new();
        for (above, pid, child) in inspected {
            match child.map(|child| (rules.untouchable(&child), child)) {
                Ok((Some(reason), child)) => self.spared.push((child, reason)),
                Ok((None, child)) => adopted.push((self.add(Arc::clone(&child), above, false), child)),
                Err(fault) => self.unknowns.extend(unreadable(pid, &fault)),
            }
        }
        adopted
    }

    /// Adds gracestop's own children, and their descendants. One of them may fork and exit before it
    /// is pinned, so this goes on until it has caught one or the list has nothing new.
    pub fn adopt_orphans(&mut self, rules: &SpareRules, preexisting_children: &[Process]) -> Fact<()> {
        let system = rules.scope.system;
        self.seen.extend(
            preexisting_children.iter().filter(|stranger| !stranger.pin.replaced()).map(Process::pid),
        );
        loop {
            let own = Process::inspect(system, system.own_pid(), false)?;
            let mut children = Lineage::new(system).children(&own)?;
            children.retain(|child| !self.seen.contains(child));
            let adopted = self.adopt(rules, children.iter().map(|&child| (None, own.pid(), child)).collect());
            if children.is_empty() || !adopted.is_empty() {
                self.descend(rules, adopted);
                return Ok(());
            }
        }
    }

    /// Fills in what the ladder needs to know about the new targets, and returns the same about `others`.
    pub fn study(&mut self, rules: &SpareRules, others: &[(Id, Arc<Process>)]) -> Vec<(Id, SignalHandling)> {
        let system = rules.scope.system;
        let mut all =
            self.targets.iter().map(|target| &target.process).chain(others.iter().map(|(_, other)| other));
        let piped = all.any(|process| process.reads.is_some());
        let handling = |process: &Process| {
            let is_su = is_among(SU, process.program())
                && rules
                    .lineage
                    .children(process)
                    .is_ok_and(|all| all.iter().any(|&child| system.lives(child)));
            SignalHandling {
                kind: match (is_su, process.is_shell()) {
                    (true, _) => ProcessKind::Su,
                    (_, true) => ProcessKind::Shell,
                    _ => ProcessKind::Service,
                },
                masks: process.status.masks,
                reads: process.reads,
                writes: [1, 2].map(|fd| piped.then(|| system.pipe(process.pid(), fd))?),
            }
        };
        let studied = filter_map(&self.targets, |target| {
            Some((handling(&target.process), system.may_signal(target.process.pid())))
        });
        for (target, (handling, may_signal)) in self.targets.iter_mut().zip(studied) {
            (target.handling, target.denied) = (handling, !may_signal);
        }
        filter_map(others, |(id, process)| Some((*id, handling(process))))
    }
}
