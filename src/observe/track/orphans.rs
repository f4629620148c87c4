//! Finding the descendants that have no target above them any more. One of them may fork and exit
//! before it is pinned, so each search goes on until it has caught one or finds nothing new.

use super::{family::Family, forks::have_mark};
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

/// Adds the children of a `run`, which are its commands and their orphans. Where the read is about one
/// of two releases, those of the other are left out.
pub fn adopt_children_of_run(family: &mut Family) -> Fact<()> {
    until_caught(family, |family| {
        let (run, children) = new_children(family)?;
        for child in family.try_once(&children) {
            if child.stat.parent == Some(run.pid) && is_wanted(family.context, &run, &child)? {
                family.adopt(child, None);
            } else {
                family.decided.insert(child.pid);
            }
        }
        Ok(children.len())
    })
}

fn is_wanted(context: &Context, run: &Pinned, child: &Pinned) -> Fact<bool> {
    let situation = context.situation;
    let Some(greeting) = &situation.greeting else {
        return Ok(true);
    };
    let known_as = child.status.inner_pid;
    let is_a_command =
        known_as == greeting.command || situation.launched.is_some_and(|it| it.0 == child.pid);
    // PID 1 also adopts what `docker exec` has left, and that has a session of its own.
    let is_a_stranger = run.status.inner_pid == Pid::INIT && child.stat.session != run.stat.session;
    if !is_a_command && (is_a_stranger || greeting.others.contains(&known_as)) {
        return Ok(false);
    }
    let is_young = situation
        .launched
        .is_some_and(|(_, at)| at.precedes(child.pid, &child.stat));
    let is_new = is_young && !have_mark(context.reader, &[child.pid], greeting.mark).remove(0)?;
    Ok(is_new == situation.is_about_release)
}

/// Adds the COMMAND of a restart and its orphans, which gracestop has inherited, or else the runner.
pub fn adopt_release(family: &mut Family) -> Fact<()> {
    if family.context.situation.runner.is_some() {
        return adopt_children_of_run(family);
    }
    let Some((command, launched_at)) = family.context.situation.launched else {
        return Ok(());
    };
    until_caught(family, |family| {
        let (own, children) = new_children(family)?;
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

/// Returns the runner, or else gracestop itself, and those of its present children that have not been dealt with.
fn new_children(family: &Family) -> Fact<(Pinned, Vec<Pid>)> {
    // The lineage of the context may hold an earlier scan.
    let context = family.context;
    let lineage = Context::new(context.reader, context.scope, context.situation).lineage;
    let parent = match &context.situation.runner {
        Some(runner) => runner.clone(),
        None => lineage.own_process()?,
    };
    let mut children = lineage.children(std::slice::from_ref(&parent)).remove(0)?;
    children.retain(|&child| family.is_new(child));
    Ok((parent, children))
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
