//! The targets' clients: keeping new ones away, letting the others finish, and counting those that
//! are cut.

mod drain;
pub mod gate;
mod traffic;

use crate::model::{GateMode, Plan};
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
            _ => drain.map(|_| GateMode::Refuse),
        };
        Net {
            gate: Gatekeeper::new(mode),
            drain: Drain::new(drain),
            traffic: Traffic::default(),
        }
    }

    /// Whether the targets had served a port, and have finished with all its connections.
    pub fn has_drained(&self) -> bool {
        self.drain.is_finished() && self.traffic.has_a_server()
    }
}
