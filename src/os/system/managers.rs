//! What systemd and the other managers can be asked.

use crate::model::{Call, Exit, Fact, Fault, Pid, Unit, Written};

pub trait Managers {
    /// Runs a manager's client to its end. Only the end of its stderr is kept.
    fn ask_client(&self, _: &Call) -> Fact<(Exit, Written)> {
        Err(Fault::Unsupported("asking a manager"))
    }

    /// The systemd service that the process belongs to.
    fn unit(&self, _: Pid) -> Option<Unit> {
        None
    }
}
