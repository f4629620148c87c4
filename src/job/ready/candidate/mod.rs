//! What is known of the *candidate*: the service that is to become ready. For a restart, that is the new release.

mod admission;
mod lack;

pub use admission::Admission;

use super::{accepting::Accepting, cordon::Cordon, life::Life, mains::Mains};
use crate::{
    job::outbox::Outbox,
    model::{
        Callee, Endpoint, Member, Outcome, Pid, Port, PortState, Problem, Process, Readiness,
        ServiceLook, Socket,
    },
    programs::kinds::DATA_STORES,
};
use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

/// A daemon may open its port first, and only then fork, take its title or write its pid file.
const TIME_TO_FORK: Duration = Duration::from_millis(100);
const TIME_TO_MATCH: Duration = Duration::from_secs(1);
/// A server may open its second port well after the first.
const TIME_TO_BIND: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Candidate {
    pub readiness: Readiness,
    /// Whether the selectors could match a process that has yet to start. A PID could not.
    pub may_come_to_match: bool,
    pub writes_pidfile: bool,
    /// Where the old release listened. `None` if there was nothing to stop.
    old_listeners: Option<Vec<Socket>>,
    pub cordon: Cordon,
    /// How many of the port checks the user has given. The others stand for ports of the old release.
    given_ports: usize,
    pub life: Life,
    /// `None` unless a manager has started the release.
    pub mains: Option<Mains>,
    /// The latest look.
    pub look: Option<ServiceLook>,
    /// The listeners on the ports that matter, whoever holds them.
    listeners: Option<Vec<Socket>>,
    pub accepting: Accepting,
    /// Whether the checks have held, so that clients may come to each listener that accepts.
    pub is_admitted: bool,
    /// A check has failed, so that it does depend on this release.
    pub has_failed_a_check: bool,
}

impl Candidate {
    /// A release that has been started has to serve where the old one did: on each port of the cordon, or
    /// else on some port. Only a check that asks no port does away with that.
    pub fn expect(&mut self, old_listeners: Option<Vec<Socket>>, cordon: Cordon) {
        let readiness = &mut self.readiness;
        match &self.mains {
            Some(mains) if readiness.has_no_check() && old_listeners.is_some() => {
                let ports = mains.service.ports_of_manager.iter();
                readiness.ports.extend(ports.copied().map(Endpoint::from));
            }
            _ => {}
        }
        self.given_ports = readiness.ports.len();
        let of_checks = Vec::from_iter(readiness.all_ports().filter(|&port| cordon.has(port)));
        for &port in cordon.required.iter().chain(&of_checks) {
            if readiness.ports.iter().all(|check| check.port != port) {
                readiness.ports.push(port.into());
            }
        }
        readiness.ignored = cordon.steered.clone();
        readiness.lists_listeners = cordon.exists();
        let asks_a_port =
            cordon.exists() || readiness.has_no_check() || readiness.urls().next().is_some();

        self.old_listeners = old_listeners;
        self.cordon = cordon;
        let old = self.old_listeners();
        self.readiness.counts_unix_sockets =
            !old.iter().any(Socket::is_tcp) && old.iter().any(Socket::is_unix);
        if asks_a_port {
            self.require_a_port();
        }
    }

    /// If the old release listened and no port is checked, the new one has to accept on some port.
    fn require_a_port(&mut self) {
        let had_tcp = self.old_listeners().iter().any(Socket::is_tcp);
        let readiness = &mut self.readiness;
        if (had_tcp || readiness.counts_unix_sockets) && readiness.ports.is_empty() {
            readiness.needs_any_port = true;
            readiness.lists_listeners = true;
        }
    }

    /// Whether COMMAND has been started, or a manager has come as far as that.
    pub fn is_a_release(&self) -> bool {
        self.life.command.is_some() || self.mains.is_some()
    }

    pub fn listeners(&self) -> &[Socket] {
        self.listeners.as_deref().unwrap_or_default()
    }

    pub fn has_seen(&self, listeners: &[Socket]) -> bool {
        self.listeners.as_deref() == Some(listeners)
    }

    pub fn has_seen_close(&self, listener: &Socket) -> bool {
        self.listeners.is_some() && !self.listeners().contains(listener)
    }

    /// The live processes, as last seen.
    pub fn members(&self) -> &[Member] {
        self.look.as_ref().map_or(&[], |look| &look.members)
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.members().iter().map(|it| it.process.pid).collect()
    }

    pub fn processes(&self) -> Vec<Arc<Process>> {
        self.members()
            .iter()
            .map(|it| Arc::clone(&it.process))
            .collect()
    }

    pub fn roots(&self) -> Vec<Pid> {
        let roots = self.look.iter().flat_map(ServiceLook::roots);
        roots.map(|root| root.process.pid).collect()
    }

    pub fn has_match(&self) -> bool {
        self.members().iter().any(|member| member.matched)
    }

    /// Whether the latest look has shown nothing of the candidate.
    pub fn is_gone(&self) -> bool {
        matches!(&self.look, Some(look) if look.members.is_empty())
    }

    pub fn is_a_data_store(&self) -> bool {
        let mut members = self.members().iter();
        members.any(|it| it.process.is_one_of(DATA_STORES))
    }

