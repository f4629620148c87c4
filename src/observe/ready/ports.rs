//! Whether a service has the ports of its checks.

use crate::{
    model::{
        Code, Endpoint, Fact, Fault, Member, Note, Outcome, PortState, Process, ServiceLook, Socket,
    },
    observe::{
        context::Context,
        managers::listens_for,
        net::{
            owners::{Owners, owners_of},
            rivals::name_owners,
        },
        pinned::Pinned,
        select::ports::not_looked_up,
    },
};
use std::collections::HashMap;

#[derive(Default)]
pub struct PortChecker {
    /// The owners of listeners that are not the service's own. Finding them reads every process.
    outsiders: HashMap<Vec<Socket>, Vec<Pinned>>,
}

impl PortChecker {
    /// `listeners` are those on all the checks' ports.
    pub fn states(
        &mut self,
        context: &Context,
        checks: &[Endpoint],
        listeners: &Fact<Vec<Socket>>,
        look: &ServiceLook,
    ) -> Vec<PortState> {
        let state = |&check: &Endpoint| match listeners {
            Ok(all) => {
                let serving = all.iter().filter(|listener| listener.serves(check));
                self.state(context, check, serving.copied().collect(), &look.members)
            }
            Err(fault) => not_read(check, fault),
        };
        checks.iter().map(state).collect()
    }

    fn state(
        &mut self,
        context: &Context,
        check: Endpoint,
        listeners: Vec<Socket>,
        members: &[Member],
    ) -> PortState {
        let Some(&first) = listeners.first() else {
            return PortState::Closed;
        };
        if context.scope.query.selectors.is_empty() {
            return open(first, check);
        }

        let service = Vec::from_iter(members.iter().map(|member| &*member.process));
        let pids = Vec::from_iter(service.iter().map(|process| process.pid));
        let owners = Owners::of(context.reader, &listeners, &pids);
        if let Some(&own) = listeners.iter().find(|listener| owners.has(listener)) {
            return open(own, check);
        }
        if let Some((_, fault)) = owners.unread().find(|(_, fault)| fault.is_failure()) {
            return not_read(check, fault);
        }

        let strangers = self.outsiders.entry(listeners.clone()).or_default();
        if strangers.is_empty() {
            match owners_of(context, &listeners) {
                Ok(all) => *strangers = all,
                Err(problem) => return PortState::Unread(problem),
            }
        }
        let is_its_manager = |it: &Pinned| listens_for(context, it, &service);
        if strangers.iter().any(is_its_manager) {
            return open(first, check);
        }
        let hidden = owners.unread().next().map(|(pid, _)| pid);
        match service.iter().find(|process| Some(process.pid) == hidden) {
            Some(hidden) if strangers.is_empty() => may_be_taken_by(hidden, check),
            _ => PortState::Stranger(name_owners(strangers)),
        }
    }
}

fn open(listener: Socket, check: Endpoint) -> PortState {
    let mut addresses = check.addresses_at(&listener).flatten();
    PortState::Open(listener.at_address(addresses.find(|it| !it.is_unspecified())))
}

fn may_be_taken_by(hidden: &Process, endpoint: Endpoint) -> PortState {
    let message = format!(
        "something listens on {endpoint}, but the sockets of {hidden} cannot be seen; \
         run as root, or give --ready a URL"
    );
    let note = Note::new(Code::Hidden, message).about(hidden.pid);
    PortState::Unknowable(note.means(Outcome::Denied))
}

fn not_read(endpoint: Endpoint, fault: &Fault) -> PortState {
    let problem = not_looked_up(&[endpoint], fault);
    match fault {
        Fault::Unsupported(_) => PortState::Unknowable(problem),
        _ => PortState::Unread(problem),
    }
}
