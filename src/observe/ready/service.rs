//! Looking at a service that is to become ready: what lives of it, and whether it has its ports.

use super::{members::Members, others, ports::PortChecker};
use crate::{
    model::{PortState, Readiness, ServiceLook},
    observe::{
        context::Context,
        net::listeners::{listeners_of, listeners_on},
    },
};

/// What is carried from one look to the next.
#[derive(Default)]
pub struct ServiceTracker {
    members: Members,
    ports: PortChecker,
    finish: others::FinishScript,
}

impl ServiceTracker {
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
        look.late_port = others::late_port(context, readiness);
        look.callee = others::callee(context, readiness, &look);
        look
    }

    fn look_at_ports(&mut self, context: &Context, readiness: &Readiness) -> ServiceLook {
        let query = &context.scope.query;
        // The listeners come first, so that whoever has opened one is there for the search.
        let mut listeners = listeners_on(context.reader, &readiness.ports);
        if let Ok(listeners) = &mut listeners {
            listeners.retain(|it| !readiness.ignored.contains(it));
        }
        let mut with_ports = |mut look: ServiceLook| {
            look.ports = self
                .ports
                .states(context, &readiness.ports, &listeners, &look);
            look
        };

        if context.situation.runner.is_some() {
            let mut look = self.members.follow(context, Vec::new());
            // The next restart finds the release through its runner, whatever it is called.
            look.members.iter_mut().for_each(|it| it.matched = true);
            return with_ports(look);
        }
        if let Some(service) = &context.scope.managed {
            let mut look = self.members.ask_manager(context, service);
            look.is_finishing = look.members.is_empty() && self.finish.is_running(context, service);
            return with_ports(look);
        }
        if query.selectors.is_empty() {
            return with_ports(ServiceLook::default());
        }
        // A search of all processes is slow on a crowded host, and what is known may be enough.
        if self.members.has_had_matches() && !query.is_exact() {
            let look = with_ports(self.members.follow(context, Vec::new()));
            let has_match = look.members.iter().any(|member| member.matched);
            let is_stranger = |state: &PortState| matches!(state, PortState::Stranger(_));
            if has_match && !look.ports.iter().any(is_stranger) {
                return look;
            }
        }
        with_ports(self.members.search(context))
    }
}
