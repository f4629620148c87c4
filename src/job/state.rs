//! The states of a job. Each verb takes its own path through them:
//!
//! ```text
//! list     Searching  Explaining
//! wait     Searching  Watching  Accounting  FinalLook; or with a check, Searching  Probing
//! stop     Searching  Rehearsing  Confirming  Hook  Gating  Draining  Asking...  Hook  Dumping
//!          Fencing  Killed  Accounting  Settling  FinalLook
//! restart  as stop, with Claiming after the search, and then Launching  Probing  PostMortem
//! run      Preparing  Supervising  Lingering, and then as stop from the first Hook
//! ```

use super::{Countdown, StopCause, Waiting, stop::round::Round};
use crate::model::{Hook, Signal, duration::FOREVER};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub enum State {
    New,
    /// Waiting for the first search.
    Searching,
    /// Waiting for the facts of `list --explain`.
    Explaining,
    /// Waiting to hear that no other restart has the targets.
    Claiming,
    /// Waiting to hear that what follows the signals will work.
    Rehearsing,
    /// Waiting for an answer on the terminal.
    Confirming {
        yes: Option<bool>,
    },
    /// Waiting for the list of the children that `run` was given.
    Preparing,
    /// Waiting for the command of `run`.
    Supervising,
    /// Waiting for the descendants of a command that has exited.
    Lingering {
        ends: Duration,
    },
    /// Waiting for a look that shows the targets as they are now.
    Looking {
        then: Stage,
        ends: Duration,
    },
    Hook {
        hook: Hook,
        ends: Duration,
        is_over: bool,
    },
    /// Waiting for the gate to close.
    Gating,
    Draining {
        ends: Duration,
    },
    /// A graceful step.
    Asking(Round),
    /// `wait`, which sends nothing.
    Watching(Countdown),
    /// Waiting for the search for JVMs, which sets `ends`, and then for their dumps.
    Dumping {
        then: Stage,
        ends: Duration,
    },
    /// Waiting until no fork can escape KILL. `after` is the wait of an earlier KILL.
    Fencing {
        ends: Duration,
        after: Option<Countdown>,
    },
    Killed(Countdown),
    /// Waiting for the diagnosis of the survivors.
    Diagnosing,
    /// Waiting for the exit statuses, and for the count of cut requests.
    Accounting,
    /// Waiting for a supervisor to restart the service, or for a doubt to clear up.
    Settling {
        ends: Duration,
        then: Attempt,
    },
    FinalLook(Attempt),
    /// Waiting to hear that the new release has been started.
    Launching,
    /// Waiting for a service to become ready.
    Probing(Probe),
    /// Waiting to hear why a release that has exited may have failed.
    PostMortem,
    Done,
}

#[derive(Clone, Copy, Debug)]
pub enum Probe {
    /// For the service to live and have its ports, and for the pause after a failed check.
    Waiting,
    /// For one of `Readiness::checks`.
    Checking { index: usize, ends: Duration },
    /// For a look that shows that the service has outlived its checks.
    Confirming,
    /// It was ready at this time. It has to stay alive, and its processes may still be changing.
    Steadying(Duration),
}

/// A point in a stop at which it can go on after a wait.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// `run` has found what there is to stop.
    Takeover(StopCause),
    Survey,
    PreStop,
    Gate,
    Step(usize),
    BeforeKill,
    Force,
    Fence,
    /// The last deadline has passed, and no KILL follows.
    NoKill,
    GiveUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    First,
    Second,
}

impl State {
    /// Whether it only goes on while some target is left that can be signalled or waited for.
    pub fn needs_targets(self) -> bool {
        match self {
            State::Looking { .. }
            | State::Draining { .. }
            | State::Asking(_)
            | State::Watching(_)
            | State::Dumping { .. } => true,
            State::Fencing { .. } | State::Killed(_) | State::Diagnosing => true,
            State::New | State::Searching | State::Confirming { .. } | State::Hook { .. } => false,
            State::Preparing | State::Supervising | State::Lingering { .. } => false,
            State::Explaining | State::Claiming | State::Accounting | State::PostMortem => false,
            State::Settling { .. } | State::FinalLook(_) | State::Done => false,
            State::Rehearsing | State::Gating | State::Launching | State::Probing(_) => false,
        }
    }

    pub fn takes_looks(self) -> bool {
        self.needs_targets() || matches!(self, State::Hook { .. })
    }

    /// Whether each target's fate has been decided.
    pub fn is_past_targets(self) -> bool {
        matches!(
            self,
            State::Accounting
                | State::Settling { .. }
                | State::FinalLook(_)
                | State::Launching
                | State::Probing(_)
                | State::PostMortem
                | State::Done
        )
    }

    pub fn waiting(self) -> Option<Waiting> {
        let (after, countdown) = match self {
            State::Asking(round) => (Some(round.signal), round.countdown),
            State::Watching(countdown) => (None, countdown),
            State::Killed(countdown) => (Some(Signal::KILL), countdown),
            _ => return None,
        };
        Some(Waiting {
            after,
            countdown: (countdown.length != FOREVER).then_some(countdown),
        })
    }
}

impl Countdown {
    pub fn starting(now: Duration, length: Duration, next: Option<Signal>) -> Countdown {
        Countdown {
            length,
            ends: now.saturating_add(length),
            next,
        }
    }
}
