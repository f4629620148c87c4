//! What the user is told while a command runs.

use crate::model::{Hook, Signal, TargetId, duration::FOREVER};
use std::time::Duration;

#[derive(Debug)]
pub enum Notice {
    Found(TargetId),
    /// The number is an index into `Job::spared`.
    Spared(usize),
    Gone(TargetId),
    /// A signal has gone out. This is told at once.
    Delivered(Signal, Vec<TargetId>),
    /// A signal has gone out. This is told in groups, for a log, and with the end of the step if it has
    /// one.
    Sent(Signal, Vec<TargetId>, Option<Countdown>),
    /// The number is an index into `Journal::warnings`.
    Warning(usize),
    HookStarts(Hook),
    StopCmdStarts,
    AsksManager,
    /// The manager has stopped its main processes, and gracestop turns to the rest.
    StopsLeftovers,
    /// A step begins that sends nothing.
    OnlyWaiting(Option<Countdown>),
    Gated,
    /// The drain begins, and lasts this long at most.
    Draining(Duration),
    /// The gate stays open while so many connections are busy, and for this long at most.
    AwaitingBusy(usize, Duration),
    /// So many more last answers have gone out.
    LastAnswers(usize),
    /// New connections go to the new release, or to the old one again.
    Switched,
    GoingBack,
    Question,
    /// A stop would begin with this signal, to these targets.
    DryRun(Signal, Vec<TargetId>),
    /// `run` begins to stop what is left.
    Stopping(StopCause),
    /// A step begins whose first targets have had its signal already.
    SentByOther(Signal, Option<Countdown>),
    /// `restart` has ended its stop, and goes on.
    OldReleaseGone,
    Launched,
    /// The old code is back in its place, and the second try begins.
    StartsAgain,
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
    /// `restart` has gone, and has left a release that has no clients.
    Loser,
}
