//! Looking at a service that is to become ready: what lives of it, and whether it has its ports.

use crate::{
    model::{
        Endpoint, Fact, Fault, Inode, Member, Note, Outcome, Pid, Port, PortState, Problem,
        Process, Readiness, ServiceLook, Socket, Unknown, name_some,
    },
    observe::{
        births::Moment,
        managers::holds_port_for,
        net::sockets::{Sockets, listeners_of, listeners_on},
        pinned::{Pinned, inspect},
        scope::Scope,
        select::{
            choose::matches_among,
            search::{all_pids, search},
        },
        spare::SpareRules,
        track::{descent::Descent, family::Family},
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
    /// The holders of other listeners. Finding them reads every process.
    outsiders: HashMap<Vec<Inode>, Vec<Pinned>>,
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

    pub fn look(&mut self, reader: &Reader, scope: &Scope, readiness: &Readiness) -> ServiceLook {
        let mut look = self.look_at_ports(reader, scope, &readiness.ports);
        if readiness.needs_any_port {
            let pids = Vec::from_iter(look.members.iter().map(|member| member.process.pid));
            let listeners = listeners_of(reader, &pids).into_iter().flatten().flatten();
            let mut seen = HashSet::new();
            look.listeners = listeners
                .filter(|it| it.is_tcp() && seen.insert(it.inode))
                .collect();
        }
        look
    }

    fn look_at_ports(&mut self, reader: &Reader, scope: &Scope, ports: &[Endpoint]) -> ServiceLook {
        // The listeners come first, so that whoever has opened one is there for the search.
        let all = listeners_on(reader, ports);
        let serving = |port: Endpoint| {
            let all = all.as_ref().map_err(Fault::clone)?.iter();
            Ok(all
                .filter(|listener| listener.serves(port))
                .copied()
                .collect())
        };
        let listeners = Vec::from_iter(ports.iter().map(|&port| (port, serving(port))));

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
            let mut matches = matches(&rules, &mut look);
            if let Some(launched) = self.launched {
                launched.drop_older(&mut matches);
            }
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
            Ok(listeners) if scope.query.selectors.is_empty() => open(listeners[0], *endpoint),
            Ok(listeners) => self.state_of(
                &SpareRules::new(reader, scope),
                *endpoint,
                listeners,
                members,
            ),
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
        rules: &SpareRules,
        endpoint: Endpoint,
        listeners: &[Socket],
        members: &[Member],
    ) -> PortState {
        let reader = rules.reader;
        let inodes = Vec::from_iter(listeners.iter().map(|listener| listener.inode));
        let sockets = Sockets::new(listeners);
        let pids = Vec::from_iter(members.iter().map(|member| member.process.pid));
        let held = sockets.held_by(reader, &pids);
        let is_held = |listener: &&Socket| {
            held.iter()
                .flatten()
                .any(|held| held.contains(&listener.inode))
        };
        if let Some(&listener) = listeners.iter().find(is_held) {
            return open(listener, endpoint);
        }
        let mut faults = held.iter().filter_map(|held| held.as_ref().err());
        if let Some(fault) = faults.find(|fault| fault.is_failure()) {
            return not_read(endpoint, fault);
        }
        let holders = self.outsiders.entry(inodes).or_default();
        if holders.is_empty() {
            let pids = match all_pids(reader) {
                Ok(pids) => sockets.holders_among(reader, &pids).pids,
                Err(problem) => return PortState::Unread(problem),
            };
            holders.extend(inspect(reader, &pids, true).into_iter().flatten().flatten());
        }
        let service = Vec::from_iter(members.iter().map(|member| &*member.process));
        if holders
            .iter()
            .any(|holder| holds_port_for(rules, holder, &service))
        {
            return open(listeners[0], endpoint);
        }
        if !holders.is_empty() {
            return PortState::Stranger(name_some(holders.iter().map(|holder| &holder.process)));
        }
        match held.iter().position(|held| *held == Err(Fault::Hidden)) {
            Some(hidden) => may_be_held_by(&members[hidden].process, endpoint),
            None => PortState::Stranger("a process that cannot be seen".into()),
        }
    }
}

impl Launched {
    /// An old release that was still starting may come to match now, and so may the workers that it
    /// forks. Each match comes after its parent.
    fn drop_older(self, matches: &mut Vec<Pinned>) {
        let mut older = HashSet::new();
        matches.retain(|found| {
            let has_older_parent = found
                .stat
                .parent
                .is_some_and(|parent| older.contains(&parent));
            let is_new = self.at.precedes(found.pid, &found.stat) && !has_older_parent;
            if !is_new {
                older.insert(found.pid);
            }
            is_new
        });
    }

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

fn open(listener: Socket, check: Endpoint) -> PortState {
    let address = check.address.filter(|address| !address.is_unspecified());
    PortState::Open(Socket {
        address: address.unwrap_or(listener.address),
        ..listener
    })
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
    listeners_on(
        reader,
        &Vec::from_iter(ports.into_iter().map(Endpoint::from)),
    )
}

/// Those of the ports that only closed connections hold. What cannot be read only costs a hint.
pub fn ports_in_time_wait(reader: &Reader, ports: Vec<Port>) -> Vec<Port> {
    let listeners = listeners_now(reader, ports.clone()).unwrap_or_default();
    let closed = reader.one("the closed connections", |procs| procs.time_waits());
    let closed = HashSet::<Port>::from_iter(closed.iter().flatten().map(|socket| socket.port));
    let is_free = |port: &Port| listeners.iter().all(|listener| listener.port != *port);
    ports
        .into_iter()
        .filter(|port| closed.contains(port) && is_free(port))
        .collect()
}
