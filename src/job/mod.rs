//! One whole command, as a pure state machine: events go in, and effects come out. The job has no
//! clock and makes no system call. All times are since gracestop started.
//!
//! The work is done by the parts. `step` hands each event to the part that it is for, and
//! `transitions` then says which part goes on.

mod concerns;
mod ending;
mod journal;
mod log;
mod net;
mod outbox;
mod protocol;
mod ready;
mod restart;
mod run;
mod state;
mod step;
mod stop;
#[cfg(test)]
mod testing;
mod track;
mod transitions;
mod verdict;

pub use protocol::{
    Asker, Countdown, Effect, Event, Notice, Reply, Request, SendReason, StopCause,
};
pub use state::Waiting;
pub use stop::round::last_call_time;
pub use track::targets::Target;
pub use verdict::{Serving, Verdict};

use crate::model::{Plan, Query, Requests, Signal, Spared, duration::FOREVER};
use ending::Ending;
use journal::Journal;
use net::Net;
use outbox::Outbox;
use ready::Ready;
use restart::Restart;
use run::Run;
use state::State;
use std::time::Duration;
use stop::Stop;
use track::{Tracker, targets::Targets};

/// Anyone may read a part, but only a step can change one, since that takes the outbox. A part that
/// the verb does not have stays as it was made.
pub struct Job {
    plan: Plan,
    state: State,
    out: Outbox,

    pub tracker: Tracker,
    pub stop: Stop,
    pub net: Net,
    pub ending: Ending,
    pub restart: Restart,
    pub ready: Ready,
    run: Run,
}

impl Job {
    pub fn new(plan: Plan, query: &Query) -> Job {
        Job {
            state: State::New,
            out: Outbox::default(),
            tracker: Tracker::new(&plan, query),
            stop: Stop::new(&plan, query),
            net: Net::new(&plan),
            ending: Ending::new(&plan, query),
            restart: Restart::new(&plan),
            ready: Ready::new(&plan, query),
            run: Run::new(&plan),
            plan,
        }
    }

    /// When to step it with `Event::Time`, if nothing happens before.
    pub fn wake_at(&self) -> Duration {
        self.out.wake_at()
    }

    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Done)
    }

    #[cfg(test)]
    pub fn state(&self) -> String {
        format!("{:?} {:?}", self.state, self.ready.phase())
    }

    pub fn wants_answer(&self) -> bool {
        matches!(self.state, State::Confirming { yes: None })
    }

    /// What the user is kept waiting for.
    pub fn waiting(&self) -> Option<Waiting> {
        let targets = |after, countdown: Countdown| {
            let waiting = Waiting::Targets(after, countdown.if_it_ends());
            self.targets().any_live().then_some(waiting)
        };
        match self.state {
            State::Asking(round) => targets(
                Some(round.signal).filter(|_| round.is_sent()),
                round.countdown,
            ),
            State::Watching(countdown) => targets(None, countdown),
            State::Killed(countdown) => targets(Some(Signal::KILL), countdown),
            State::Draining { ends } | State::AwaitingBusy { ends } => {
                Some(Waiting::Drain(self.net.drain.open(), ends))
            }
            State::Hook { hook, ends } => Some(Waiting::Hook(hook, ends)),
            State::AwaitingAsker { .. } => Some(Waiting::Asker),
            State::Probing | State::Overlapping | State::Rechecking => {
                if let Some(ends) = self.ready.steady_at() {
                    return Some(if self.out.now() < ends {
                        Waiting::Uptime(ends)
                    } else {
                        Waiting::Readiness(None, FOREVER)
                    });
                }
                let reason = self.ready.last_failure().map(|it| it.cause);
                Some(Waiting::Readiness(reason, self.ready.deadline()))
            }
            _ => None,
        }
    }

    /// The time of the last step.
    pub fn elapsed(&self) -> Duration {
        self.out.now()
    }

    /// How long the stop has taken. In `run`, the time before the first signal is the command's.
    pub fn time_taken(&self) -> Duration {
        let began = self.out.first_signal().filter(|_| self.plan.is_run());
        self.out.now() - began.unwrap_or_default()
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn journal(&self) -> &Journal {
        &self.out.journal
    }

    pub fn targets(&self) -> &Targets {
        self.tracker.targets()
    }

    pub fn requests(&self) -> Option<Requests> {
        self.net.requests(self.targets())
    }

    pub fn spared(&self) -> &[Spared] {
        match self.plan {
            Plan::WaitUntilReady(_) => self.ready.service().spared(),
            _ => self.tracker.spared(),
        }
    }
}
