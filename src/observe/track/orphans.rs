//! Finding the descendants that have no target above them any more. One of them may fork and exit
//! before it is pinned, so each search goes on until it has caught one or finds nothing new.

use super::{
    family::{Family, Listed},
    forks::have_mark,
};
use crate::{
    model::{Fact, Fault, Mark, Pid},
    observe::{context::Context, pinned::Pinned},
    os::{Reader, System},
};
use std::collections::BTreeSet;

/// `round` adds what it can catch, and returns how many new processes it has tried. The descendants
/// of what was caught are added too.
fn until_caught(family: &mut Family, round: impl Fn(&mut Family) -> Fact<usize>) -> Fact<()> {
    let known = family.members.len();
    while round(family)? > 0 {
        if family.members.len() > known {
            family.descend(family.with_ids().split_off(known));
            break;
        }
    }
    Ok(())
}

/// Adds gracestop's own children, which under `run` are the orphans of its command.
pub fn adopt_own_children(family: &mut Family) -> Fact<()> {
    until_caught(family, |family| {
        let (own, children) = new_own_children(family)?;
        family.adopt_listed(Listed::all(&children, &own, None).collect());
        Ok(children.len())
    })
}

/// Adds the COMMAND of a restart and its orphans, which gracestop has inherited.
pub fn adopt_release(family: &mut Family) -> Fact<()> {
    let Some((command, launched_at)) = family.context.situation.launched else {
        return Ok(());
    };
    until_caught(family, |family| {
        let (own, children) = new_own_children(family)?;
        for child in family.try_once(&children) {
            // Hooks and checks stay in gracestop's session, and a shell may have left it older children.
            let session = child.stat.session;
            let is_new = launched_at.precedes(child.pid, &child.stat);
            if session == Some(command) || session != own.stat.session && is_new {
                family.add(child, None, false);
            }
        }
        Ok(children.len())
    })
}

/// Returns gracestop itself, and those of its present children that have not been dealt with.
fn new_own_children(family: &Family) -> Fact<(Pinned, Vec<Pid>)> {
    // The lineage of the context may hold an earlier scan.
    let context = family.context;
    let lineage = Context::new(context.reader, context.scope, context.situation).lineage;
    let own = lineage.own_process()?;
    let mut children = lineage.children(std::slice::from_ref(&own)).remove(0)?;
    children.retain(|&child| family.is_new(child));
    Ok((own, children))
}

/// Adds the processes that have inherited the mark and lost their parent.
pub fn adopt_marked(family: &mut Family, mark: Mark) -> Fact<()> {
    let reader = family.context.reader;
    until_caught(family, |family| {
        let marked = all_marked(reader, mark)?;
        let new = Vec::from_iter(marked.iter().copied().filter(|&pid| family.is_new(pid)));
        let mut orphans = Vec::new();
        let mut gone = Vec::new();
        for (&pid, parent) in new.iter().zip(reader.each("its parent", &new, live_parent)) {
            match parent {
                // The process is found through that parent, or is excluded with it.
                Ok(Some(parent)) if marked.contains(&parent) => {}
                Err(Fault::Gone) => gone.push(pid),
                _ => orphans.push(pid),
            }
        }
        family.tried.extend(&gone);

        // Only now are the orphans pinned, so the mark is read again.
        let pins = family.try_once(&orphans);
        for (orphan, has_mark) in pins.iter().zip(have_mark(reader, &pins, mark)) {
            if has_mark? {
                family.adopt(orphan.clone(), None);
            }
        }
        Ok(orphans.len() + gone.len())
    })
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
