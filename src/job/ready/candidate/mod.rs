//! What is known of the service that is to become ready.

mod admission;

pub use admission::Admission;

use super::{accepting::Accepting, cordon::Guard, mains::Mains};
use crate::{
    job::outbox::Outbox,
    model::{
        Callee, Endpoint, Exit, Managed, Member, Outcome, Pid, Port, PortState, Problem, Process,
        Readiness, ServiceLook, Socket, Spared,
    },
    programs::kinds::DATA_STORES,
};
use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

/// One look can miss a daemon in the middle of its forks.
const EMPTY_LOOKS: usize = 2;
/// A daemon may open its port first, and only then fork, take its title or write its pid file.
const TIME_TO_FORK: Duration = Duration::from_millis(100);
const TIME_TO_MATCH: Duration = Duration::from_secs(1);
/// A server may open its second port well after the first.
const TIME_TO_BIND: Duration = Duration::from_secs(3);

/// The service that a restart has started.
pub struct Release {
    pub starter: Starter,
    /// False if there was nothing to stop.
    pub has_an_old_one: bool,
    pub old_listeners: Vec<Socket>,
    pub guard: Guard,
    pub writes_pidfile: bool,
}

pub enum Starter {
    /// With its name and PID, for messages.
    Command(Pid, String),
    Manager(Arc<Managed>),
}

#[derive(Default)]
pub struct Service {
    readiness: Readiness,
    /// Whether the selectors could match a process that has yet to start. A PID could not.
    may_come_to_match: bool,
    release: Option<Release>,
    /// How many of the port checks the user has given. The others stand for ports of the old release.
    given_ports: usize,
    command_exit: Option<Exit>,
    /// For a release that a manager has started.
    pub(super) mains: Option<Mains>,

    /// The latest.
    look: Option<ServiceLook>,
    /// Those on the ports that matter, whoever holds them.
    listeners: Option<Vec<Socket>>,
    pub accepting: Accepting,
    /// Whether the checks have held, so that clients may come to each listener that accepts.
    is_admitted: bool,
    /// Its topmost process, as last seen.
    head: Option<Arc<Process>>,
    /// Something of it has been seen, so that it has exited once nothing is left.
    was_seen: bool,
    has_listened: bool,
    /// A check has failed, so that it does depend on this release.
    has_failed_a_check: bool,
    empty_looks: usize,
}

impl Service {
    pub fn new(readiness: Readiness, may_come_to_match: bool) -> Service {
        Service {
            readiness,
            may_come_to_match,
            ..Service::default()
        }
    }

    /// The new release has to serve where the old one did: on each port whose clients are kept away,
    /// or else on some port. Only a check that asks no port does away with that.
    pub fn expect(&mut self, release: Release) {
        let readiness = &mut self.readiness;
        let guard = &release.guard;
        match &release.starter {
            Starter::Manager(service) if readiness.has_no_check() && release.has_an_old_one => {
                readiness
                    .ports
                    .extend(service.ports_of_manager.iter().copied().map(Endpoint::from));
            }
            _ => {}
        }
        self.given_ports = readiness.ports.len();
        let of_checks = Vec::from_iter(readiness.all_ports().filter(|&port| guard.has(port)));
        for &port in guard.required.iter().chain(&of_checks) {
            if readiness.ports.iter().all(|check| check.port != port) {
                readiness.ports.push(port.into());
            }
        }
        readiness.ignored = guard.steered().to_vec();

        let is_guarded = !guard.places.is_empty();
        let had_tcp = release.old_listeners.iter().any(Socket::is_tcp);
        readiness.counts_unix_sockets =
            !had_tcp && release.old_listeners.iter().any(Socket::is_unix);
        readiness.lists_listeners = is_guarded;
        if is_guarded || readiness.has_no_check() || readiness.urls().next().is_some() {
            require_a_port(readiness, &release);
        }
        if let Starter::Manager(service) = &release.starter {
            self.mains = Some(Mains::new(Arc::clone(service)));
        }
        self.release = Some(release);
    }

