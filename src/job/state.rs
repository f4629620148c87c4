//! The states of a job. Each verb takes its own path through them:
//!
//! ```text
//! list     Searching  Explaining
//! wait     Searching  Watching  Accounting  FinalLook; or with a check, Searching  Probing
//! stop     Searching  Rehearsing  Confirming  Hook  Gating  Draining  Drained  Asking...  Hook
//!          Dumping  Fencing  Killed  Accounting  Settling  FinalLook
//! restart  as stop, with Claiming after the search, and then Launching  Probing
//! managed  as stop or restart, with one Asking that sends nothing, and no Launching;
//!          below a start script, then FindingLeftovers  Asking
//! overlap  Searching  Claiming  Rehearsing  Confirming  Steering  Starting  Overlapping, and then as stop
//!          from the first Hook, with Rechecking before Asking, and Probing  Concluding at the end
//!          or to go back: Turning  SelectingRelease, and then as stop from Draining, with Concluding
//! run      Preparing  Supervising  Lingering, and then as stop from the first Hook
//! ```

use super::{
    protocol::{Countdown, StopCause},
    stop::round::Round,
};
use crate::model::{Hook, Signal};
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
    },
    /// Waiting for the connections that are busy already, while the gate is still open.
    AwaitingBusy {
        ends: Duration,
    },
    /// Waiting for the gate to close.
    Gating,
    Draining {
        ends: Duration,
    },
    /// Waiting to hear whether a request has come since the drain.
    Drained,
    /// A graceful step.
    Asking(Round),
    /// Waiting to hear whether what a manager has left is on its way out. The stop ends at this time.
    FindingLeftovers {
        ends: Duration,
    },
    /// `wait`, which sends nothing.
    Watching(Countdown),
    /// Waiting for the search for JVMs, which sets `ends`, and then for their dumps.
    Dumping {
        then: Stage,
        ends: Duration,
    },
    /// Waiting until no fork can escape KILL. `after` is the wait of an earlier KILL.
    Fencing {
        after: Option<Countdown>,
    },
    Killed(Countdown),
    /// Waiting for the diagnosis of the survivors.
    Diagnosing,
    /// Waiting for the exit statuses, and for the count of cut requests.
    Accounting,
    /// Waiting for `--stop-cmd` or a manager's client to end, since the targets did at this time.
    AwaitingAsker {
        since: Duration,
    },
    /// Waiting for a supervisor to restart the service, or for a doubt to clear up.
    Settling {
        ends: Duration,
    },
    FinalLook,
    /// Waiting to hear that the new release has been started.
    Launching,
    /// Waiting for a service to become ready.
    Probing,
    /// Waiting to hear that the old release keeps its clients, whoever else listens.
    Steering,
    /// As `Launching` and `Probing`, beside the old release.
    Starting,
    Overlapping,
    /// Waiting for one more round of checks, before the old release gets its first signal.
    Rechecking,
    /// Waiting for the last read about the old release, and then for the search for the new one.
    Turning,
    SelectingRelease,
    /// Waiting to hear what a release has taken with it.
    Concluding,
    Done,
}

/// A point in a stop at which it can go on after a wait.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// `run` has found what there is to stop.
    Takeover(StopCause),
    Overlap,
    Survey,
    PreStop,
    AwaitBusy,
    Gate,
    AfterDrain,
    Step(usize),
    /// The manager's client has failed.
    ClientFailed,
    BeforeKill,
    Force,
    Fence,
    /// The last deadline has passed, and no KILL follows.
    NoKill,
    GiveUp,
}

/// What the user is kept waiting for. A time is that at which the wait ends.
pub enum Waiting {
    /// After which signal, and what follows.
    Targets(Option<Signal>, Option<Countdown>),
    /// With the number of open connections.
    Drain(Option<usize>, Duration),
    Hook(Hook, Duration),
    /// For `--stop-cmd` or a manager's client, after the targets.
    Asker,
    /// The checks hold, and the release has to stay alive.
    Uptime(Duration),
    /// With what is missing.
    Readiness(Option<String>, Duration),
}

impl State {
    /// Whether it only goes on while some target is left that can be signalled or waited for.
    pub fn needs_targets(self) -> bool {
        use State::*;
        match self {
            Looking { .. }
            | Draining { .. }
            | Drained
            | Asking(_)
            | FindingLeftovers { .. }
            | Watching(_)
            | Dumping { .. } => true,
            Fencing { .. } | Killed(_) | Diagnosing => true,
            New | Searching | Explaining | Claiming | Rehearsing | Confirming { .. } => false,
            Preparing | Supervising | Lingering { .. } | Hook { .. } | Gating => false,
            AwaitingBusy { .. }
            | Steering
            | Starting
            | Overlapping
            | Rechecking
            | Turning
            | SelectingRelease => false,
            Accounting
            | AwaitingAsker { .. }
            | Settling { .. }
            | FinalLook
            | Launching
            | Probing
            | Concluding
            | Done => false,
        }
    }

    pub fn takes_looks(self) -> bool {
        self.needs_targets() || matches!(self, State::Hook { .. } | State::AwaitingBusy { .. })
    }

    /// Whether each target's fate has been decided.
    pub fn is_past_targets(self) -> bool {
        use State::*;
        matches!(
            self,
            Accounting
                | AwaitingAsker { .. }
                | Settling { .. }
                | FinalLook
                | Launching
                | Probing
                | Concluding
                | Done
        )
    }

    /// While a signal is yet to come, the time at which that is due.
    pub fn next_signal(self) -> Option<Duration> {
        use State::*;
        match self {
            Asking(round) => Some(round.countdown.ends),
            Hook { ends, .. }
            | AwaitingBusy { ends }
            | Draining { ends }
            | Dumping { ends, .. } => Some(ends),
            Fencing { .. } => Some(Duration::ZERO),
            _ => None,
        }
    }
}
