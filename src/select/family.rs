//! Following targets downwards: their descendants, and how each of them behaves.

use super::{
    Process, Reason, Scope, Target,
    programs::{SU, is_among},
    spare::Judge,
    unreadable,
};
use crate::{
    model::{Conduct, Fact, Fault, Id, Manner, Pid, Problem},
    os::{Sys, threads::filter_map},
};
use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

/// Finds children from the kernel's lists or, where it keeps none, from one scan of all processes.
pub struct Lineage {
    system: Sys,
    scanned: OnceLock<Fact<HashMap<Pid, Vec<Pid>>>>,
}

impl Lineage {
    pub fn new(system: Sys) -> Lineage {
        Lineage { system, scanned: OnceLock::new() }
    }

    pub fn children(&self, parent: &Process) -> Fact<Vec<Pid>> {
        let children = match self.system.children(parent.pid(), parent.stat.threads) {
            Err(Fault::Unsupported(_)) => {
                let scanned = self.scanned.get_or_init(|| self.scan()).as_ref().map_err(Fault::clone)?;
                scanned.get(&parent.pid()).cloned().unwrap_or_default()
            }
            children => children?,
        };
        if !children.is_empty() && parent.pin.replaced() { Err(Fault::Gone) } else { Ok(children) }
    }

    fn scan(&self) -> Fact<HashMap<Pid, Vec<Pid>>> {
        let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
        for (pid, stat) in filter_map(&self.system.pids()?, |&pid| {
            Some((pid, self.system.stat(pid).map(|stat| stat.parent)))
        }) {
            match stat {
                Ok(Some(parent)) => children.entry(parent).or_default().push(pid),
                Err(fault @ Fault::Failed(_)) => return Err(fault),
                _ => {}
            }
        }
        Ok(children)
    }
}

/// A growing list of targets.
#[derive(Default)]
pub struct Family {
    /// The `Id` of the first of `targets`.
    pub first: Id,
    pub targets: Vec<Target>,
    pub spared: Vec<(Arc<Process>, Reason)>,
    /// What could not be read, and so may be a target.
    pub gaps: Vec<Problem>,
    /// Every PID that has been decided on.
    pub seen: HashSet<Pid>,
}

impl Family {
    pub fn add(&mut self, process: Arc<Process>, above: Option<Id>, matched: bool) -> Id {
        self.targets.push(Target { process, above, matched, denied: false, conduct: Conduct::default() });
        self.first + self.targets.len() - 1
    }

    pub fn with_ids(&self) -> Vec<(Id, Arc<Process>)> {
        (self.first..).zip(self.targets.iter().map(|target| Arc::clone(&target.process))).collect()
    }

    /// Adds all descendants of `parents`, a generation at a time.
    pub fn descend(&mut self, judge: &Judge, mut parents: Vec<(Id, Arc<Process>)>) {
        while judge.scope.children && !parents.is_empty() {
            let mut children = Vec::new();
            for (id, pid, listed) in
                filter_map(&parents, |(id, parent)| Some((*id, parent.pid(), judge.lineage.children(parent))))
            {
                match listed {
                    Ok(listed) => children.extend(listed.into_iter().map(|child| (Some(id), pid, child))),
                    // The children of a process that may not be seen may not be signalled either.
                    Err(Fault::Hidden) => {}
                    Err(fault) => self.gaps.extend(unreadable(pid, &fault)),
                }
            }
            parents = self.adopt(judge, children);
        }
    }

    /// Takes in those of these `(above, parent, child)` that are new and not spared.
    fn adopt(&mut self, judge: &Judge, mut children: Vec<(Option<Id>, Pid, Pid)>) -> Vec<(Id, Arc<Process>)> {
        let scope = judge.scope;
        children.retain(|&(.., child)| self.seen.insert(child));
        let listed_at = scope.system.clock();
        let inspected = filter_map(&children, |&(above, parent, pid)| {
            let child = Process::inspect(scope.system, pid, scope.commands).and_then(|child| {
                // Its parent may have exited since, but a process younger than the list was not on it.
                let listed =
                    child.stat.parent == Some(parent) || child.stat.start + scope.system.tick() <= listed_at;
                if listed && !judge.excludes(&child)? { Ok(Arc::new(child)) } else { Err(Fault::Gone) }
            });
            Some((above, pid, child))
        });
        let mut adopted = Vec::new();
        for (above, pid, child) in inspected {
            match child.map(|child| (judge.untouchable(&child), child)) {
                Ok((Some(reason), child)) => self.spared.push((child, reason)),
                Ok((None, child)) => adopted.push((self.add(Arc::clone(&child), above, false), child)),
                Err(fault) => self.gaps.extend(unreadable(pid, &fault)),
            }
        }
        adopted
    }