    /// For the checks after the old release has gone.
    pub fn forget_min_uptime(&mut self) {
        self.readiness.min_uptime = Duration::ZERO;
    }

    pub fn is_a_release(&self) -> bool {
        self.release.is_some()
    }

    pub fn readiness(&self) -> &Readiness {
        &self.readiness
    }

    pub fn listeners(&self) -> &[Socket] {
        self.listeners.as_deref().unwrap_or_default()
    }

    pub fn has_seen(&self, listeners: &[Socket]) -> bool {
        self.listeners.as_deref() == Some(listeners)
    }

    pub fn has_seen_close(&self, listener: &Socket) -> bool {
        self.listeners
            .as_ref()
            .is_some_and(|open| !open.contains(listener))
    }

    pub fn has_its_ports(&self) -> bool {
        self.was_looked_at() && self.unready_reason().is_none()
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.members()
            .iter()
            .map(|member| member.process.pid)
            .collect()
    }

    pub fn head(&self) -> Option<&Arc<Process>> {
        self.head.as_ref()
    }

    /// Its live processes, as last seen.
    pub fn members(&self) -> &[Member] {
        self.look.as_ref().map_or(&[], |look| &look.members)
    }

    pub fn spared(&self) -> &[Spared] {
        self.look.as_ref().map_or(&[], |look| &look.spared)
    }

    pub fn roots(&self) -> Vec<Pid> {
        let roots = self.look.iter().flat_map(ServiceLook::roots);
        roots.map(|root| root.process.pid).collect()
    }

    pub fn has_match(&self) -> bool {
        self.members().iter().any(|member| member.matched)
    }

    pub fn was_looked_at(&self) -> bool {
        self.look.is_some()
    }

    /// Whether the latest look has shown nothing of it.
    pub fn is_gone(&self) -> bool {
        self.was_looked_at() && self.members().is_empty()
    }

    pub fn has_exited(&self) -> bool {
        self.was_seen && self.empty_looks >= EMPTY_LOOKS
    }

    pub fn has_command_exited(&self) -> bool {
        self.command_exit.is_some()
    }

    /// `None` while it may still become ready.
    pub fn how_it_has_ended(&self) -> Option<String> {
        if let Some(mains) = &self.mains {
            return mains.failure().cloned();
        }
        if let Some(intruder) = self.look.as_ref().and_then(|look| look.intruder.as_ref()) {
            return Some(format!(
                "{intruder} has opened another listener on the port, so no check can tell the releases apart"
            ));
        }
        let head = self.head().filter(|head| Some(head.pid) != self.command());
        let failure = self.command_exit.filter(|&exit| exit != Exit::Code(0));
        Some(match (self.name_of_command(), failure, head) {
            (Some(name), Some(exit), _) => format!("{name} {exit}"),
            _ if !self.has_exited() => return None,
            (.., Some(head)) => format!("{head} has exited"),
            (Some(name), ..) => format!("all that {name} started has exited"),
            (None, ..) => "no process matches, and a PID has no successor".into(),
        })
    }

    /// What the latest look shows to be missing.
    pub fn unready_reason(&self) -> Option<String> {
        self.lack(self.readiness.ports.len())
    }

