//! What is known of the service that is to become ready.

use super::{accepting::Accepting, mains::Mains};
use crate::{
    job::outbox::Outbox,
    model::{
        Exit, Managed, Member, Outcome, Pid, Port, PortState, Problem, Process, Readiness,
        ServiceLook, Socket, Spared,
    },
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

/// The service that a restart has started.
pub struct Release {
    pub starter: Starter,
    pub old_listeners: Vec<Socket>,
    pub guard: Option<Guard>,
    pub writes_pidfile: bool,
}

pub enum Starter {
    /// With its name and PID, for messages.
    Command(Pid, String),
    Manager(Arc<Managed>),
}

/// Where clients are kept from the new release until it serves, by the gate or by steering.
pub struct Guard {
    pub ports: Vec<Port>,
    /// Those that it cannot do without.
    pub required: Vec<Port>,
    /// The listeners of an old release that still runs.
    pub steered: Vec<Socket>,
}

#[derive(Default)]
pub struct Service {
    readiness: Readiness,
    /// Whether the selectors could match a process that has yet to start. A PID could not.
    may_come_to_match: bool,
    release: Option<Release>,
    command_exit: Option<Exit>,
    /// For a release that a manager has started.
    pub(super) mains: Option<Mains>,

    /// The latest.
    look: Option<ServiceLook>,
    /// Those on the ports that matter, whoever holds them.
    listeners: Option<Vec<Socket>>,
    pub(super) accepting: Accepting,
    /// The guarded ports on which it has been seen to serve.
    admitted: BTreeSet<Port>,
    /// Its topmost process, as last seen.
    head: Option<Arc<Process>>,
    /// Something of it has been seen, so that it has exited once nothing is left.
    was_seen: bool,
    has_listened: bool,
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

    /// The new release has to serve where the old one did: on each port whose clients are held, or
    /// else, with no check, on some port.
    pub fn expect(&mut self, release: Release) {
        let readiness = &mut self.readiness;
        if let Some(guard) = &release.guard {
            let mut required = guard.required.clone();
            required.extend(
                readiness
                    .all_ports()
                    .filter(|port| guard.ports.contains(port)),
            );
            for port in required {
                if readiness.ports.iter().all(|check| check.port != port) {
                    readiness.ports.push(port.into());
                }
            }
            readiness.ignored = guard.steered.clone();
        }
        let is_guarded = release.guard.is_some();
        let had_tcp = release.old_listeners.iter().any(Socket::is_tcp);
        readiness.counts_unix_sockets =
            !had_tcp && release.old_listeners.iter().any(Socket::is_unix);
        readiness.needs_any_port = (had_tcp || readiness.counts_unix_sockets)
            && (readiness.has_no_check() || is_guarded && readiness.ports.is_empty());
        readiness.lists_listeners = readiness.needs_any_port || is_guarded;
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

    /// Whether there is a second listener on the address of this one of the old release.
    pub fn listens_beside(&self, old: &Socket) -> bool {
        self.listeners()
            .iter()
            .any(|new| new != old && new.can_share_with(old))
    }

    pub fn is_guarded(&self) -> bool {
        self.guarded_ports().next().is_some()
    }

    /// The guarded ports on which it accepts, and whose clients are still kept away.
    pub fn ports_to_admit(&self) -> BTreeSet<Port> {
        let accepts = |it: &Socket| {
            self.accepting.has_accepted(it)
                && self.listeners().iter().any(|open| open.inode == it.inode)
        };
        let mut ports = BTreeSet::from_iter(self.own_listeners().filter(accepts).map(|it| it.port));
        ports.retain(|port| {
            self.is_kept_from(*port) && self.unshared().all(|old| old.port != *port)
        });
        ports
    }

    pub fn admit(&mut self, port: Port) {
        self.admitted.insert(port);
    }

    pub fn admitted_listeners(&self) -> Vec<Socket> {
        let listeners = self.listeners().iter().copied();
        listeners
            .filter(|it| self.admitted.contains(&it.port))
            .collect()
    }

    /// Whether it has all its ports, and clients may come to each.
    pub fn is_admitted(&self) -> bool {
        let mut ports = self.readiness.ports.iter();
        self.has_its_ports() && !ports.any(|check| self.is_kept_from(check.port))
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

    pub fn head(&self) -> Option<&Process> {
        self.head.as_deref()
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

        if let Some(old) = self.unshared().next() {
            return Some(format!("it does not listen on {}", old.endpoint()));
        }

        let mut ports = self.readiness.ports.iter().zip(&look.ports);
        ports.find_map(|(place, state)| match state {
            PortState::Open(listener) => self.not_accepting(listener),
            PortState::Closed => Some(format!("nothing listens on {place}")),
            PortState::Stranger(who) => {
                Some(format!("{place} is held by {who}, and not by the service"))
            }
            PortState::Unread(it) | PortState::Unknowable(it) => Some(it.note.message.clone()),
        })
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
        for_its_processes.max(self.readiness.min_uptime)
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
        let has_accepted = self
            .own_listeners()
            .any(|it| self.accepting.has_accepted(&it));
        let is_any_needed = self.readiness.needs_any_port && !has_accepted;
        let of_checks = Vec::from_iter(self.look.iter().flat_map(ServiceLook::open_ports));
        let is_needed =
            |it: &Socket| is_any_needed || of_checks.contains(it) || self.is_kept_from(it.port);
        let listeners = self
            .own_listeners()
            .filter(|it| is_needed(it) && self.not_accepting(it).is_some());
        Vec::from_iter(HashSet::<Socket>::from_iter(listeners))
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
        let is_new = |it: &&Socket| !self.readiness.ignored.contains(it);
        let open = Vec::from_iter(listeners.iter().filter(is_new).map(|it| it.port));
        self.admitted.retain(|port| open.contains(port));
        self.listeners = Some(listeners);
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

    fn guarded_ports(&self) -> impl Iterator<Item = Port> {
        let guard = self.release.iter().flat_map(|it| &it.guard);
        guard.flat_map(|guard| &guard.ports).copied()
    }

    fn is_kept_from(&self, port: Port) -> bool {
        self.guarded_ports().any(|it| it == port) && !self.admitted.contains(&port)
    }

    /// The old release's listeners on the ports of the checks, beside which the new one has none.
    fn unshared(&self) -> impl Iterator<Item = &Socket> {
        let is_checked =
            |old: &&Socket| self.readiness.ports.iter().any(|&check| old.serves(check));
        self.readiness
            .ignored
            .iter()
            .filter(is_checked)
            .filter(|old| !self.listens_beside(old))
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
            old_listeners: vec![listener(80)],
            guard: None,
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
