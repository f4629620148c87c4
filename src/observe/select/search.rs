//! Finding the matches among all processes, whether or not they are spared.

use super::{
    matching::Suspect,
    pidfile::{self, Pidfile},
    ports::Listeners,
    scan::{Prefilter, prefilter, scan},
};
use crate::{
    model::{
        Endpoint, Fact, Fault, Inode, Note, Pattern, Pid, Problem, Query, Selector, Socket,
        Subject, Unknown,
    },
    observe::{
        births::Births,
        context::{Context, not_listed},
        managers::main_pids,
        net::owners::inodes,
        pinned::{Pinned, inspect, inspect_one},
    },
    os::{Reader, System},
};
use std::{collections::HashSet, sync::Arc};

#[derive(Default)]
pub struct Search {
    /// The processes that match, or of which that cannot be told.
    pub suspects: Vec<Suspect>,
    /// The processes that came close, for the hints.
    pub near_misses: Vec<Pid>,
    /// The main processes of `--service`.
    pub mains: Vec<Pid>,
    /// The processes that `--pid`, `--pidfile`, `--parent` and `--service` allow, if any is given.
    picked: Option<HashSet<Pid>>,
    /// The ports of `--port` on which nothing listens.
    pub idle_ports: Vec<Endpoint>,
    /// Whether the search could not see other users' processes.
    pub hidepid: bool,
    /// Why a process that was born during the search may have been missed. That matters only if
    /// the search is otherwise empty: if not, a final look follows.
    pub gap: Option<Unknown>,
    pub refusal: Option<Note>,
    pub warnings: Vec<Note>,
    pub unknowns: Vec<Unknown>,
}

/// A process that one of `near` matches is a near miss.
pub fn search(context: &Context, near: &[Pattern]) -> Result<Search, Problem> {
    let reader = context.reader;
    let mut search = Search::default();
    let mut pidfiles = None;
    let mut listeners = None;
    for selector in &context.scope.query.selectors {
        match selector {
            Selector::Pids(pids) => search.pick(pids.iter().copied()),
            Selector::Pidfiles(paths) => {
                let files = pidfiles.insert(Vec::new());
                for path in paths {
                    files.extend(Pidfile::read(context, path, &mut search.warnings)?);
                }
                search.pick(files.iter().flat_map(Pidfile::pids));
            }
            Selector::Service(_) => {
                if let Some(service) = &context.scope.managed {
                    search.mains = main_pids(reader, service)?;
                }
                search.pick(search.mains.clone());
            }
            Selector::Parents(parents) => search.pick(children_of(context, parents)?),
            Selector::Ports(endpoints) => listeners = Some(Listeners::on(reader, endpoints)?),
            _ => {}
        }
    }

    let sockets = listeners.as_ref().map(|listeners| &listeners.sockets[..]);
    let mut criteria = Criteria::new(&context.scope.query, sockets);
    criteria.with_command |= pidfiles.iter().flatten().any(Pidfile::needs_commands);
    match (listeners, &search.picked) {
        (Some(listeners), _) => search.among_holders(context, &criteria, listeners)?,
        (None, Some(picked)) => search.among(reader, &criteria, Vec::from_iter(picked.clone())),
        (None, None) => search.among_all(reader, &criteria, near)?,
    }
    if let Some(pidfiles) = pidfiles {
        search.refusal = pidfile::check(reader, &pidfiles, &mut search.suspects);
    }
    Ok(search)
}

impl Search {
    pub fn may_pick(&self, pid: Pid) -> bool {
        self.picked
            .as_ref()
            .is_none_or(|picked| picked.contains(&pid))
    }

    fn pick(&mut self, pids: impl IntoIterator<Item = Pid>) {
        self.picked = Some(pids.into_iter().filter(|&pid| self.may_pick(pid)).collect());
    }

    fn among_all(
        &mut self,
        reader: &Reader,
        criteria: &Criteria,
        near: &[Pattern],
    ) -> Result<(), Problem> {
        let hidepid = reader.one("the list", |system| system.hides_processes());
        self.hidepid = hidepid.map_err(not_listed)?;
        let (pids, births) = list_all(reader)?;
        let scan = scan(reader, &criteria.query, near, &pids, self.hidepid);
        self.warnings.extend(scan.warning);
        self.near_misses = scan.near_misses;
        self.among(reader, criteria, scan.promising);
        self.among_newborns(reader, criteria, births);
        Ok(())
    }

    fn among_holders(
        &mut self,
        context: &Context,
        criteria: &Criteria,
        listeners: Listeners,
    ) -> Result<(), Problem> {
        let reader = context.reader;
        self.warnings.extend(listeners.idle_warnings());
        if !listeners.sockets.is_empty() {
            let (pids, births) = list_all(reader)?;
            let mut holders = listeners.holders(context, &pids, &mut self.unknowns)?;
            holders.retain(|&pid| self.may_pick(pid));
            self.among(reader, criteria, holders);
            if self.picked.is_none() {
                self.among_newborns(reader, criteria, births);
            }
        }
        self.idle_ports = listeners.idle;
        Ok(())
    }