    /// The same, with only so many of the port checks.
    fn lack(&self, ports: usize) -> Option<String> {
        let look = self.look.as_ref()?;
        if look.members.is_empty() && !self.readiness.is_for_anyone {
            return Some(match (&look.doubt, self.name_of_command()) {
                (Some(doubt), _) => doubt.note.message.clone(),
                (None, Some(name)) => format!("{name} has exited, and no process matches"),
                (None, None) if self.mains.is_some() => "its manager shows no new process".into(),
                (None, None) => "no process matches".into(),
            });
        }
        let reasons = look.listeners.iter().map(|it| self.not_accepting(it));
        let if_none_accepts = Option::<Vec<_>>::from_iter(reasons);
        if let Some(reasons) = if_none_accepts.filter(|_| self.readiness.needs_any_port) {
            let no_port = || "it listens on no port, and the old release did".into();
            return Some(reasons.into_iter().next().unwrap_or_else(no_port));
        }

        if let Some(reason) = self.why_another_may_answer(look) {
            return Some(reason);
        }

        let is_checked = |old: &Socket| self.readiness.ports.iter().any(|&it| old.serves(it));
        let unshared = self.guard().map(|guard| guard.unshared(self.listeners()));
        if let Some(old) = unshared.into_iter().flatten().find(is_checked) {
            return Some(format!("it does not listen on {}", old.endpoint()));
        }

        let mut ports = self.readiness.ports.iter().zip(&look.ports).take(ports);
        ports.find_map(|(place, state)| match state {
            PortState::Open(listener) => self.not_accepting(listener),
            PortState::Closed => Some(format!("nothing listens on {place}")),
            PortState::Stranger(who) => {
                Some(format!("{place} is held by {who}, and not by the service"))
            }
            PortState::Unread(it) | PortState::Unknowable(it) => Some(it.note.message.clone()),
        })
    }

    /// With nothing to stop, the selectors may have missed the old release. A command that asks a port
    /// would then hold, at once and whatever becomes of the new one.
    fn why_another_may_answer(&self, look: &ServiceLook) -> Option<String> {
        let (port, other) = look.callee.as_ref()?;
        if look.listeners.iter().any(|own| own.port == *port) {
            return Some(format!(
                "it shares {port} with {other}, which the selectors have missed"
            ));
        }
        (look.listeners.is_empty() && !self.has_failed_a_check).then(|| {
            format!(
                "it listens on no port, and --ready-cmd asks {other}, which was there before it"
            )
        })
    }

    pub fn note_failed_check(&mut self) {
        self.has_failed_a_check = true;
    }

    pub fn is_a_data_store(&self) -> bool {
        self.members()
            .iter()
            .any(|it| it.process.is_one_of(DATA_STORES))
    }

    /// Whether all the listeners that it had on some port are missing from these.
    pub fn has_lost_a_port(&self, open: &[Socket]) -> bool {
        let mut earlier = self.listeners().to_vec();
        earlier.retain(|it| !self.readiness.ignored.contains(it));
        let is_kept = |port: Port| {
            earlier
                .iter()
                .any(|it| it.port == port && open.contains(it))
        };
        let is_its_own = |port: Port| self.accepting.has_accepted_on(port);
        earlier
            .iter()
            .any(|it| is_its_own(it.port) && !is_kept(it.port))
    }

    /// What its manager has yet to do. Clients do not wait for that.
    pub fn unfinished_start(&self) -> Option<String> {
        self.mains.as_ref()?.unready_reason()
    }

    /// `wait` makes no connection.
    fn not_accepting(&self, listener: &Socket) -> Option<String> {
        self.release.as_ref()?;
        self.accepting.unready_reason(listener)
    }

    pub fn why_it_may_be_hidden(&self) -> Option<&Problem> {
        let doubt = self.look.as_ref()?.doubt.as_ref();
        doubt.filter(|doubt| self.is_gone() && doubt.outcome == Outcome::Denied)
    }

    /// How long it must go on living once every check holds.
    pub fn time_to_steady(&self) -> Duration {
        let for_its_processes = match &self.release {
            Some(_) if self.may_come_to_match && !self.has_match() => TIME_TO_MATCH,
            Some(release) if release.writes_pidfile => TIME_TO_FORK,
            _ => Duration::ZERO,
        };
        let for_its_ports = if self.missing_listeners().is_empty() {
            Duration::ZERO
        } else {
            TIME_TO_BIND
        };
        for_its_processes
            .max(for_its_ports)
            .max(self.readiness.min_uptime)
    }

    pub fn ports_to_list(&self) -> Vec<Port> {
        let mut ports = Vec::from_iter(self.readiness.all_ports().chain(self.guarded_ports()));
        ports.extend(self.old_ports().filter(|_| self.readiness.needs_any_port));
        ports
    }

