//! The time for which a release that is ready has to stay so. Its checks go on meanwhile.

use crate::job::outbox::Outbox;
use std::time::Duration;

const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
const FAILURES_IN_A_ROW: usize = 2;

pub struct Soak {
    /// When the checks first held.
    since: Duration,
    /// A round that begins at this time or later has to pass.
    ends: Duration,
    /// When the latest round began, and when the latest one that has passed did.
    last_round: Duration,
    last_pass: Duration,
    failures: usize,
}

impl Soak {
    pub fn new(now: Duration, length: Duration) -> Soak {
        Soak {
            since: now,
            ends: now.saturating_add(length),
            last_round: now,
            last_pass: now,
            failures: 0,
        }
    }

    pub fn since(&self) -> Duration {
        self.since
    }

    pub fn is_over(&self) -> bool {
        self.last_pass >= self.ends && self.failures == 0
    }

    /// Whether a round that began now would have more to say than the last one.
    pub fn is_stale(&self, now: Duration) -> bool {
        now > self.last_pass + PAUSE_BETWEEN_ROUNDS
    }

    /// Another round has to pass.
    pub fn extend(&mut self, now: Duration) {
        self.ends = now;
    }

    /// True if one is to begin now.
    pub fn poll_round(&mut self, out: &mut Outbox) -> bool {
        let mut due = self.last_round + PAUSE_BETWEEN_ROUNDS;
        if self.last_round < self.ends {
            due = due.min(self.ends);
        }
        let is_due = out.poll_deadline(due) && out.is_idle();
        if is_due {
            self.last_round = out.now();
        }
        is_due
    }

    pub fn note_pass(&mut self) {
        self.last_pass = self.last_round;
        self.failures = 0;
    }

    /// True if the release is to be given up.
    pub fn note_failure(&mut self) -> bool {
        self.failures += 1;
        self.failures >= FAILURES_IN_A_ROW
    }
}