    /// What has led to these PIDs was read of processes that were not pinned, and is not relied on.
    fn among(&mut self, reader: &Reader, criteria: &Criteria, mut pids: Vec<Pid>) {
        pids.sort_unstable();
        pids.dedup();
        self.suspects = criteria.suspects(reader, &pids, &mut self.unknowns);
        self.near_misses.extend(pids);
    }

    fn among_newborns(&mut self, reader: &Reader, criteria: &Criteria, births: Births) {
        let known = HashSet::from_iter(self.suspects.iter().map(|found| found.pinned.pid));
        let criteria = criteria.clone();
        let newborns = reader.one("the new processes", move |system| {
            births.follow(system, &known, |pid| criteria.newborn(system, pid))
        });
        let (found, gap) = match newborns {
            Ok(newborns) => (newborns.found, newborns.gap),
            Err(fault) => (Vec::new(), Some(fault)),
        };
        for (pid, suspect) in found {
            match suspect {
                Ok(suspect) => self.suspects.push(suspect),
                Err(Fault::Hidden) if self.hidepid => {}
                Err(fault) => self.unknowns.push(Unknown::process(pid, &fault)),
            }
        }
        self.gap = gap.map(|fault| {
            let problem = Problem::unknown("search the processes that have just started", &fault);
            Unknown::new(Subject::Search, problem)
        });
    }
}

/// All that must hold of a pinned process.
#[derive(Clone)]
pub struct Criteria {
    query: Arc<Query>,
    /// A match must own one of these sockets.
    sockets: Option<HashSet<Inode>>,
    with_command: bool,
}

impl Criteria {
    pub fn new(query: &Arc<Query>, sockets: Option<&[Socket]>) -> Criteria {
        Criteria {
            query: Arc::clone(query),
            sockets: sockets.map(inodes),
            with_command: query.needs_commands(),
        }
    }

    /// Pins and reads the processes, and keeps those that match or may.
    pub fn suspects(
        &self,
        reader: &Reader,
        pids: &[Pid],
        unknowns: &mut Vec<Unknown>,
    ) -> Vec<Suspect> {
        let mut pins = Vec::new();
        for (&pid, inspected) in pids.iter().zip(inspect(reader, pids, self.with_command)) {
            match inspected {
                Ok(pinned) => pins.extend(pinned),
                Err(fault) => unknowns.push(Unknown::process(pid, &fault)),
            }
        }
        self.keep_suspects(reader, pins)
    }

    pub fn keep_suspects(&self, reader: &Reader, pins: Vec<Pinned>) -> Vec<Suspect> {
        let criteria = self.clone();
        let topic = "its directory, environment or descriptors";
        let results = reader.each(topic, &pins, move |system, it| criteria.are_met(system, it));
        pins.into_iter()
            .zip(results)
            .filter_map(|(pinned, result)| suspect(pinned, result))
            .collect()
    }

    fn are_met(&self, system: &dyn System, pinned: &Pinned) -> Fact<bool> {
        Ok(self.has_socket(system, pinned.pid)? && self.query.holds(system, pinned)?)
    }

    fn has_socket(&self, system: &dyn System, pid: Pid) -> Fact<bool> {
        let Some(sockets) = &self.sockets else {
            return Ok(true);
        };
        match system.sockets(pid, Some(sockets)) {
            Err(Fault::Hidden) => Ok(false),
            owned => Ok(!owned?.is_empty()),
        }
    }

    /// The whole search, for one process.
    fn newborn(&self, system: &dyn System, pid: Pid) -> Fact<Option<Suspect>> {
        if !self.has_socket(system, pid)?
            || prefilter(system, &self.query, &[], pid)? != Prefilter::MayMatch
        {
            return Ok(None);
        }
        let Some(pinned) = inspect_one(system, pid, self.with_command)? else {
            return Ok(None);
        };
        let result = self.are_met(system, &pinned);
        Ok(suspect(pinned, result))
    }
}

fn suspect(pinned: Pinned, matches: Fact<bool>) -> Option<Suspect> {
    let is_out = matches!(matches, Ok(false) | Err(Fault::Gone));
    (!is_out).then_some(Suspect { pinned, matches })
}

fn children_of(context: &Context, parents: &[Pid]) -> Result<Vec<Pid>, Problem> {
    let mut children = Vec::new();
    for (pid, parent) in parents.iter().zip(inspect(context.reader, parents, false)) {
        let unknown = |fault| Problem::unknown(format_args!("list the children of {pid}"), &fault);
        let parent = parent.map_err(unknown)?;
        for list in context.lineage.children(parent.as_slice()) {
            children.extend(list.map_err(unknown)?);
        }
    }
    Ok(children)
}

/// Lists all processes, and returns the point from which others are new.
fn list_all(reader: &Reader) -> Result<(Vec<Pid>, Births), Problem> {
    reader
        .one("the list", Births::after_listing)
        .map_err(not_listed)
}
