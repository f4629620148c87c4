//! When the gate closes, and when it lifts.

use crate::{
    job::{
        Job,
        protocol::{Notice, Request},
        state::State,
    },
    model::{Code, Gate, GatePlan, Manner, Note, Outcome, Port, Socket, Task},
};
use std::time::Duration;

/// Early enough for a starved host.
const RENEWAL: Duration = Duration::from_secs(Gate::LEASE.as_secs() / 5);

#[derive(Default)]
pub struct Gating {
    pub plan: GatePlan,
    /// Where the gate stands now.
    closed: Vec<Socket>,
    renew_at: Duration,
}

impl Job {
    /// The ports at which the gate stands, or would in a dry run.
    pub fn gated_ports(&self) -> Vec<Port> {
        ports_of(&self.gating.plan.places)
    }

    /// The ports whose clients wait for the new release, and that it cannot do without.
    pub fn held_ports(&self) -> Vec<Port> {
        let mut ports = self.gated_ports();
        ports.retain(|port| {
            self.plan.holds_connections() && !self.gating.plan.ephemeral.contains(port)
        });
        ports
    }

    pub fn is_gated(&self, listener: &Socket) -> bool {
        self.gating
            .closed
            .iter()
            .any(|place| place.overlaps(listener))
    }

    pub fn closed_ports(&self) -> Vec<Port> {
        ports_of(&self.gating.closed)
    }

    /// What is found is tried in `State::Rehearsing`, and done in `State::Gating`.
    pub fn plan_gate(&mut self) {
        if self.plan.has_gate() && !self.targets.is_empty() {
            self.read(Task::PlanGate {
                earlier: self.gating.plan.places.clone(),
            });
        }
    }

    pub fn note_gate_plan(&mut self, plan: GatePlan) {
        self.gating.plan = plan;
        let places = self.gating.plan.places.clone();
        match self.gating.plan.obstacle.clone() {
            Some(obstacle) => self.do_without_gate(&obstacle),
            // No error, or a release that has hung before it listens could never be replaced.
            None if places.is_empty() => {
                self.warn_of_gate("there is no gate, since no target listens on a TCP port".into());
            }
            None => {}
        }
        if places.is_empty() || self.is_cut_short() {
            return;
        }
        if let State::Gating = self.state {
            self.set_gate(places);
        } else {
            self.ask_for(Request::RehearseGate(self.gate_at(places)));
        }
    }

    pub fn note_gate_result(&mut self, result: Result<(), String>) {
        match (result, self.state) {
            (Ok(()), State::Gating) => self.announce(Notice::Gated),
            (Ok(()), _) => {}
            (Err(cause), State::Rehearsing | State::Gating) => {
                self.gating.closed.clear();
                self.gating.plan.places.clear();
                self.do_without_gate(&cause);
            }
            (Err(cause), _) => {
                self.gating.closed.clear();
                self.warn(Note::new(
                    Code::NoGate,
                    format!("the gate has lifted early: {cause}"),
                ));
            }
        }
    }

    fn do_without_gate(&mut self, cause: &str) {
        if self.plan.holds_connections() {
            let message = format!("--hold-connections cannot make its gate: {cause}");
            self.abort = Some(Note::new(Code::NoGate, message).means(Outcome::Error));
        } else {
            self.warn_of_gate(format!(
                "--drain cannot turn new connections away, and only waits: {cause}"
            ));
        }
    }

    /// The rehearsal may have said it already.
    fn warn_of_gate(&mut self, message: String) {
        let note = Note::new(Code::NoGate, message);
        if !self.warnings.contains(&note) {
            self.warn(note);
        }
    }

    /// Renews the gate, or lifts it once its time is over.
    pub fn tend_gate(&mut self) {
        if self.gating.closed.is_empty() {
            return;
        }
        if self.is_done() || self.state.is_past_targets() && !self.plan.holds_connections() {
            self.set_gate(Vec::new());
        } else if self.has_come(self.gating.renew_at) {
            self.set_gate(self.gating.closed.clone());
        }
    }

    pub fn lift_gate_at(&mut self, listeners: &[Socket]) {
        let mut places = self.gating.closed.clone();
        places.retain(|place| !listeners.iter().any(|listener| listener.overlaps(place)));
        if places != self.gating.closed {
            self.set_gate(places);
        }
    }

    /// For when the new release is ready, and the gate is about to lift.
    pub fn warn_of_closed_ports(&mut self) {
        for place in self.gating.closed.clone() {
            if !self.gating.plan.unused.contains(&place.port) {
                let message = format!(
                    "nothing listens on {place} yet, and its connections are no longer held; \
                     to wait for it, add --ready {place}",
                    place = place.endpoint()
                );
                self.warn(Note::new(Code::NotListening, message));
            }
        }
    }

    fn set_gate(&mut self, places: Vec<Socket>) {
        self.gating.closed = places.clone();
        self.gating.renew_at = self.now + RENEWAL;
        self.ask_for(Request::SetGate(self.gate_at(places)));
    }

    fn gate_at(&self, places: Vec<Socket>) -> Gate {
        let manner = if self.plan.holds_connections() {
            Manner::Hold
        } else {
            Manner::Refuse
        };
        Gate { places, manner }
    }
}

fn ports_of(places: &[Socket]) -> Vec<Port> {
    let mut ports = Vec::from_iter(places.iter().map(|place| place.port));
    ports.sort_unstable();
    ports.dedup();
    ports
}
