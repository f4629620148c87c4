//! The targets' clients: keeping new ones away, letting the others finish, and counting those that
//! are cut.

mod drain;
pub mod gate;
mod traffic;

use super::{outbox::Outbox, track::targets::Targets};
use crate::model::{GateMode, Plan, Requests};
use drain::Drain;
use gate::Gatekeeper;
use traffic::Traffic;

pub struct Net {
    pub gate: Gatekeeper,
    pub drain: Drain,
    pub traffic: Traffic,
}

impl Net {
    pub fn new(plan: &Plan) -> Net {
        let drain = Drain::new(plan.stop());
        let mode = match plan.restart() {
            Some(restart) if restart.holds_connections => Some(GateMode::Hold),
            // New connections are steered away.
            Some(restart) if restart.overlaps => None,
            _ => plan
                .stop()
                .and_then(|stop| stop.drain)
                .map(|_| GateMode::Refuse),
        };
        Net {
            gate: Gatekeeper::new(mode, drain.limit().is_some()),
            drain,
            traffic: Traffic::default(),
        }
    }

    /// Whether the targets had served a port, and have finished with all its connections.
    pub fn has_drained(&self) -> bool {
        self.drain.is_finished() && self.traffic.has_a_server()
    }

    /// `None` where they could not be counted.
    pub fn requests(&self, targets: &Targets) -> Option<Requests> {
        let was_drained = self.drain.limit().is_some();
        let mut requests = self.traffic.requests(targets, was_drained)?;
        // The kernel's counters miss a request that comes after the close, but may have the same one.
        let missed = self
            .drain
            .last_answers
            .crossed()
            .saturating_sub(requests.crossed);
        requests.crossed += missed;
        requests.cut += missed + self.drain.last_answers.stranded();
        Some(requests)
    }

    /// For a stop of other targets than those that it has seen.
    pub(super) fn start_over(&mut self, out: &mut Outbox) {
        self.drain.start_over(out);
        self.traffic = Traffic::default();
    }
}
