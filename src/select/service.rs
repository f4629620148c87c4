//! Looking at a service that is to become ready: what lives of it, and whether it has its ports.

use super::{
    Moment, Pinned, Scope,
    choose::matches_among,
    descent::Descent,
    family::Family,
    pinned::inspect,
    search::{all_pids, search},
    sockets::{Sockets, listeners_on},
    spare::SpareRules,
};
use crate::{
    model::{
        Endpoint, Fact, Fault, Inode, Member, Note, Outcome, Pid, Port, PortState, Problem,
        Process, Protocol, ServiceLook, Socket, Unknown, managers::Manager, name_some,
    },
    os::Reader,
};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// What is carried from one look to the next.
#[derive(Default)]
pub struct Service {
    launched: Option<Launched>,
    /// They belong to it for as long as they live, whoever becomes their parent.
    known: Vec<Arc<Process>>,
    /// Those of the latest search.
    matches: Vec<Arc<Process>>,
    descent: Option<Descent>,
    /// What the holders of other listeners make of a port. Finding them reads every process.
    outsiders: HashMap<Vec<Inode>, PortState>,
}

#[derive(Clone, Copy)]
struct Launched {
    command: Pid,
    /// Just before it was started.
    at: Moment,
}

impl Service {
    /// The new release of a restart.
    pub fn launched(command: Pid, at: Moment) -> Service {
        Service {
            launched: Some(Launched { command, at }),
            ..Service::default()
        }
    }

    pub fn look(&mut self, reader: &Reader, scope: &Scope, ports: &[Endpoint]) -> ServiceLook {
        // The listeners come first, so that whoever has opened one is there for the search.
        let listeners =
            Vec::from_iter(ports.iter().map(|&port| (port, listeners_on(reader, port))));

        // A search of all processes is slow on a crowded host, and what is known may be enough.
        if !self.matches.is_empty() && !scope.query.is_exact() {
            let mut look = self.find_members(&SpareRules::new(reader, scope), Vec::new());
            look.ports = self.states_of(reader, scope, &listeners, &look.members);
            let has_match = look.members.iter().any(|member| member.matched);
            let is_stranger = |state: &PortState| matches!(state, PortState::Stranger(_));
            if has_match && !look.ports.iter().any(is_stranger) {
                return look;
            }
        }

        let mut look = ServiceLook::default();
        if !scope.query.selectors.is_empty() {
            let rules = SpareRules::new(reader, scope);
            let matches = matches(&rules, &mut look);
            self.matches = matches
                .iter()
                .map(|found| Arc::clone(&found.process))
                .collect();
            let found = self.find_members(&rules, matches);
            look.members = found.members;
            look.doubt = look.doubt.or(found.doubt);
        }
        look.ports = self.states_of(reader, scope, &listeners, &look.members);
        look
    }

