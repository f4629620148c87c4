//! Proving that a process is a fork of a target, when its parent no longer shows that.
//!
//! A program gets random addresses when it starts, and its forks keep them. So a fork with a
//! target's `Layout` descends from that target, or from something else that has the same layout: a
//! master, whose workers all share its own. A layout is proof only if nothing but targets has it.

use super::family::Family;
use crate::{
    model::{Fact, Fault, Layout, Pid, Process, Stat, Subject, TargetId, Unknown, if_known},
    observe::{
        births::Births,
        pinned::{Pinned, STATE, inspect_one},
    },
    os::Reader,
};
use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

/// What is carried from one look to the next.
pub struct Descent {
    births: Births,
    /// Each layout that may still have forks that were not seen, and the first target that had it.
    origins: HashMap<Layout, FirstOwner>,
    /// The layouts that are no proof.
    shared: HashSet<Layout>,
    /// Nor is the layout of a descendant that was left out, until that turns out to be a target after
    /// all. Each entry has its PID and its start time.
    outsiders: HashSet<(Pid, Duration, Layout)>,
    /// Whether the layouts of the older processes have been noted, which takes a read of every process.
    compared: Option<Fact<()>>,
}

#[derive(Clone, Copy)]
struct FirstOwner {
    id: TargetId,
    contained: bool,
}

/// What one read of every process that is no target shows.
pub struct Others {
    /// The layout of each process from before the search.
    layouts: Vec<(Pid, Layout)>,
    /// The parents of these processes, if no process has come, gone or stayed hidden meanwhile.
    pub parents: Option<HashSet<Pid>>,
}

/// A stop reads them before its first signal. A job that a target has forked long ago has the
/// target's layout, and may fork and exit as soon as the target does.
pub fn read_others(family: &Family) -> Fact<Others> {
    let reader = family.context.reader;
    let began = family.context.scope.began;
    let newest_pid = || reader.at_once(|system| system.newest_pid().ok());
    let newest_before = began.is_exact().then(newest_pid).flatten();
    let (mut pids, hides_some) = reader.one("the list", |system| {
        Ok((system.pids()?, system.hides_processes()))
    })?;
    let members = HashSet::<Pid>::from_iter(family.members.iter().map(|it| it.pinned.pid));
    pids.retain(|pid| !members.contains(pid));

    let read = reader.each(STATE, &pids, move |system, &pid| {
        let stat = system.stat(pid)?;
        let is_older = !began.precedes(pid, &stat);
        Ok((stat.parent, if is_older { stat.layout } else { None }))
    });
    let is_complete = hides_some == Ok(false) && read.iter().all(Result::is_ok);
    let is_current = newest_before.is_some() && newest_before == newest_pid();
    let mut parents = HashSet::new();
    let mut layouts = Vec::new();
    for (pid, read) in pids.into_iter().zip(read) {
        if let Some((parent, layout)) = if_known(read)? {
            parents.extend(parent);
            layouts.extend(layout.map(|layout| (pid, layout)));
        }
    }
    let parents = (is_complete && is_current).then_some(parents);
    Ok(Others { layouts, parents })
}

impl Descent {
    /// Begins with the targets of the first search.
    pub fn new(family: &Family, others: Option<Fact<Others>>) -> Descent {
        let began = family.context.scope.began;
        let mut descent = Descent {
            births: Births::since(began),
            origins: HashMap::new(),
            shared: HashSet::new(),
            outsiders: HashSet::new(),
            compared: None,
        };
        let targets = family.with_ids();
        descent.learn(family, &targets);
        // A descendant that could not be read is among the others, and would spoil its own layout. So
        // the comparison is then left to the first look that finds a fork.
        let is_unread =
            |it: &Unknown| matches!(it.subject, Subject::Process(_) | Subject::Children(_));
        if family.unknowns.iter().any(is_unread) {
            return descent;
        }
        if let Some(others) = others {
            descent.compare(family.context.reader, others, &targets);
        }
        descent
    }

    /// Adds the proven forks that were born since the last look, and their descendants.
    /// `known` are the live targets from before this look.
    pub fn adopt_forks(&mut self, family: &mut Family, known: &[(TargetId, Pinned)]) -> Fact<()> {
        let reader = family.context.reader;
        let targets = [known, &family.with_ids()].concat();
        self.learn(family, &targets);
        if self.origins.is_empty() {
            return Ok(());
        }

        let (forks, gap) = self.new_forks(family)?;
        let mut ids = HashMap::<_, _>::from_iter(targets.iter().map(|(id, it)| (it.pid, *id)));
        let mut adopted = Vec::new();
        for fork in forks {
            if self.compared.is_none() {
                self.compare(reader, read_others(family), &targets);
            }
            self.learn(family, &[]);
            match self.origin_of(&fork) {
                Ok(Some(origin)) => {
                    let parent = fork.stat.parent.and_then(|parent| ids.get(&parent));
                    let above = parent.copied().unwrap_or(origin);
                    if let Some((id, fork)) = family.adopt(fork, Some(above)) {
                        ids.insert(fork.pid, id);
                        adopted.push((id, fork));
                    }
                }
                Ok(None) => {}
                Err(fault) => {
                    let what = format!("tell whether {fork} is a fork of a target");
                    family.unknowns.push(Unknown::about(fork.pid, what, &fault));
                }
            }
        }
        family.descend(adopted);
        if let Some(fault) = gap {
            return Err(fault);
        }

        // Every fork has been seen, so a layout that no live target has can have no more.
        let targets = [known, &family.with_ids()].concat();
        self.learn(family, &targets);
        let live = HashSet::<_>::from_iter(targets.iter().filter_map(|(_, it)| it.stat.layout));
        self.origins.retain(|layout, _| live.contains(layout));
        Ok(())
    }

