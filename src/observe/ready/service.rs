//! Looking at a service that is to become ready: what lives of it, and whether it has its ports.

use super::{others, ports::PortChecker};
use crate::{
    model::{Fact, Managed, Member, Pid, PortState, Process, Readiness, ServiceLook, Unknown},
    observe::{
        births::Moment,
        context::Context,
        managers::main_pids,
        net::listeners::{listeners_of, listeners_on},
        pinned::{Pinned, inspect},
        select::{final_look::matches_of, search::search},
        track::{descent::Descent, family::Family, release::add_own_children},
    },
};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// What is carried from one look to the next.
#[derive(Default)]
pub struct Service {
    /// They belong to it for as long as they live, whoever becomes their parent.
    known: Vec<Arc<Process>>,
    /// Those of the latest search.
    matches: Vec<Arc<Process>>,
    descent: Option<Descent>,
    ports: PortChecker,
    finish: others::FinishScript,
}

impl Service {
    pub fn look(&mut self, context: &Context, readiness: &Readiness) -> ServiceLook {
        let mut look = self.look_at_ports(context, readiness);
        if readiness.lists_listeners {
            let pids = Vec::from_iter(look.members.iter().map(|member| member.process.pid));
            look.listeners = listeners_of(context.reader, &pids).unwrap_or_default();
            look.listeners
                .retain(|it| it.is_tcp() || it.is_unix() && readiness.counts_unix_sockets);
            look.listeners.retain(|it| !readiness.ignored.contains(it));
        }
        look.intruder = others::intruder(context, readiness, &look);
        look.callee = others::callee(context, readiness, &look);
        look
    }

    fn look_at_ports(&mut self, context: &Context, readiness: &Readiness) -> ServiceLook {
        let checks = &readiness.ports;
        let query = &context.scope.query;
        // The listeners come first, so that whoever has opened one is there for the search.
        let mut listeners = listeners_on(context.reader, checks);
        if let Ok(listeners) = &mut listeners {
            listeners.retain(|it| !readiness.ignored.contains(it));
        }

        if let Some(service) = &context.scope.managed {
            let mut look = self.find_managed(context, service);
            look.ports = self.ports.states(context, checks, &listeners, &look);
            return look;
        }

        // A search of all processes is slow on a crowded host, and what is known may be enough.
        if !self.matches.is_empty() && !query.is_exact() {
            let mut look = self.find_members(context, Vec::new());
            look.ports = self.ports.states(context, checks, &listeners, &look);
            let has_match = look.members.iter().any(|member| member.matched);
            let is_stranger = |state: &PortState| matches!(state, PortState::Stranger(_));
            if has_match && !look.ports.iter().any(is_stranger) {
                return look;
            }
        }

        let mut look = ServiceLook::default();
        if !query.selectors.is_empty() {
            let mut matches = matches(context, &mut look);
            if let Some((_, launched_at)) = context.situation.launched {
                drop_older(&mut matches, launched_at);
            }
            self.matches = matches.iter().map(|it| Arc::clone(&it.process)).collect();
            let found = self.find_members(context, matches);
            look.members = found.members;
            look.doubt = look.doubt.or(found.doubt);
        }
        look.ports = self.ports.states(context, checks, &listeners, &look);
        look
    }

    /// A client takes up to a second to answer, so it is asked only while a main process is missing.
    fn find_managed(&mut self, context: &Context, service: &Managed) -> ServiceLook {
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
        self.matches
            .retain(|known| !mains.iter().any(|main| main.is_same(known)));
        self.matches
            .extend(mains.iter().map(|main| Arc::clone(&main.process)));

        let mut look = self.find_members(context, mains);
        for member in &mut look.members {
            member.matched = self
                .matches
                .iter()
                .any(|main| main.is_same(&member.process));
        }
        self.matches
            .retain(|main| self.known.iter().any(|known| known.is_same(main)));
        look.doubt = doubt.or(look.doubt);
        look.is_finishing = look.members.is_empty() && self.finish.is_running(context, service);
        look
    }

    fn find_members(&mut self, context: &Context, matches: Vec<Pinned>) -> ServiceLook {
        let mut family = Family::new(context, 0);
        for pinned in matches {
            family.add(pinned, None, true);
        }
        let unread = self.add_known(&mut family);
        let own = add_own_children(&mut family);
        family.descend(family.with_ids());
        let doubt = match own.and(self.add_orphans(&mut family)) {
            Ok(()) => family.unknowns.pop().map(|unknown| unknown.problem),
            Err(fault) => Some(Unknown::orphans(&fault).problem),
        };

        let mut live = Vec::new();
        let mut matched = HashSet::new();
        for member in family.members {
            if member.matched || self.still_matches(&member.pinned) {
                matched.insert(member.pinned.pid);
            }
            live.push(member.pinned.process);
        }
        let members = with_roots(&live, &matched);
        self.known = [live, unread].concat();
        ServiceLook {
            members,
            doubt,
            ..ServiceLook::default()
        }
    }

    /// Whether it was a match, and has run no other program since.
    fn still_matches(&self, process: &Process) -> bool {
        self.matches.iter().any(|then| {
            then.is_same(process) && then.exe == process.exe && then.command == process.command
        })
    }

    /// Returns those that failed to be read.
    fn add_known(&self, family: &mut Family) -> Vec<Arc<Process>> {
        let mut known = self.known.clone();
        known.retain(|known| family.is_new(known.pid));
        let pids = Vec::from_iter(known.iter().map(|known| known.pid));
        let with_command = family.context.scope.query.needs_commands();
        let inspected = inspect(family.context.reader, &pids, with_command);
        let mut unread = Vec::new();
        for (known, now) in known.iter().zip(inspected) {
            match now {
                Ok(Some(now)) if now.is_same(known) => {
                    family.add(now, None, false);
                }
                Ok(_) => {}
                Err(fault) => {
                    family.unknowns.push(Unknown::process(known.pid, &fault));
                    unread.push(Arc::clone(known));
                }
            }
        }
        unread
    }

    fn add_orphans(&mut self, family: &mut Family) -> Fact<()> {
        if !family.context.follows_children() {
            return Ok(());
        }
        let descent = self
            .descent
            .get_or_insert_with(|| Descent::new(family, None));
        descent.adopt_forks(family, &[])
    }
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

/// A refusal only means that nothing matches yet: a pid file may be stale, or half written.
fn matches(context: &Context, look: &mut ServiceLook) -> Vec<Pinned> {
    let mut search = match search(context, &[]) {
        Ok(search) if search.refusal.is_some() => return Vec::new(),
        Ok(search) => search,
        Err(problem) => {
            look.doubt = Some(problem);
            return Vec::new();
        }
    };
    let (matches, spared) = matches_of(context, &mut search);
    let unknown = search.unknowns.into_iter().chain(search.gap).next();
    look.doubt = unknown.map(|unknown| unknown.problem);
    look.spared = spared;
    matches
}

fn with_roots(live: &[Arc<Process>], matched: &HashSet<Pid>) -> Vec<Member> {
    let parents = HashMap::<_, _>::from_iter(live.iter().map(|it| (it.pid, it.stat.parent)));
    let above = |pid: &Pid| parents[pid].filter(|parent| parents.contains_key(parent));
    let member = |process: &Arc<Process>| {
        // The parents were read at different times, so a reused PID could make a circle of them.
        let line = std::iter::successors(Some(process.pid), above).take(live.len());
        Member {
            process: Arc::clone(process),
            root: line.last().unwrap_or(process.pid),
            matched: matched.contains(&process.pid),
        }
    };
    live.iter().map(member).collect()
}