    fn find_members(&mut self, rules: &SpareRules, matches: Vec<Pinned>) -> ServiceLook {
        let mut family = Family::new(rules, 0);
        for pinned in matches {
            family.add(pinned, None, true);
        }
        let unread = self.add_known(&mut family);
        let own = self
            .launched
            .map_or(Ok(()), |launched| launched.add_own_children(&mut family));
        family.descend(family.with_ids());
        let doubt = match own.and(self.add_orphans(&mut family)) {
            Ok(()) => family.unknowns.pop().map(|unknown| unknown.problem),
            Err(fault) => Some(Problem::unknown(
                "find the descendants that have lost their parent",
                &fault,
            )),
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

    fn states_of(
        &mut self,
        reader: &Reader,
        scope: &Scope,
        listeners: &[(Endpoint, Fact<Vec<Socket>>)],
        members: &[Member],
    ) -> Vec<PortState> {
        let state = |(endpoint, listeners): &(Endpoint, Fact<Vec<Socket>>)| match listeners {
            Ok(listeners) if listeners.is_empty() => PortState::Closed,
            Ok(_) if scope.query.selectors.is_empty() => PortState::Open,
            Ok(listeners) => self.state_of(reader, *endpoint, listeners, members),
            Err(fault) => not_read(*endpoint, fault),
        };
        listeners.iter().map(state).collect()
    }

    /// Returns those that failed to be read.
    fn add_known(&self, family: &mut Family) -> Vec<Arc<Process>> {
        let mut known = self.known.clone();
        known.retain(|known| family.is_new(known.pid));
        let pids = Vec::from_iter(known.iter().map(|known| known.pid));
        let with_command = family.rules.scope.query.needs_commands();
        let inspected = inspect(family.rules.reader, &pids, with_command);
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
        if !family.rules.scope.query.children {
            return Ok(());
        }
        let descent = self
            .descent
            .get_or_insert_with(|| Descent::new(family, None));
        descent.adopt_forks(family, &[])
    }

    fn state_of(
        &mut self,
        reader: &Reader,
        endpoint: Endpoint,
        listeners: &[Socket],
        members: &[Member],
    ) -> PortState {
        let inodes = Vec::from_iter(listeners.iter().map(|listener| listener.inode));
        let sockets = Sockets::new(listeners);
        let pids = Vec::from_iter(members.iter().map(|member| member.process.pid));
        let held = sockets.held_by(reader, &pids);
        if held.iter().flatten().any(|held| !held.is_empty()) {
            return PortState::Open;
        }
        let mut faults = held.iter().filter_map(|held| held.as_ref().err());
        if let Some(fault) = faults.find(|fault| fault.is_failure()) {
            return not_read(endpoint, fault);
        }
        if let Some(state) = self.outsiders.get(&inodes) {
            return state.clone();
        }

        let holders = match all_pids(reader) {
            Ok(pids) => sockets.holders_among(reader, &pids).pids,
            Err(problem) => return PortState::Unread(problem),
        };
        let holders = inspect(reader, &holders, true).into_iter();
        let holders = Vec::from_iter(holders.flatten().flatten());
        if !holders.is_empty() {
            let state = held_by_outsiders(&holders);
            self.outsiders.insert(inodes, state.clone());
            return state;
        }
        match held.iter().position(|held| *held == Err(Fault::Hidden)) {
            Some(hidden) => may_be_held_by(&members[hidden].process, endpoint),
            None => PortState::Stranger("a process that cannot be seen".into()),
        }
    }
}

impl Launched {
    /// Adds COMMAND and the orphans that it has left. One of them may fork and exit before it is
    /// pinned, so this goes on until it has caught one or the list has nothing new.
    fn add_own_children(self, family: &mut Family) -> Fact<()> {
        let known = family.members.len();
        while family.members.len() == known {
            let (own, children) = family.new_own_children()?;
            if children.is_empty() {
                break;
            }
            for child in family.inspect_descendants(&children).into_iter().flatten() {
                if self.has_left(&child, &own) {
                    family.add(child, None, false);
                }
            }
        }
        Ok(())
    }

    /// Hooks and checks stay in gracestop's session, and a shell may have left it older children.
    fn has_left(self, child: &Process, own: &Process) -> bool {
        let session = child.stat.session;
        let is_new = self.at.precedes(child.pid, &child.stat);
        session == Some(self.command) || session != own.stat.session && is_new
    }
}

/// A refusal only means that nothing matches yet: a pid file may be stale, or half written.
fn matches(rules: &SpareRules, look: &mut ServiceLook) -> Vec<Pinned> {
    let search = match search(rules, &[]) {
        Ok(search) if search.refusal.is_some() => return Vec::new(),
        Ok(search) => search,
        Err(problem) => {
            look.doubt = Some(problem);
            return Vec::new();
        }
    };
    let matches = matches_among(rules, search.candidates);
    let mut unknowns = (search.unknowns.into_iter())
        .chain(matches.unknowns)
        .chain(search.gap);
    look.doubt = unknowns.next().map(|unknown| unknown.problem);
    look.spared = matches.spared;
    matches.pins
}

fn with_roots(live: &[Arc<Process>], matched: &HashSet<Pid>) -> Vec<Member> {
    let parents: HashMap<Pid, Option<Pid>> = live
        .iter()
        .map(|process| (process.pid, process.stat.parent))
        .collect();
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

fn held_by_outsiders(holders: &[Pinned]) -> PortState {
    let is_manager =
        |holder: &Pinned| matches!(Manager::of(holder), Ok(Some(manager)) if manager.holds_ports);
    if holders.iter().any(is_manager) {
        return PortState::Open;
    }
    PortState::Stranger(name_some(holders.iter().map(|holder| &holder.process)))
}

fn may_be_held_by(hidden: &Process, endpoint: Endpoint) -> PortState {
    let message = format!(
        "something listens on {endpoint}, but the sockets of {hidden} cannot be seen; \
         run as root, or give --ready a URL"
    );
    let note = Note::new("hidden", message).about(hidden.pid);
    PortState::Unknowable(note.means(Outcome::Denied))
}

fn not_read(endpoint: Endpoint, fault: &Fault) -> PortState {
    let problem = Problem::unknown(format_args!("look up port {endpoint}"), fault);
    match fault {
        Fault::Unsupported(_) => PortState::Unknowable(problem),
        _ => PortState::Unread(problem),
    }
}

/// The listeners on these ports. That is far cheaper than a look, and shows when one is worth it.
pub fn listeners_now(reader: &Reader, ports: Vec<Port>) -> Fact<Vec<Socket>> {
    reader.one("the listeners", move |procs| {
        let mut listeners = Vec::new();
        for protocol in [Protocol::Tcp, Protocol::Udp] {
            if ports.iter().any(|port| port.protocol == protocol) {
                listeners.extend(procs.listeners(protocol, None)?);
            }
        }
        listeners.retain(|listener| ports.contains(&listener.port));
        Ok(listeners)
    })
}
