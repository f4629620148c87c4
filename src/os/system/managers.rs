//! What systemd and the other managers can be asked.

use crate::model::{Call, Exit, Fact, Fault, Pid, Unit, UnitState, Written};

pub trait Managers {
    /// Runs a manager's client to its end. Only the end of its stderr is kept.
    fn ask_client(&self, _: &Call) -> Fact<(Exit, Written)> {
        Err(Fault::Unsupported("asking a manager"))
    }

    /// The systemd service that the process belongs to.
    fn unit(&self, _: Pid) -> Option<Unit> {
        None
    }

    fn unit_state(&self, _: &Unit) -> Fact<UnitState> {
        Err(Fault::Unsupported("asking systemd"))
    }

    /// The socket unit that listens on a port, and the services that it starts.
    /// `user` picks a user's own systemd.
    fn units_on_port(&self, _user: Option<u32>, _port: u16) -> Fact<Vec<Vec<u8>>> {
        Err(Fault::Unsupported("asking systemd"))
    }
}