    /// Adds gracestop's own children, and their descendants. One of them may fork and exit before it
    /// is pinned, so this goes on until it has caught one or the list has nothing new.
    fn adopt_orphans(&mut self, judge: &Judge, strangers: &[Process]) -> Fact<()> {
        let system = judge.scope.system;
        self.seen.extend(strangers.iter().filter(|stranger| !stranger.pin.replaced()).map(Process::pid));
        loop {
            let own = Process::inspect(system, system.own_pid(), false)?;
            let mut children = Lineage::new(system).children(&own)?;
            children.retain(|child| !self.seen.contains(child));
            let adopted = self.adopt(judge, children.iter().map(|&child| (None, own.pid(), child)).collect());
            if children.is_empty() || !adopted.is_empty() {
                self.descend(judge, adopted);
                return Ok(());
            }
        }
    }

    /// Fills in what the ladder needs to know about the new targets, and returns the same about `others`.
    pub fn study(&mut self, judge: &Judge, others: &[(Id, Arc<Process>)]) -> Vec<(Id, Conduct)> {
        let system = judge.scope.system;
        let mut all =
            self.targets.iter().map(|target| &target.process).chain(others.iter().map(|(_, other)| other));
        let piped = all.any(|process| process.reads.is_some());
        let conduct = |process: &Process| {
            let lives = |&child: &Pid| {
                !matches!(system.stat(child).map(|stat| stat.gone()), Ok(true) | Err(Fault::Gone))
            };
            let is_su = is_among(SU, process.program())
                && judge.lineage.children(process).is_ok_and(|all| all.iter().any(lives));
            Conduct {
                manner: match (is_su, process.is_shell()) {
                    (true, _) => Manner::Su,
                    (_, true) => Manner::Shell,
                    _ => Manner::Service,
                },
                masks: process.status.masks,
                reads: process.reads,
                writes: [1, 2].map(|fd| piped.then(|| system.pipe(process.pid(), fd))?),
            }
        };
        let studied = filter_map(&self.targets, |target| {
            Some((conduct(&target.process), system.may_signal(target.process.pid())))
        });
        for (target, (conduct, may_signal)) in self.targets.iter_mut().zip(studied) {
            (target.conduct, target.denied) = (conduct, !may_signal);
        }
        filter_map(others, |(id, process)| Some((*id, conduct(process))))
    }
}

/// What has changed among the targets.
#[derive(Default)]
pub struct Look {
    pub gone: Vec<Id>,
    pub conduct: Vec<(Id, Conduct)>,
    pub new: Family,
}

/// Looks again at the `live` targets. New ones are numbered from `next`.
pub fn look(scope: &Scope, live: &[(Id, Arc<Process>)], next: Id) -> Look {
    let judge = Judge::new(scope);
    let mut look = Look { new: Family { first: next, ..Family::default() }, ..Look::default() };
    let mut current = Vec::new();
    for ((id, before), now) in
        live.iter().zip(filter_map(live, |(_, process)| Some(process.again(scope.system))))
    {
        match now {
            // One that vanished while it was read may still be closing its files.
            Err(Fault::Gone) if before.pin.stat() == Err(Fault::Gone) => look.gone.push(*id),
            Ok(now) => current.push((*id, Arc::new(now))),
            Err(_) => current.push((*id, Arc::clone(before))),
        }
    }
    look.new.seen.extend(current.iter().map(|(_, process)| process.pid()));
    look.new.descend(&judge, current.clone());
    if let Some(Err(fault)) =
        scope.strangers.as_ref().map(|strangers| look.new.adopt_orphans(&judge, strangers))
    {
        look.new.gaps.push(Problem::unknown("find the command's descendants", &fault));
    }
    look.conduct = look.new.study(&judge, &current);
    look
}

/// Every descendant that gracestop has now.
pub fn descendants(system: Sys) -> Vec<Process> {
    let lineage = Lineage::new(system);
    let (mut found, mut next) = (Vec::new(), vec![system.own_pid()]);
    while let Some(pid) = next.pop() {
        if let Ok(process) = Process::inspect(system, pid, false) {
            next.extend(lineage.children(&process).unwrap_or_default());
            found.extend(Some(process).filter(|_| pid != system.own_pid()));
        }
    }
    found
}

/// Whether gracestop has a child that is not a stranger. In doubt, it has.
pub fn has_descendants(scope: &Scope) -> bool {
    let (system, strangers) = (scope.system, scope.strangers.as_deref().unwrap_or_default());
    let children = || Lineage::new(system).children(&Process::inspect(system, system.own_pid(), false)?);
    let is_stranger =
        |child: &Pid| strangers.iter().any(|stranger| stranger.pid() == *child && !stranger.pin.replaced());
    strangers.is_empty() || !children().is_ok_and(|children| children.iter().all(is_stranger))
}
