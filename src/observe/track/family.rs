//! The new targets of one search or look, and following them downwards.

use crate::{
    model::{Pid, SpareReason, Spared, TargetId, Unknown},
    observe::{
        context::Context,
        pinned::{Inspected, Pinned, inspect},
        spare::SpareRules,
    },
};
use std::{collections::HashSet, sync::Arc};

pub struct NewTarget {
    pub pinned: Pinned,
    /// The nearest target above it.
    pub above: Option<TargetId>,
    pub matched: bool,
}

pub struct Family<'a> {
    pub context: &'a Context<'a>,
    rules: SpareRules<'a>,
    /// The id of the first of `members`.
    first: TargetId,
    pub members: Vec<NewTarget>,
    pub spared: Vec<Spared>,
    pub unknowns: Vec<Unknown>,
    /// The targets whose children were listed.
    pub listed: HashSet<TargetId>,
    /// The processes that are targets, or are known not to be.
    pub decided: HashSet<Pid>,
    /// The descendants that are excluded or spared, or of which that could not be told.
    pub left_out: Vec<Pinned>,
    /// The processes that were gone, or could not be read. They are not tried twice.
    pub tried: HashSet<Pid>,
}

/// A PID from a list of children.
struct Listed {
    pid: Pid,
    parent: Pid,
    above: TargetId,
}

impl<'a> Family<'a> {
    pub fn new(context: &'a Context<'a>, first: TargetId) -> Family<'a> {
        Family {
            context,
            rules: SpareRules::new(context),
            first,
            members: Vec::new(),
            spared: Vec::new(),
            unknowns: Vec::new(),
            listed: HashSet::new(),
            decided: HashSet::new(),
            left_out: Vec::new(),
            tried: HashSet::new(),
        }
    }

    pub fn add(&mut self, pinned: Pinned, above: Option<TargetId>, matched: bool) -> TargetId {
        self.decided.insert(pinned.pid);
        self.members.push(NewTarget {
            pinned,
            above,
            matched,
        });
        self.first + self.members.len() - 1
    }

    pub fn spare(&mut self, pinned: &Pinned, reason: SpareReason) {
        self.decided.insert(pinned.pid);
        if pinned.pid != self.context.reader.own_pid() {
            self.spared.push(Spared {
                process: Arc::clone(&pinned.process),
                reason,
            });
        }
    }

    pub fn is_new(&self, pid: Pid) -> bool {
        !self.decided.contains(&pid) && !self.tried.contains(&pid)
    }

    /// The members that have no target above them.
    pub fn roots(&self) -> Vec<Pinned> {
        let roots = self.members.iter().filter(|member| member.above.is_none());
        roots.map(|member| member.pinned.clone()).collect()
    }

    pub fn with_ids(&self) -> Vec<(TargetId, Pinned)> {
        (self.first..)
            .zip(self.members.iter().map(|member| member.pinned.clone()))
            .collect()
    }

    /// Adds all descendants of `parents`, a generation at a time.
    pub fn descend(&mut self, mut parents: Vec<(TargetId, Pinned)>) {
        while self.context.follows_children() && !parents.is_empty() {
            let (ids, pins): (Vec<TargetId>, Vec<Pinned>) = parents.into_iter().unzip();
            let mut listed = Vec::new();
            let lists = self.context.lineage.children(&pins);
            for ((id, parent), children) in ids.into_iter().zip(&pins).zip(lists) {
                match children {
                    Ok(children) => {
                        self.listed.insert(id);
                        let (parent, above) = (parent.pid, id);
                        listed.extend(children.iter().map(|&pid| Listed { pid, parent, above }));
                    }
                    Err(fault) => self.unknowns.push(Unknown::children(id, parent, &fault)),
                }
            }
            parents = self.adopt_listed(listed);
        }
    }

    fn adopt_listed(&mut self, mut listed: Vec<Listed>) -> Vec<(TargetId, Pinned)> {
        let reader = self.context.reader;
        let listed_at = reader.clock();
        listed.retain(|child| self.is_new(child.pid) && self.tried.insert(child.pid));
        let pids: Vec<Pid> = listed.iter().map(|child| child.pid).collect();
        let mut adopted = Vec::new();
        for (child, pinned) in listed.iter().zip(self.inspect(&pids)) {
            let Ok(Some(pinned)) = pinned else { continue };
            // The child's parent may have exited since, but a process younger than the list was not on it.
            let was_listed = pinned.stat.parent == Some(child.parent)
                || pinned.stat.start + reader.tick() <= listed_at;
            if was_listed {
                adopted.extend(self.adopt(pinned, Some(child.above)));
            } else {
                self.tried.remove(&child.pid);
            }
        }
        adopted
    }

    /// Pins and reads the processes. One that fails to be read is noted as unknown.
    pub fn inspect(&mut self, pids: &[Pid]) -> Vec<Inspected> {
        let with_command = self.context.scope.query.needs_commands();
        let inspected = inspect(self.context.reader, pids, with_command);
        for (&pid, result) in pids.iter().zip(&inspected) {
            if let Err(fault) = result {
                self.unknowns.push(Unknown::process(pid, fault));
            }
        }
        inspected
    }

    /// Pins those of the processes that live. None of them counts as new afterwards.
    pub fn try_once(&mut self, pids: &[Pid]) -> Vec<Pinned> {
        self.tried.extend(pids);
        self.inspect(pids).into_iter().flatten().flatten().collect()
    }

    /// Makes a descendant a target, unless it is excluded or spared.
    pub fn adopt(&mut self, pinned: Pinned, above: Option<TargetId>) -> Option<(TargetId, Pinned)> {
        let rules = &self.rules;
        let is_excluded = rules.excludes(&pinned);
        let left_out = is_excluded.map(|it| it || rules.predates_command(&pinned));
        match (left_out, rules.reason_below_a_target(&pinned)) {
            (Ok(true), _) => drop(self.decided.insert(pinned.pid)),
            (Err(fault), _) | (_, Err(fault)) => {
                self.unknowns.push(Unknown::process(pinned.pid, &fault))
            }
            (_, Ok(Some(reason))) => self.spare(&pinned, reason),
            (_, Ok(None)) => return Some((self.add(pinned.clone(), above, false), pinned)),
        }
        self.left_out.push(pinned);
        None
    }
}