    /// The ports of the checks and of the old release, if the new one was never seen to listen.
    pub fn ports_never_bound(&self) -> BTreeSet<Port> {
        let of_checks = self.readiness.ports.iter().map(|check| check.port);
        let has_none = self.release.is_some() && !self.has_listened;
        self.old_ports()
            .chain(of_checks)
            .filter(|_| has_none)
            .collect()
    }

    /// Those that have yet to accept, and that it takes.
    pub fn listeners_to_knock_on(&self) -> Vec<Socket> {
        let is_due = |it: &Socket| self.not_accepting(it).is_some() || self.accepting.is_due(it);
        let is_any_needed =
            self.readiness.needs_any_port && self.own_listeners().all(|it| is_due(&it));
        let of_checks = Vec::from_iter(self.look.iter().flat_map(ServiceLook::open_ports));
        let is_needed = |it: &Socket| {
            let awaits_clients = self.guards(it.port) && !self.accepting.has_accepted(it);
            is_any_needed || of_checks.contains(it) || awaits_clients
        };
        let listeners = self
            .own_listeners()
            .filter(|it| is_needed(it) && is_due(it));
        Vec::from_iter(HashSet::<Socket>::from_iter(listeners))
    }

    /// Whether nothing listens on the ports of the checks. `None` if there are none.
    pub fn has_free_ports(&self) -> Option<bool> {
        let states = &self.look.as_ref()?.ports;
        let is_free = |state: &PortState| matches!(state, PortState::Closed);
        (!states.is_empty()).then(|| states.iter().all(is_free))
    }

    /// `follows_command` if the look began after COMMAND had exited. Returns whether it takes
    /// another look to be sure that the service has exited.
    pub fn note_look(
        &mut self,
        look: ServiceLook,
        follows_command: bool,
        out: &mut Outbox,
    ) -> bool {
        for state in &look.ports {
            if let PortState::Unknowable(problem) = state {
                out.journal.abort(problem.clone());
            }
        }
        self.has_listened |= !look.listeners.is_empty() || look.open_ports().next().is_some();
        self.was_seen |= self.is_shown_by(&look, follows_command);

        let head = head_of(&look, self.command());
        let is_empty = head.is_none() && look.doubt.is_none();
        if let Some(head) = head {
            self.head = Some(Arc::clone(&head.process));
            self.empty_looks = 0;
        }
        self.empty_looks += usize::from(is_empty);
        self.look = Some(look);
        is_empty && self.was_seen
    }

    /// COMMAND may be a start script, and what that runs on its way is not yet the service.
    fn is_shown_by(&self, look: &ServiceLook, follows_command: bool) -> bool {
        let Some(command) = self.command() else {
            // A PID has no successor to wait for.
            return !look.members.is_empty() || !self.may_come_to_match;
        };
        look.members.iter().any(|member| {
            let process = &member.process;
            let is_a_step = process.is_shell_or_launcher() || process.is_bystander();
            let is_work = follows_command || member.matched && !is_a_step;
            self.has_listened || process.pid != command && is_work
        })
    }

    pub fn note_listeners(&mut self, listeners: Vec<Socket>) {
        self.listeners = Some(listeners);
        if !self.is_beside_the_old() && self.serving_listeners().is_empty() {
            // A listener that takes the place of the last one has to pass the checks again.
            self.is_admitted = false;
        }
    }

    /// A command that asks a port of this host may be answered by another process than the release.
    pub fn note_call(&mut self, callee: Callee) {
        let (Callee::ThisHost(port), Some(release)) = (callee, &self.release) else {
            return;
        };
        let readiness = &mut self.readiness;
        require_a_port(readiness, release);
        let is_unvouched = readiness.ports.is_empty() && !release.has_an_old_one;
        if is_unvouched && !readiness.called_ports.contains(&port.into()) {
            readiness.called_ports.push(port.into());
            readiness.lists_listeners = true;
        }
    }

    pub fn note_command_exit(&mut self, exit: Exit) {
        self.command_exit = Some(exit);
    }

