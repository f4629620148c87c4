//! The times of one graceful step.

use crate::{
    job::notice::Countdown,
    model::{Schedule, Signal, SignalHandling, duration::FOREVER},
};
use std::time::Duration;

/// The longest that a shell with a trap defers its children.
const TRAP_DEFERRAL: Duration = Duration::from_secs(10);
/// A target that would only die of the signal gets its last call this long before the end.
const LATE_CALL: Duration = Duration::from_millis(200);

/// A step that has begun.
#[derive(Clone, Copy, Debug)]
pub struct Rung {
    pub index: usize,
    pub signal: Signal,
    /// Whether a target that ignores the signal gets TERM in its place.
    pub falls_back_on_term: bool,
    /// Whether `--stop-cmd` stands for the signal, to those whose turn comes at once.
    pub has_stop_cmd: bool,
    pub countdown: Countdown,
    pub traps_end: Duration,
    /// `FOREVER` in a step that has none.
    pub last_call: Duration,
    pub late_call: Duration,
}

/// How long after its start the last step has its last call, if it has one.
pub fn last_call_time(schedule: &Schedule) -> Option<Duration> {
    let wait = schedule.steps.last()?.wait;
    (wait != FOREVER).then(|| wait - wait / 10)
}

impl Rung {
    pub fn new(schedule: &Schedule, index: usize, now: Duration) -> Rung {
        let step = schedule.steps[index];
        let following = schedule.steps.get(index + 1).map(|step| step.signal);
        let next = following.or(schedule.kill.map(|_| Signal::KILL));
        let countdown = Countdown::starting(now, step.wait, next);
        let last_call = match (following, last_call_time(schedule)) {
            (None, Some(time)) => now + time,
            _ => FOREVER,
        };
        Rung {
            index,
            signal: step.signal,
            falls_back_on_term: false,
            has_stop_cmd: false,
            countdown,
            traps_end: now + TRAP_DEFERRAL.min(step.wait / 3),
            last_call,
            late_call: last_call.max(countdown.ends.saturating_sub(LATE_CALL)),
        }
    }

    /// The signal goes out after all, and the deadline stays.
    pub fn take_back_from_stop_cmd(&mut self, now: Duration) {
        self.has_stop_cmd = false;
        if self.countdown.if_it_ends().is_some() {
            self.countdown.length = self.countdown.ends.saturating_sub(now);
        }
    }

    /// `None` if the step has begun with no signal.
    pub fn sent_signal(&self) -> Option<Signal> {
        let is_sent = self.signal != Signal::NONE && !self.has_stop_cmd;
        is_sent.then_some(self.signal)
    }

    pub fn signal_for(&self, handling: SignalHandling) -> Signal {
        if self.falls_back_on_term && handling.ignores(self.signal) {
            Signal::TERM
        } else {
            self.signal
        }
    }
}
