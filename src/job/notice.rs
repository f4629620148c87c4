//! What the user is told while a command runs.

use crate::model::{Hook, Signal, TargetId, duration::FOREVER};
use std::time::Duration;

#[derive(Debug)]
pub enum Notice {
    Found(TargetId),
    /// By its index in `Job::spared`.
    Spared(usize),
    Gone(TargetId),
    /// Each delivery, at once.
    Delivered(Signal, Vec<TargetId>),
    /// The same, grouped for a log. A step that has an end comes with that.
    Sent(Signal, Vec<TargetId>, Option<Countdown>),
    /// By its index in `Journal::warnings`.
    Warning(usize),
    HookStarts(Hook),
    StopCmdStarts,
    AsksManager,
    /// The manager has stopped its main processes, and gracestop turns to the rest.
    StopsLeftovers,
    /// A step begins that sends nothing.
    OnlyWaiting(Option<Countdown>),
    Gated,
    /// For this long at most.
    Draining(Duration),
    /// For so many connections, with the gate still open, and for this long at most.
    AwaitingBusy(usize, Duration),
    /// So many more have gone out.
    LastAnswers(usize),
    /// New connections go to the new release, or to the old one again.
    Switched,
    GoingBack,
    Question,
    /// The first signal, and the targets that would get it.
    DryRun(Signal, Vec<TargetId>),
    /// `run` begins to stop what is left.
    Stopping(StopCause),
    /// A step begins whose first targets have had its signal with the process group.
    SentByOther(Signal, Option<Countdown>),
    /// `restart` has ended its stop, and goes on.
    OldReleaseGone,
    Launched,
    /// The check of this name cannot see the new release before that has clients.
    PutOff(String),
    /// Why the service is not ready, each time that changes.
    NotYet(String),
}

/// A wait for the targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Countdown {
    pub length: Duration,
    pub ends: Duration,
    /// The signal that follows. With none, gracestop gives up.
    pub next: Option<Signal>,
}

impl Countdown {
    pub fn starting(now: Duration, length: Duration, next: Option<Signal>) -> Countdown {
        Countdown {
            length,
            ends: now.saturating_add(length),
            next,
        }
    }

    pub fn if_it_ends(self) -> Option<Countdown> {
        (self.length != FOREVER).then_some(self)
    }
}

/// Why `run` stops its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    Limit(Duration),
    Signal(Signal),
    Leftovers,
}
