//! Where the gate stands. A method that moves it returns the gate that has to be set.

use crate::{
    job::{outbox::Outbox, ready::Cordon},
    model::{
        Code, Gate, GateMode, GatePlan, Note, Outcome, Passage, Plan, Port, Side, Socket, name_some,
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
    pub plan: GatePlan,
    /// The gate has closed, and has lifted at most for some listeners, whose end closes it again.
    is_in_force: bool,
    /// Where the gate stands now.
    closed: Vec<Socket>,
    renew_at: Duration,
}

impl Gatekeeper {
    pub fn new(plan: &Plan) -> Gatekeeper {
        let Some(stop) = plan.stop() else {
            return Gatekeeper::default();
        };
        let mode = match plan.restart() {
            Some(restart) if restart.holds_connections => Some(GateMode::Hold),
            // New connections are steered away.
            Some(restart) if restart.overlaps => None,
            _ => stop.drain.and(Some(GateMode::Refuse)),
        };
        Gatekeeper {
            mode,
            has_drain: stop.drain_limit().is_some(),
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

    /// The ports at which the gate has closed, or would in a dry run.
    pub fn ports(&self) -> Vec<Port> {
        let ports = self.plan.places.iter().map(|place| place.port);
        Vec::from_iter(BTreeSet::from_iter(ports))
    }

    /// Where the clients wait for the new release. It need not have a port that the kernel may have chosen.
    pub fn cordon(&self) -> Cordon {
        let mut cordon = Cordon::default();
        if self.holds() {
            cordon.places = self.plan.places.clone();
            cordon.required = self.ports();
            cordon
                .required
                .retain(|port| !self.plan.ephemeral.contains(port));
        }
        cordon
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

    /// The gate as it would stand. `None` if it has no place.
    pub fn planned(&self) -> Option<Gate> {
        let places = self.plan.places.clone();
        let mode = self.mode?;
        (!places.is_empty()).then_some(Gate { places, mode })
    }

    pub fn note_closed(&mut self, now: Duration) {
        self.is_in_force = true;
        self.move_to(self.plan.places.clone(), now);
    }

    pub fn poll_renewal(&mut self, out: &mut Outbox) -> Option<Gate> {
        if !self.stands() || !out.poll_deadline(self.renew_at) {
            return None;
        }
        self.move_to(self.closed.clone(), out.now)
    }

    pub fn lift(&mut self, now: Duration) -> Option<Gate> {
        self.is_in_force = false;
        if !self.stands() {
            return None;
        }
        self.move_to(Vec::new(), now)
    }

    /// Lifts the gate for these listeners. It closes again where it had lifted for one that is not among
    /// them.
    pub fn lift_at(&mut self, listeners: &[Socket], now: Duration) -> Option<Gate> {
        let mut places = self.plan.places.clone();
        places.retain(|place| !listeners.iter().any(|listener| listener.overlaps(place)));
        if !self.is_in_force || places == self.closed {
            return None;
        }
        self.move_to(places, now)
    }

    /// A new release that is ready may lack a port whose clients have waited for it.
    pub fn warn_of_closed_ports(&self, listeners: &[Socket], out: &mut Outbox) {
        if !self.holds() {
            return;
        }
        let is_missed = |place: &&Socket| {
            !self.plan.unused.contains(&place.port) && !listeners.iter().any(|it| it.covers(place))
        };
        for missed in self.plan.places.iter().filter(is_missed) {
            let place = missed.endpoint();
            let message = format!(
                "nothing listens on {place} yet, and its connections are no longer held; \
                 to wait for it, add --ready {place}"
            );
            out.warn(Note::new(Code::NotListening, message));
        }
    }

    pub fn note_plan(&mut self, plan: GatePlan, out: &mut Outbox) {
        let places = &plan.places;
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
    }

    /// The gate could not be made, or has failed its rehearsal.
    pub fn note_refusal(&mut self, cause: &str, out: &mut Outbox) {
        self.plan.places.clear();
        self.do_without(cause, out);
    }

    /// The gate could not be moved or renewed, and so is gone.
    pub fn note_loss(&mut self, cause: &str, out: &mut Outbox) {
        self.closed.clear();
        self.is_in_force = false;
        warn_once(&format!("the gate has lifted early: {cause}"), out);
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

    fn move_to(&mut self, places: Vec<Socket>, now: Duration) -> Option<Gate> {
        self.closed = places.clone();
        self.renew_at = now + RENEWAL;
        let mode = self.mode?;
        Some(Gate { places, mode })
    }
}

/// The rehearsal may have said it already.
fn warn_once(message: &str, out: &mut Outbox) {
    let note = Note::new(Code::NoGate, message);
    if !out.journal.warnings.contains(&note) {
        out.warn(note);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    fn ports(gate: Option<Gate>) -> Option<Vec<u16>> {
        Some(gate?.places.iter().map(|it| it.port.number).collect())
    }

    fn planned(mode: GateMode) -> Gatekeeper {
        let mut gate = Gatekeeper {
            mode: Some(mode),
            has_drain: true,
            ..Gatekeeper::default()
        };
        let plan = GatePlan {
            places: vec![listener(80), listener(81)],
            ..GatePlan::default()
        };
        gate.note_plan(plan, &mut at(0));
        assert_eq!(ports(gate.planned()), Some(vec![80, 81]));
        gate
    }

    #[test]
    fn it_is_renewed_until_it_has_lifted_at_each_port() {
        let mut gate = planned(GateMode::Hold);
        gate.note_closed(millis(0));
        assert_eq!(ports(gate.poll_renewal(&mut at(0))), None);
        assert_eq!(
            ports(gate.lift_at(&[listener(80)], millis(0))),
            Some(vec![81])
        );

        assert_eq!(ports(gate.poll_renewal(&mut at(2000))), Some(vec![81]));
        assert_eq!(ports(gate.lift(millis(2000))), Some(vec![]));
        assert_eq!(ports(gate.poll_renewal(&mut at(9000))), None);
    }

    #[test]
    fn a_drain_can_do_without_it_and_a_hold_cannot() {
        let mut out = at(0);
        planned(GateMode::Refuse).note_refusal("no right", &mut out);
        assert_eq!(
            (warnings(&out), problems(&out)),
            (vec![Code::NoGate], vec![])
        );

        let mut out = at(0);
        planned(GateMode::Hold).note_refusal("no right", &mut out);
        assert_eq!(problems(&out), [(Outcome::Error, Code::NoGate)]);
    }
}