    /// `None` while the candidate may still become ready.
    pub fn how_it_has_ended(&self) -> Option<String> {
        if let Some(mains) = &self.mains {
            return mains.failure.clone();
        }
        if let Some(port) = self.look.as_ref().and_then(|look| look.late_port) {
            return Some(format!(
                "the old release has opened {port} only now, so no check can tell the releases apart; deploy again, now that it listens"
            ));
        }
        match self.look.as_ref().and_then(|look| look.intruder.as_ref()) {
            Some(intruder) => Some(format!(
                "{intruder} has opened another listener on the port, so no check can tell the releases apart"
            )),
            None => self.life.how_it_has_ended(),
        }
    }

    /// Whether all the listeners that the candidate had on some port are missing from these.
    pub fn has_lost_a_port(&self, open: &[Socket]) -> bool {
        let mut earlier = self.listeners().to_vec();
        earlier.retain(|it| {
            !self.cordon.steered.contains(it) && self.accepting.has_accepted_on(it.port)
        });
        let is_kept = |port| {
            earlier
                .iter()
                .any(|it| it.port == port && open.contains(it))
        };
        earlier.iter().any(|it| !is_kept(it.port))
    }

    pub fn why_it_may_be_hidden(&self) -> Option<&Problem> {
        let doubt = self.look.as_ref()?.doubt.as_ref()?;
        (self.is_gone() && doubt.outcome == Outcome::Denied).then_some(doubt)
    }

    /// How long the candidate must go on living once every check holds.
    pub fn time_to_steady(&self) -> Duration {
        let mut time = self.readiness.min_uptime;
        if self.is_a_release() && self.may_come_to_match && !self.has_match() {
            time = time.max(TIME_TO_MATCH);
        }
        if self.writes_pidfile {
            time = time.max(TIME_TO_FORK);
        }
        if !self.missing_listeners().is_empty() {
            time = time.max(TIME_TO_BIND);
        }
        time
    }

    pub fn ports_to_list(&self) -> Vec<Port> {
        let mut ports = Vec::from_iter(self.readiness.all_ports());
        ports.extend(self.cordon.places.iter().map(|place| place.port));
        if self.readiness.needs_any_port {
            ports.extend(self.old_listeners().iter().map(|old| old.port));
        }
        ports
    }

    /// The ports of the checks and of the old release, if the new one was never seen to listen.
    pub fn ports_never_bound(&self) -> BTreeSet<Port> {
        if !self.is_a_release() || self.life.has_listened {
            return BTreeSet::new();
        }
        let of_checks = self.readiness.ports.iter().map(|check| check.port);
        let old = self.old_listeners().iter().map(|old| old.port);
        old.chain(of_checks).collect()
    }

    /// The listeners that have yet to accept, and that readiness takes.
    pub fn listeners_to_knock_on(&self) -> Vec<Socket> {
        let is_due = |it: &Socket| self.not_accepting(it).is_some() || self.accepting.is_due(it);
        let mut listeners = self.own_listeners();
        let is_any_needed = self.readiness.needs_any_port && listeners.iter().all(is_due);
        let of_checks = Vec::from_iter(self.look.iter().flat_map(ServiceLook::open_ports));
        listeners.retain(|it| {
            let awaits_clients = self.cordon.has(it.port) && !self.accepting.has_accepted(it);
            is_due(it) && (is_any_needed || of_checks.contains(it) || awaits_clients)
        });
        listeners
    }

    /// Whether nothing listens on the ports of the checks. `None` if there are none.
    pub fn has_free_ports(&self) -> Option<bool> {
        let states = &self.look.as_ref()?.ports;
        let is_free = |state: &PortState| matches!(state, PortState::Closed);
        (!states.is_empty()).then(|| states.iter().all(is_free))
    }

    /// See `Life::note_look`.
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
        // A PID has no successor to wait for.
        self.life.was_seen |= self.life.command.is_none() && !self.may_come_to_match;
        let look = self.look.insert(look);
        self.life.note_look(look, follows_command)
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
        let Callee::ThisHost(port) = callee else {
            return;
        };
        self.require_a_port();
        let readiness = &mut self.readiness;
        let is_unvouched = readiness.ports.is_empty() && self.old_listeners.is_none();
        if is_unvouched && !readiness.called_ports.contains(&port.into()) {
            readiness.called_ports.push(port.into());
            readiness.lists_listeners = true;
        }
    }

    /// Each of the candidate's listeners that the latest look has shown, once.
    fn own_listeners(&self) -> Vec<Socket> {
        let mut own = HashSet::new();
        if let Some(look) = &self.look {
            own.extend(look.open_ports());
            own.extend(&look.listeners);
        }
        Vec::from_iter(own)
    }

    fn old_listeners(&self) -> &[Socket] {
        self.old_listeners.as_deref().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    fn started() -> Candidate {
        let mut service = Candidate::default();
        service.life.command = Some(pid(200));
        service.expect(Some(vec![listener(80)]), Cordon::default());
        service
    }

    fn look(service: &mut Candidate, pids: &[usize], listeners: Vec<Socket>) {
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
