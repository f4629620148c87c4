//! When the gate closes, and when it lifts.

use crate::{
    job::{
        outbox::Outbox,
        protocol::{Notice, Request},
        track::targets::Targets,
    },
    model::{
        Code, Gate, GateMode, GatePlan, Note, Outcome, Passage, Port, Side, Socket, Task, name_some,
    },
};
use std::{collections::BTreeSet, time::Duration};

/// Early enough for a starved host.
const RENEWAL: Duration = Duration::from_secs(Gate::LEASE.as_secs() / 5);

#[derive(Default)]
pub struct Gatekeeper {
    /// `None` if the user wants no gate.
    mode: Option<GateMode>,
    /// Whether a drain follows. Without one, a gate that only refuses is not missed.
    has_drain: bool,
    phase: Phase,
    plan: GatePlan,
    /// Where the gate stands now.
    closed: Vec<Socket>,
    renew_at: Duration,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Rehearsing,
    Closing,
    Standing,
    Lifted,
}

impl Gatekeeper {
    pub fn new(mode: Option<GateMode>, has_drain: bool) -> Gatekeeper {
        Gatekeeper {
            mode,
            has_drain,
            ..Gatekeeper::default()
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.mode.is_some()
    }

    /// Whether new clients wait for the new release, and are not refused.
    pub fn holds(&self) -> bool {
        self.mode == Some(GateMode::Hold)
    }

    pub fn places(&self) -> &[Socket] {
        &self.plan.places
    }

    /// The ports at which the gate has closed, or would in a dry run.
    pub fn ports(&self) -> Vec<Port> {
        ports_of(&self.plan.places)
    }

    /// The ports whose clients wait for the new release, and that it cannot do without.
    pub fn held_ports(&self) -> Vec<Port> {
        let mut ports = self.ports();
        ports.retain(|port| self.holds() && !self.plan.ephemeral.contains(port));
        ports
    }

    pub fn stands(&self) -> bool {
        !self.closed.is_empty()
    }

    /// The way past it, while it stands.
    pub fn passage(&self) -> Option<Passage> {
        self.stands().then(|| Passage {
            side: Side::Old,
            places: self.closed.clone(),
            barred: Vec::new(),
        })
    }

    pub fn shared_ports(&self) -> &[Port] {
        &self.plan.shared
    }

    /// Finds out where it would stand, and whether it could be made.
    pub fn rehearse(&self, targets: &Targets, out: &mut Outbox) {
        if self.is_wanted() && !targets.is_empty() {
            let earlier = self.plan.places.clone();
            out.read(Task::PlanGate { earlier });
        }
    }

    /// It is planned anew, since the listeners may have changed.
    pub fn close(&mut self, targets: &Targets, out: &mut Outbox) {
        self.phase = Phase::Closing;
        self.rehearse(targets, out);
    }

    pub fn renew_if_due(&mut self, out: &mut Outbox) {
        if !self.closed.is_empty() && out.poll_deadline(self.renew_at) {
            self.set(self.closed.clone(), out);
        }
    }

    pub fn lift(&mut self, out: &mut Outbox) {
        if self.stands() {
            self.set(Vec::new(), out);
        }
        if let Phase::Standing = self.phase {
            self.phase = Phase::Lifted;
        }
    }

    /// It closes again where it had lifted for a listener that is not among these.
    pub fn lift_at(&mut self, listeners: &[Socket], out: &mut Outbox) {
        let mut places = self.plan.places.clone();
        places.retain(|place| !listeners.iter().any(|listener| listener.overlaps(place)));
        if places != self.closed && matches!(self.phase, Phase::Standing) {
            self.set(places, out);
        }
    }

    /// For when the new release is ready, and the gate is about to lift.
    pub fn warn_of_closed_ports(&self, listeners: &[Socket], out: &mut Outbox) {
        let is_missed = |place: &&Socket| {
            !self.plan.unused.contains(&place.port) && !listeners.iter().any(|it| it.covers(place))
        };
        let held = if self.holds() { self.places() } else { &[] };
        for place in held.iter().filter(is_missed).map(Socket::endpoint) {
            let message = format!(
                "nothing listens on {place} yet, and its connections are no longer held; \
                 to wait for it, add --ready {place}"
            );
            out.warn(Note::new(Code::NotListening, message));
        }
    }

    pub fn note_plan(&mut self, plan: GatePlan, out: &mut Outbox) {
        let places = plan.places.clone();
        let unix = name_some(plan.unix.iter());
        match &plan.obstacle {
            Some(obstacle) => self.do_without(obstacle, out),
            None if places.is_empty() && !plan.unix.is_empty() => {
                self.do_without(
                    &format!("the service listens only on {unix}, and a gate needs a TCP port"),
                    out,
                );
            }
            None if self.holds() && !plan.unix.is_empty() => {
                warn_once(
                    &format!("connections to {unix} are not held, since a gate needs a TCP port"),
                    out,
                );
            }
            // No error, or a release that has hung before it listens could never be replaced.
            None if places.is_empty() && (self.holds() || self.has_drain) => {
                warn_once(
                    "there is no gate, since no target listens on a TCP port",
                    out,
                );
            }
            None => {}
        }
        self.plan = plan;
        match self.phase {
            _ if places.is_empty() || out.journal.is_cut_short() => {}
            Phase::Rehearsing => out.ask(Request::RehearseGate(self.gate_at(places))),
            Phase::Closing | Phase::Standing | Phase::Lifted => self.set(places, out),
        }
    }

    pub fn note_result(&mut self, result: Result<(), String>, out: &mut Outbox) {
        match (result, self.phase) {
            (Ok(()), Phase::Closing) => {
                self.phase = Phase::Standing;
                out.announce(Notice::Gated);
            }
            (Ok(()), _) => {}
            (Err(cause), Phase::Rehearsing | Phase::Closing) => {
                self.closed.clear();
                self.plan.places.clear();
                self.do_without(&cause, out);
            }
            (Err(cause), Phase::Standing | Phase::Lifted) => {
                self.closed.clear();
                self.phase = Phase::Lifted;
                warn_once(&format!("the gate has lifted early: {cause}"), out);
            }
        }
    }

    fn do_without(&self, cause: &str, out: &mut Outbox) {
        if self.holds() {
            let message = format!("--hold-connections cannot make its gate: {cause}");
            out.journal
                .abort(Note::new(Code::NoGate, message).means(Outcome::Error));
        } else if self.has_drain {
            let message =
                format!("--drain cannot turn new connections away, and only waits: {cause}");
            warn_once(&message, out);
        }
    }

    fn set(&mut self, places: Vec<Socket>, out: &mut Outbox) {
        self.closed = places.clone();
        self.renew_at = out.now() + RENEWAL;
        out.ask(Request::SetGate(self.gate_at(places)));
    }

    fn gate_at(&self, places: Vec<Socket>) -> Gate {
        let mode = self.mode.expect("only a gate that is wanted has places");
        Gate { places, mode }
    }
}

/// The rehearsal may have said it already.
fn warn_once(message: &str, out: &mut Outbox) {
    let note = Note::new(Code::NoGate, message);
    if !out.journal.warnings().contains(&note) {
        out.warn(note);
    }
}

fn ports_of(places: &[Socket]) -> Vec<Port> {
    Vec::from_iter(BTreeSet::from_iter(places.iter().map(|place| place.port)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    /// The ports of each gate that has been asked for.
    fn gates(out: &mut Outbox) -> Vec<Vec<u16>> {
        let ports = |request| match request {
            Request::SetGate(gate) => Vec::from_iter(gate.places.iter().map(|it| it.port.number)),
            other => panic!("{other:?}"),
        };
        requests(out).into_iter().map(ports).collect()
    }

    fn closed(mode: GateMode, result: Result<(), String>) -> (Gatekeeper, Outbox) {
        let mut gate = Gatekeeper::new(Some(mode), true);
        let mut out = at(0);
        gate.close(master_with(0).targets(), &mut out);
        let places = vec![listener(80), listener(81)];
        gate.note_plan(
            GatePlan {
                places,
                ..GatePlan::default()
            },
            &mut out,
        );
        assert_eq!(gates(&mut out), [[80, 81]]);
        gate.note_result(result, &mut out);
        (gate, out)
    }

    #[test]
    fn it_is_renewed_until_it_has_lifted_at_each_port() {
        let (mut gate, mut out) = closed(GateMode::Hold, Ok(()));
        gate.renew_if_due(&mut out);
        gate.lift_at(&[listener(80)], &mut out);
        assert_eq!(gates(&mut out), [[81]]);

        let mut out = at(2000);
        gate.renew_if_due(&mut out);
        gate.lift(&mut out);
        assert_eq!(gates(&mut out), [vec![81], vec![]]);

        let mut out = at(9000);
        gate.renew_if_due(&mut out);
        assert!(gates(&mut out).is_empty());
    }

    #[test]
    fn a_drain_can_do_without_it_and_a_hold_cannot() {
        let (_, out) = closed(GateMode::Refuse, Err("no right".into()));
        assert_eq!(
            (warnings(&out), problems(&out)),
            (vec![Code::NoGate], vec![])
        );
        let (_, out) = closed(GateMode::Hold, Err("no right".into()));
        assert_eq!(problems(&out), [(Outcome::Error, Code::NoGate)]);
    }
}