    fn learn(&mut self, family: &Family, targets: &[(TargetId, Pinned)]) {
        let outsider = |it: &Pinned| Some((it.pid, it.stat.start, it.stat.layout?));
        self.outsiders
            .extend(family.left_out.iter().filter_map(outsider));
        for (id, target) in targets {
            if let Some(entry @ (.., layout)) = outsider(target) {
                self.outsiders.remove(&entry);
                self.origins.entry(layout).or_insert(FirstOwner {
                    id: *id,
                    contained: target.status.contained,
                });
            }
        }
    }

    /// The new processes that have a target's layout, and why there may be more.
    fn new_forks(&mut self, family: &Family) -> Fact<(Vec<Pinned>, Option<Fault>)> {
        let began = family.context.scope.began;
        let births = self.births.clone();
        let layouts: HashSet<Layout> = self.origins.keys().copied().collect();
        let decided = family.decided.clone();
        let with_command = family.context.scope.query.needs_commands();
        let reader = family.context.reader;
        let newborns = reader.one("the new processes", move |system| {
            let is_suspect = |pid, stat: &Stat| {
                let has_layout = stat.layout.is_some_and(|layout| layouts.contains(&layout));
                stat.is_fork && has_layout && began.precedes(pid, stat)
            };
            births.follow(system, &decided, |pid| {
                if !is_suspect(pid, &system.stat(pid)?) {
                    return Ok(None);
                }
                // The first read was of a process that was not pinned, so it is not relied on.
                let fork = inspect_one(system, pid, with_command)?;
                Ok(fork.filter(|fork| is_suspect(pid, &fork.stat)))
            })
        })?;
        let mut forks = Vec::new();
        for (_, fork) in newborns.found {
            match fork {
                Ok(fork) => forks.push(fork),
                Err(Fault::Hidden) => {}
                // The next look tries the same PIDs again.
                Err(fault) => return Ok((forks, Some(fault))),
            }
        }
        self.births = newborns.births;
        Ok((forks, newborns.gap))
    }

    /// The target that this fork is proven to descend from.
    fn origin_of(&self, fork: &Process) -> Fact<Option<TargetId>> {
        let is_proof = |layout: &Layout| {
            !self.shared.contains(layout) && self.outsiders.iter().all(|(.., its)| its != layout)
        };
        let layout = fork.stat.layout.filter(is_proof);
        let origin = layout.and_then(|layout| self.origins.get(&layout));
        let origin = origin.filter(|it| it.contained == fork.status.contained);
        match (origin, &self.compared) {
            (Some(origin), Some(Ok(()))) => Ok(Some(origin.id)),
            (Some(_), Some(Err(fault))) => Err(fault.clone()),
            _ => Ok(None),
        }
    }

    fn compare(&mut self, reader: &Reader, others: Fact<Others>, targets: &[(TargetId, Pinned)]) {
        let pids: HashSet<Pid> = targets.iter().map(|(_, target)| target.pid).collect();
        self.compared = Some(others.and_then(|mut others| {
            others.layouts.retain(|(pid, _)| !pids.contains(pid));
            self.shared.extend(others.layouts.iter().map(|it| it.1));
            let unseen = layouts_of_unseen_masters(reader, targets, &pids)?;
            self.shared.extend(unseen);
            Ok(())
        }));
    }
}

/// The layouts of the targets whose parent may have the same, for all that can be seen.
fn layouts_of_unseen_masters(
    reader: &Reader,
    targets: &[(TargetId, Pinned)],
    pids: &HashSet<Pid>,
) -> Fact<Vec<Layout>> {
    let mut by_parent: HashMap<Option<Pid>, Vec<&Process>> = HashMap::new();
    for (_, fork) in targets.iter().filter(|(_, target)| target.stat.is_fork) {
        by_parent.entry(fork.stat.parent).or_default().push(fork);
    }
    let mut layouts = Vec::new();
    for (parent, forks) in by_parent {
        let stat = match parent {
            Some(parent) if pids.contains(&parent) => continue,
            Some(parent) => reader.about(STATE, parent, |system, pid| system.stat(pid)),
            // The parent is outside the PID namespace.
            None => Err(Fault::Hidden),
        };
        for fork in forks {
            match &stat {
                Ok(stat) if !may_hide_the_layout(stat, fork) => {}
                Err(Fault::Gone) => {}
                Ok(_) | Err(Fault::Hidden) => layouts.extend(fork.stat.layout),
                Err(fault) => return Err(fault.clone()),
            }
        }
    }
    Ok(layouts)
}

/// A master that runs as root hides its layout from the user of its workers. So does init, which is
/// the parent of every daemon, and is a master only if it goes by the same name.
fn may_hide_the_layout(parent: &Stat, fork: &Process) -> bool {
    let is_mere_init = fork.stat.parent == Some(Pid::INIT) && parent.comm != fork.stat.comm;
    parent.layout.is_none() && !parent.exiting && !is_mere_init
}