    /// A daemon may fail before any look has shown it.
    pub fn note_orphan(&mut self) {
        self.was_seen |= self.has_command_exited();
        self.empty_looks = 0;
    }

    fn own_listeners(&self) -> impl Iterator<Item = Socket> {
        self.look
            .iter()
            .flat_map(|look| look.open_ports().chain(look.listeners.iter().copied()))
    }

    fn guard(&self) -> Option<&Guard> {
        Some(&self.release.as_ref()?.guard)
    }

    fn guards(&self, port: Port) -> bool {
        self.guard().is_some_and(|guard| guard.has(port))
    }

    fn guarded_ports(&self) -> impl Iterator<Item = Port> {
        let places = self.guard().into_iter().flat_map(|guard| &guard.places);
        places.map(|place| place.port)
    }

    fn command(&self) -> Option<Pid> {
        match self.release.as_ref()?.starter {
            Starter::Command(pid, _) => Some(pid),
            Starter::Manager(_) => None,
        }
    }

    fn name_of_command(&self) -> Option<&str> {
        match &self.release.as_ref()?.starter {
            Starter::Command(_, name) => Some(name),
            Starter::Manager(_) => None,
        }
    }

    fn old_ports(&self) -> impl Iterator<Item = Port> {
        let listeners = self.release.iter().flat_map(|it| &it.old_listeners);
        listeners.map(|listener| listener.port)
    }
}

/// If the old release listened and no port is checked, the new one has to accept on some port.
fn require_a_port(readiness: &mut Readiness, release: &Release) {
    let had_tcp = release.old_listeners.iter().any(Socket::is_tcp);
    if (had_tcp || readiness.counts_unix_sockets) && readiness.ports.is_empty() {
        readiness.needs_any_port = true;
        readiness.lists_listeners = true;
    }
}

/// Of several roots, COMMAND counts, then one with a match at or below it, and then the oldest.
fn head_of(look: &ServiceLook, command: Option<Pid>) -> Option<&Member> {
    let has_match = |root: &Member| {
        let mut members = look.members.iter();
        members.any(|member| member.matched && member.root == root.root)
    };
    look.roots().min_by_key(|root| {
        let is_command = Some(root.root) == command;
        (
            !is_command,
            !has_match(root),
            root.process.stat.start,
            root.root,
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    fn started() -> Service {
        let mut service = Service::new(Readiness::default(), true);
        service.expect(Release {
            starter: Starter::Command(pid(200), "start.sh (200)".into()),
            has_an_old_one: true,
            old_listeners: vec![listener(80)],
            guard: Guard::default(),
            writes_pidfile: false,
        });
        service
    }

    fn look(service: &mut Service, pids: &[usize], listeners: Vec<Socket>) {
        let member = |&number: &usize| Member {
            process: process(number, "shop"),
            root: pid(number),
            matched: true,
        };
        let members = pids.iter().map(member).collect();
        let look = ServiceLook {
            members,
            listeners,
            ..ServiceLook::default()
        };
        service.note_look(look, false, &mut at(0));
    }

    #[test]
    fn after_a_release_that_listened_the_new_one_has_to_accept() {
        let mut service = started();

        look(&mut service, &[200], Vec::new());
        assert!(service.unready_reason().unwrap().contains("no port"));
        look(&mut service, &[200], vec![listener(81)]);
        assert!(service.unready_reason().unwrap().contains("accepted no"));
        service
            .accepting
            .note(vec![(listener(81), Ok(true))], millis(0), &at(0));
        assert_eq!(service.unready_reason(), None);
    }

    #[test]
    fn it_has_exited_only_once_it_has_been_seen_and_two_looks_are_empty() {
        let mut service = started();
        look(&mut service, &[], Vec::new());
        look(&mut service, &[], Vec::new());
        look(&mut service, &[201], Vec::new());
        look(&mut service, &[], Vec::new());
        assert_eq!(service.how_it_has_ended(), None);
        look(&mut service, &[], Vec::new());
        assert_eq!(service.how_it_has_ended().unwrap(), "shop (201) has exited");
    }
}
