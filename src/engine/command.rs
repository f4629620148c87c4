//! The command of `run`, and what gracestop's own signals mean for it.

use crate::{
    model::{Exit, Pid, Signal},
    os::{
        child::{Change, Child},
        terminal,
    },
};

pub struct Supervised {
    child: Option<Child>,
    pub exit: Option<Exit>,
    /// The signal that asked gracestop to stop it.
    pub request: Option<Signal>,
}

impl Supervised {
    pub const SIGNALS: [Signal; 7] =
        [Signal::CHLD, Signal::TERM, Signal::INT, Signal::QUIT, Signal::HUP, Signal::USR1, Signal::USR2];

    pub fn new(child: Child) -> Supervised {
        Supervised { child: Some(child), exit: None, request: None }
    }

    pub(super) fn receive(&mut self, signal: Signal, from_process: bool) {
        match signal {
            // The terminal has sent these to the command too.
            Signal::INT | Signal::QUIT if !from_process => {}
            Signal::INT | Signal::TERM => self.request = self.request.or(Some(signal)),
            _ => self.child.iter().for_each(|child| child.forward(signal)),
        }
    }

    pub(super) fn changed(&mut self, pid: Pid, change: &Change) {
        match *change {
            _ if self.child.as_ref().is_none_or(|child| child.pid() != pid) => {}
            Change::Ended(exit) => (self.child, self.exit) = (None, Some(exit)),
            Change::Suspended => terminal::suspend_if_in_foreground(),
        }
    }
}
