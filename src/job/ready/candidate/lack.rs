//! What the candidate lacks to be ready, by the latest look.

use super::Candidate;
use crate::model::{PortState, ServiceLook, Socket};

impl Candidate {
    pub fn has_its_ports(&self) -> bool {
        self.look.is_some() && self.unready_reason().is_none()
    }

    pub fn unready_reason(&self) -> Option<String> {
        self.lack(self.readiness.ports.len())
    }

    /// What the candidate's manager has yet to do. Clients do not wait for that.
    pub fn unfinished_start(&self) -> Option<String> {
        self.mains.as_ref()?.unready_reason()
    }

    /// Only so many of the port checks count.
    pub(super) fn lack(&self, ports: usize) -> Option<String> {
        let look = self.look.as_ref()?;
        self.lack_of_processes(look)
            .or_else(|| self.lack_of_any_port(look))
            .or_else(|| self.why_another_may_answer(look))
            .or_else(|| self.lack_of_steered_port())
            .or_else(|| self.lack_of_checked_port(look, ports))
    }

    fn lack_of_processes(&self, look: &ServiceLook) -> Option<String> {
        if !look.members.is_empty() || self.readiness.is_for_anyone {
            return None;
        }
        let name = &self.life.name_of_command;
        Some(match &look.doubt {
            Some(doubt) => doubt.note.message.clone(),
            None if self.mains.is_some() => "its manager shows no new process".into(),
            None if self.is_a_release() => format!("{name} has exited, and no process matches"),
            None => "no process matches".into(),
        })
    }

    fn lack_of_any_port(&self, look: &ServiceLook) -> Option<String> {
        let accepts = |listener| self.not_accepting(listener).is_none();
        if !self.readiness.needs_any_port || look.listeners.iter().any(accepts) {
            return None;
        }
        match look.listeners.first() {
            Some(listener) => self.not_accepting(listener),
            None => Some("it listens on no port, and the old release did".into()),
        }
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
        if !look.listeners.is_empty() || self.has_failed_a_check {
            return None;
        }
        Some(format!(
            "it listens on no port, and --ready-cmd asks {other}, which was there before it"
        ))
    }

    fn lack_of_steered_port(&self) -> Option<String> {
        let is_checked = |old: &Socket| self.readiness.ports.iter().any(|&it| old.serves(it));
        let mut unshared = self.cordon.unshared(self.listeners()).into_iter();
        let old = unshared.find(is_checked)?;
        Some(format!("it does not listen on {}", old.endpoint()))
    }

    fn lack_of_checked_port(&self, look: &ServiceLook, count: usize) -> Option<String> {
        let mut ports = self.readiness.ports.iter().zip(&look.ports).take(count);
        ports.find_map(|(place, state)| match state {
            PortState::Open(listener) => self.not_accepting(listener),
            PortState::Closed => Some(format!("nothing listens on {place}")),
            PortState::Stranger(who) => {
                Some(format!("{place} is held by {who}, and not by the service"))
            }
            PortState::Unread(it) | PortState::Unknowable(it) => Some(it.note.message.clone()),
        })
    }

    /// `wait` makes no connection.
    pub(super) fn not_accepting(&self, listener: &Socket) -> Option<String> {
        if !self.is_a_release() {
            return None;
        }
        self.accepting.unready_reason(listener)
    }
}
