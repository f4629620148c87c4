//! The targets' clients: keeping new ones away, letting the others finish, and counting those that
//! are cut.

mod answers;
mod clients;
mod drain;
pub mod gate;
mod traffic;

use super::track::targets::Targets;
use crate::model::{GateMode, Plan, Requests};
use answers::Answers;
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
        let drain = plan.stop().and_then(|stop| stop.drain);
        let mode = match plan.restart() {
            Some(restart) if restart.holds_connections => Some(GateMode::Hold),
            // New connections are steered away.
            Some(restart) if restart.overlaps => None,
            _ => drain.map(|_| GateMode::Refuse),
        };
        Net {
            gate: Gatekeeper::new(mode),
            drain: Drain::new(drain),
            traffic: Traffic::default(),
        }
    }

    pub(super) fn answers(&mut self) -> &mut Answers {
        &mut self.drain.answers
    }

    /// Whether the targets had served a port, and have finished with all its connections.
    pub fn has_drained(&self) -> bool {
        self.drain.is_finished() && self.traffic.has_a_server()
    }

    /// `None` where they could not be counted.
    pub fn requests(&self, targets: &Targets) -> Option<Requests> {
        let was_drained = self.drain.limit().is_some();
        self.traffic
            .requests(targets, self.drain.answers.crossed(), was_drained)
    }

    /// For a stop of other targets than those that it has seen.
    pub(super) fn start_over(&mut self) {
        self.drain = Drain::new(self.drain.limit());
        self.traffic = Traffic::default();
    }
}
