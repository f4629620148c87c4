//! What a phase waits for. That decides what the user is shown, and which reads go on meanwhile.

use super::notice::Countdown;
use crate::model::{Hook, Signal};
use std::time::Duration;

/// A time is that at which the wait ends.
#[derive(Clone, Copy, Debug)]
pub enum Waiting {
    /// A read runs in the background.
    Read,
    /// The user is to type a line.
    Consent,
    /// The command of `run`, or what it has left, is still running.
    Command,
    /// A look is to show the targets as they are now.
    Look,
    Hook(Hook, Duration),
    Drain(Duration),
    /// A graceful step is under way, which has begun with this signal.
    Step(Option<Signal>, Countdown),
    /// The JVMs print their threads.
    Dump(Duration),
    /// KILL waits until no fork can escape it.
    Fence,
    /// The targets are to exit after this signal, and no other signal follows.
    Exits(Option<Signal>, Countdown),
    /// `--stop-cmd` or a manager's client has outlasted the targets.
    Asker,
    /// The next final look is not due yet.
    Settling,
    /// The candidate is to become ready, or to stay so.
    Readiness,
}

impl Waiting {
    /// The time at which the next signal is due, if one is yet to come.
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
