//! What a phase waits for. That decides what the user is shown, and which reads go on meanwhile.

use super::notice::Countdown;
use crate::model::{Hook, Signal};
use std::time::Duration;

/// A time is that at which the wait ends.
#[derive(Clone, Copy, Debug)]
pub enum Waiting {
    /// For a read in the background.
    Read,
    /// For a line on the terminal.
    Consent,
    /// For the command of `run`, or for what it has left.
    Command,
    /// For a look that shows the targets as they are now.
    Look,
    Hook(Hook, Duration),
    Drain(Duration),
    /// For the end of a graceful step, which has begun with this signal.
    Step(Option<Signal>, Countdown),
    /// For the JVMs to print their threads.
    Dump(Duration),
    /// Until no fork can escape KILL.
    Fence,
    /// For the targets to exit after this signal, with no other signal to come.
    Exits(Option<Signal>, Countdown),
    /// For `--stop-cmd` or a manager's client, after the targets.
    Asker,
    /// For the time of the next final look.
    Settling,
    /// For a service to become ready, or to stay so.
    Readiness,
}

impl Waiting {
    /// While a signal is yet to come, the time at which that is due.
    pub fn next_signal(self) -> Option<Duration> {
        match self {
            Waiting::Hook(_, ends) | Waiting::Drain(ends) | Waiting::Dump(ends) => Some(ends),
            Waiting::Step(_, countdown) => Some(countdown.ends),
            Waiting::Fence => Some(Duration::ZERO),
            _ => None,
        }
    }

    pub fn takes_looks(self) -> bool {
        self.next_signal().is_some() || matches!(self, Waiting::Look | Waiting::Exits(..))
    }
}
