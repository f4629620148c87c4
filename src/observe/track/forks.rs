//! What must be known so that no fork escapes KILL. `job::stop::fence` has the rules.

use super::family::Family;
use crate::{
    model::{Activity, Fact, Fault, ForkRisk, Mark, Pid, if_known},
    observe::pinned::{Pinned, STATE, parents_of},
    os::{About, Reader, System},
    programs::kinds::{MIRROR_STOP, is_among},
};
use std::collections::{BTreeSet, HashMap};

/// What each target is doing. `None` where that could not be read.
pub fn activities(reader: &Reader, targets: &[Pinned]) -> Vec<Option<Activity>> {
    let read = reader.each("its threads", targets, |system, target| {
        match target.stat.threads {
            1 => Ok(Activity::of(target.stat.state)),
            _ => system.activity(target.pid),
        }
    });
    read.into_iter().map(Result::ok).collect()
}

/// Each target's risk, with `activity` left for the caller to fill in.
pub fn risks(reader: &Reader, targets: &[Pinned], mark: Mark) -> Vec<ForkRisk> {
    let parents = parents_of(targets);
    let answers = reader.each(STATE, &parents, |system, &parent| {
        match system.stat(parent) {
            Ok(stat) => Ok(is_among(MIRROR_STOP, &stat.comm)),
            Err(Fault::Gone) => Ok(false),
            // A parent of another user is most likely su or sudo.
            Err(Fault::Hidden) => Ok(true),
            Err(fault) => Err(fault),
        }
    });
    let mirrors = HashMap::<Pid, Fact<bool>>::from_iter(parents.into_iter().zip(answers));
    // A parent outside the PID namespace may be nsenter.
    let mirrors = |parent: Option<Pid>| parent.map_or(Some(true), |it| mirrors[&it].clone().ok());
    let risk = |(target, marked): (&Pinned, Fact<bool>)| ForkRisk {
        activity: None,
        marked: marked == Ok(true),
        parent_mirrors_stop: mirrors(target.stat.parent),
    };
    let marks = have_mark(reader, targets, mark);
    targets.iter().zip(marks).map(risk).collect()
}

fn have_mark(reader: &Reader, processes: &[impl About], mark: Mark) -> Vec<Fact<bool>> {
    reader.each("its limits", processes, move |system, process| {
        Ok(if_known(system.has_mark(process.pid(), mark))? == Some(true))
    })
}

/// Adds the processes that have inherited the mark and lost their parent, and their descendants.
/// One of them may fork and exit before it is pinned, so this goes on until it has caught one or
/// finds nothing new.
pub fn adopt_marked(family: &mut Family, mark: Mark) -> Fact<()> {
    let reader = family.context.reader;
    loop {
        let marked = all_marked(reader, mark)?;
        let new = Vec::from_iter(marked.iter().copied().filter(|&pid| family.is_new(pid)));
        let mut orphans = Vec::new();
        let mut any_gone = false;
        for (&pid, parent) in new.iter().zip(reader.each("its parent", &new, live_parent)) {
            match parent {
                // It is found through that parent, or is excluded with it.
                Ok(Some(parent)) if marked.contains(&parent) => {}
                Err(Fault::Gone) => {
                    family.tried.insert(pid);
                    any_gone = true;
                }
                _ => orphans.push(pid),
            }
        }
        if orphans.is_empty() && !any_gone {
            return Ok(());
        }

        let orphans = Vec::from_iter(family.inspect_descendants(&orphans).into_iter().flatten());
        let mut adopted = Vec::new();
        // Only now are they pinned, so the mark is read again.
        for (orphan, has_mark) in orphans.iter().zip(have_mark(reader, &orphans, mark)) {
            if has_mark? {
                adopted.extend(family.adopt(orphan.clone(), None));
            }
        }
        if !adopted.is_empty() {
            family.descend(adopted);
            return Ok(());
        }
    }
}

fn all_marked(reader: &Reader, mark: Mark) -> Fact<BTreeSet<Pid>> {
    let pids = reader.pids()?;
    let mut marked = BTreeSet::new();
    for (&pid, has_mark) in pids.iter().zip(have_mark(reader, &pids, mark)) {
        if has_mark? {
            marked.insert(pid);
        }
    }
    Ok(marked)
}

/// Most of the marked processes are the zombies of targets, and a handle tells that without a read.
fn live_parent(system: &dyn System, &pid: &Pid) -> Fact<Option<Pid>> {
    let handle = system.handle(pid);
    if handle.is_some_and(|handle| handle.has_ended() == Ok(true)) {
        return Err(Fault::Gone);
    }
    Ok(system.stat(pid)?.parent)
}
