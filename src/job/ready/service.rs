//! What is known of the service that is to become ready, and when to look at it again.

use super::{Job, accepting::Accepting};
use crate::{
    job::track::looks::pause_after,
    model::{
        Fact, Member, Pid, Port, PortState, Problem, Process, ServiceLook, Socket, Task,
        duration::FOREVER,
    },
};
use std::{sync::Arc, time::Duration};

const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const PAUSE_BETWEEN_LISTENERS: Duration = Duration::from_millis(10);
/// One look can miss a daemon in the middle of its forks.
const EMPTY_LOOKS: usize = 2;

#[derive(Default)]
pub struct Service {
    /// The latest.
    pub look: Option<ServiceLook>,
    /// Its topmost process, as last seen.
    pub head: Option<Arc<Process>>,
    /// Something of it has been seen, so that it has exited once nothing is left.
    pub was_seen: bool,
    /// It has been seen to listen on a port of the checks.
    pub has_listened: bool,
    pub accepting: Accepting,
    empty_looks: usize,

    /// Only a look that begins from now on will do.
    pub look_wanted: bool,
    /// Of the latest read of each kind that has ended.
    pub look_began: Duration,
    pub listeners_began: Duration,
    next_look: Duration,
    listeners: Vec<Socket>,
    next_listeners: Duration,
    /// Of the read that is under way.
    read_began: Duration,
    read_follows_command: bool,
}

impl Service {
    pub fn members(&self) -> &[Member] {
        self.look.as_ref().map_or(&[], |look| &look.members)
    }

    pub fn roots(&self) -> Vec<Pid> {
        let roots = self.look.iter().flat_map(ServiceLook::roots);
        roots.map(|root| root.process.pid).collect()
    }

    pub fn has_listener_on(&self, port: Port) -> bool {
        self.listeners.iter().any(|listener| listener.port == port)
    }

    pub fn has_match(&self) -> bool {
        self.members().iter().any(|member| member.matched)
    }

    pub fn has_exited(&self) -> bool {
        self.was_seen && self.empty_looks >= EMPTY_LOOKS
    }
}

impl Job {
    /// The live processes of the service that is to become ready, as last seen.
    pub fn service_members(&self) -> &[Member] {
        self.service.members()
    }

    /// Its topmost process, as last seen.
    pub fn service_head(&self) -> Option<&Process> {
        self.service.head.as_deref()
    }

    pub fn service_is_current(&self) -> bool {
        self.reads.is_idle() && !self.service.look_wanted
    }

    pub fn read_service_if_due(&mut self) {
        if !self.reads.is_idle() {
            return;
        }
        let mut ports = Vec::from_iter(self.plan.readiness.all_ports().chain(self.closed_ports()));
        if self.plan.readiness.needs_any_port {
            ports.extend(self.restart.old_listeners.iter().map(|old| old.port));
        }
        let untried = self.listeners_to_knock_on();
        self.service.read_began = self.now;
        self.service.read_follows_command = self.command.exit.is_some();
        if !ports.is_empty() && self.has_come(self.service.next_listeners) {
            self.read(Task::Listeners(ports.into_iter().map(Into::into).collect()));
        } else if self.service.look_wanted || self.has_come(self.service.next_look) {
            self.service.look_wanted = false;
            self.read(Task::Service(self.plan.readiness.clone()));
        } else if !untried.is_empty() && self.has_come(self.service.accepting.next_read()) {
            self.read(Task::Knock(untried));
        }
    }

    /// Those of a new release that have yet to accept. A connection to one that is behind the gate would
    /// wait for a second or more after that has lifted.
    fn listeners_to_knock_on(&self) -> Vec<Socket> {
        let Some(look) = self
            .service
            .look
            .as_ref()
            .filter(|_| self.plan.is_restart())
        else {
            return Vec::new();
        };
        let accepting = &self.service.accepting;
        let mut listeners = Vec::new();
        if !look.listeners.iter().any(|any| accepting.has_accepted(any)) {
            listeners.extend(&look.listeners);
        }
        for state in &look.ports {
            if let PortState::Open(listener) = *state {
                listeners.push(listener);
            }
        }
        listeners.retain(|it| accepting.unready_reason(it).is_some() && !self.is_gated(it));
        listeners
    }

    pub fn note_knocks(&mut self, answers: Vec<(Socket, Fact<bool>)>) {
        let began = self.service.read_began;
        self.service.accepting.note(answers, began, self.now);
    }

    fn after_pause(&self, pause: Duration) -> Duration {
        self.now + pause_after(self.now - self.service.read_began, pause)
    }

    pub fn note_listeners(&mut self, listeners: Fact<Vec<Socket>>) {
        self.service.next_listeners = self.after_pause(PAUSE_BETWEEN_LISTENERS);
        self.service.listeners_began = self.service.read_began;
        if let Ok(listeners) = &listeners {
            self.lift_gate_at(listeners);
        }
        match listeners {
            Ok(listeners) if listeners != self.service.listeners => {
                self.service.listeners = listeners;
                self.service.look_wanted = true;
                self.probing.retry_at = self.now;
            }
            Err(fault) if !fault.is_failure() => {
                self.service.next_listeners = FOREVER;
                if !self.plan.readiness.ports.is_empty() {
                    self.abort = Some(Problem::unknown("check a port", &fault));
                }
            }
            _ => {}
        }
    }

    pub fn note_service(&mut self, mut look: ServiceLook) {
        self.service.next_look = self.after_pause(PAUSE_BETWEEN_LOOKS);
        self.service.look_began = self.service.read_began;
        if !self.plan.is_restart() {
            self.spared = std::mem::take(&mut look.spared);
        }
        for state in &look.ports {
            if let PortState::Unknowable(problem) = state {
                self.abort = Some(problem.clone());
            }
        }

        self.service.was_seen |= self.shows_the_service(&look);
        self.service.has_listened |= !look.listeners.is_empty()
            || look
                .ports
                .iter()
                .any(|state| matches!(state, PortState::Open(_)));
        // Then COMMAND is no mere start script, even if it is all that has been seen.
        self.service.was_seen |= self.service.has_listened && !look.members.is_empty();
        let head = head_of(&look, self.launched());
        let is_new_head =
            head.is_some_and(|head| self.service_head().is_none_or(|old| old.pid != head.root));
        if let Some(head) = head {
            self.update_pidfile(head.root);
        }

        let service = &mut self.service;
        if let Some(head) = head {
            service.head = Some(Arc::clone(&head.process));
            service.empty_looks = 0;
        } else if look.doubt.is_none() {
            service.empty_looks += 1;
            service.look_wanted |= service.was_seen;
        }
        service.look = Some(look);
        if is_new_head {
            // Another restart could select it by other means.
            self.claim_service();
        }
    }

    /// COMMAND may be a start script, and what that runs on its way is not yet the service.
    fn shows_the_service(&self, look: &ServiceLook) -> bool {
        let Some(command) = self.launched() else {
            // A PID has no successor to wait for.
            return !look.members.is_empty() || !self.plan.may_respawn;
        };
        look.members.iter().any(
            |Member {
                 process, matched, ..
             }| {
                let is_a_step = process.is_shell_or_launcher() || process.is_bystander();
                process.pid != command
                    && (self.service.read_follows_command || *matched && !is_a_step)
            },
        )
    }

    /// A daemon may fail before any look has shown it.
    pub fn note_orphan_of_release(&mut self) {
        self.service.was_seen |= self.command.exit.is_some();
        self.service.empty_looks = 0;
        self.service.look_wanted = true;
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
