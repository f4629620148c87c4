//! Following the processes of a service that is to become ready. A process that has once belonged to
//! it does so for as long as it lives, whoever becomes its parent.

use crate::{
    model::{Managed, Member, Pid, Process, ServiceLook, Unknown},
    observe::{
        births::Moment,
        context::Context,
        managers::main_pids,
        pinned::Pinned,
        select::{final_look::matches_of, search::search},
        track::{
            descent::Descent,
            family::{Family, NewTarget},
            orphans,
        },
    },
};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

#[derive(Default)]
pub struct Members {
    /// The members of the last look, and those that it failed to read.
    known: Vec<Arc<Process>>,
    /// The matches of the latest search as they were then, or the main processes that a manager has named.
    matches: Vec<Arc<Process>>,
    descent: Option<Descent>,
}

impl Members {
    pub fn has_had_matches(&self) -> bool {
        !self.matches.is_empty()
    }

    /// Searches all processes for the matches, and follows those too.
    pub fn search(&mut self, context: &Context) -> ServiceLook {
        let (mut matches, mut spared, mut doubt) = Default::default();
        match search(context, &[]) {
            // A refusal only means that nothing matches yet: a pid file may be stale, or half written.
            Ok(search) if search.refusal.is_some() => {}
            Ok(mut search) => {
                (matches, spared) = matches_of(context, &mut search);
                let unknown = search.unknowns.into_iter().chain(search.gap).next();
                doubt = unknown.map(|unknown| unknown.problem);
            }
            Err(problem) => doubt = Some(problem),
        }
        if let Some((_, launched_at)) = context.situation.launched {
            drop_older(&mut matches, launched_at);
        }
        self.matches = matches.iter().map(|it| Arc::clone(&it.process)).collect();

        let mut look = self.follow(context, matches);
        look.spared = spared;
        look.doubt = doubt.or(look.doubt);
        look
    }

    /// A client takes up to a second to reply, so it is asked only while a main process is missing.
    pub fn ask_manager(&mut self, context: &Context, service: &Managed) -> ServiceLook {
        let mut mains = Vec::new();
        let mut doubt = None;
        if self.matches.len() < service.entries.len() {
            match main_pids(context.reader, service) {
                Ok(pids) => mains = context.readable(&pids),
                Err(problem) => doubt = Some(problem),
            }
        }
        if let Some(asked) = context.situation.manager_asked {
            drop_older(&mut mains, asked);
        }
        for main in &mains {
            if !is_among(&self.matches, main) {
                self.matches.push(Arc::clone(&main.process));
            }
        }

        let mut look = self.follow(context, mains);
        // A main process stays one whatever program it goes on to run.
        for member in &mut look.members {
            member.matched = is_among(&self.matches, &member.process);
        }
        self.matches.retain(|main| is_among(&self.known, main));
        look.doubt = doubt.or(look.doubt);
        look
    }

    /// Looks at `matches`, at the members that are known, and at all that descends from either.
    pub fn follow(&mut self, context: &Context, matches: Vec<Pinned>) -> ServiceLook {
        let mut family = Family::new(context, 0);
        for pinned in matches {
            family.add(pinned, None, true);
        }
        self.add_known(&mut family);
        family.descend(family.with_ids());
        let mut searched = orphans::adopt_release(&mut family);
        if context.follows_children() {
            let descent = self
                .descent
                .get_or_insert_with(|| Descent::new(&family, None));
            searched = searched.and(descent.adopt_forks(&mut family, &[]));
        }
        if let Err(fault) = searched {
            family.unknowns.push(Unknown::orphans(&fault));
        }

        let live = family.members.iter().map(|it| &it.pinned.process);
        self.known.extend(live.clone().cloned());
        let parents = HashMap::from_iter(live.map(|it| (it.pid, it.stat.parent)));
        let member = |it: NewTarget| Member {
            root: root_of(it.pinned.pid, &parents),
            matched: it.matched || self.still_matches(&it.pinned),
            process: it.pinned.process,
        };
        ServiceLook {
            members: family.members.into_iter().map(member).collect(),
            doubt: family.unknowns.pop().map(|unknown| unknown.problem),
            ..ServiceLook::default()
        }
    }

    /// Moves the known processes that still live to the family. Only those that fail to be read stay behind.
    fn add_known(&mut self, family: &mut Family) {
        let mut known = std::mem::take(&mut self.known);
        known.retain(|it| family.is_new(it.pid));
        let pids = Vec::from_iter(known.iter().map(|it| it.pid));
        for (before, now) in known.into_iter().zip(family.inspect(&pids)) {
            match now {
                Ok(Some(now)) if now.is_same(&before) => {
                    family.add(now, None, false);
                }
                Ok(_) => {}
                Err(_) => self.known.push(before),
            }
        }
    }

    /// Whether the process was a match, and has run no other program since.
    fn still_matches(&self, process: &Process) -> bool {
        self.matches.iter().any(|then| {
            then.is_same(process) && then.exe == process.exe && then.command == process.command
        })
    }
}

fn is_among(processes: &[Arc<Process>], process: &Process) -> bool {
    processes.iter().any(|other| other.is_same(process))
}

/// An old release that was still starting may come to match now, and so may the workers that it
/// forks. Each match comes after its parent.
fn drop_older(matches: &mut Vec<Pinned>, launched_at: Moment) {
    let mut older = HashSet::new();
    matches.retain(|found| {
        let has_older_parent = found.stat.parent.is_some_and(|it| older.contains(&it));
        let is_new = launched_at.precedes(found.pid, &found.stat) && !has_older_parent;
        if !is_new {
            older.insert(found.pid);
        }
        is_new
    });
}

/// The highest member at or above this one. `parents` has the parent of each member.
fn root_of(pid: Pid, parents: &HashMap<Pid, Option<Pid>>) -> Pid {
    let above = |pid: &Pid| parents[pid].filter(|parent| parents.contains_key(parent));
    // The parents were read at different times, so a reused PID could make a circle of them.
    let line = std::iter::successors(Some(pid), above).take(parents.len());
    line.last().unwrap_or(pid)
}
