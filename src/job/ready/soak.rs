//! The time for which a release that is ready has to stay so. Its checks go on meanwhile.

use super::checks::Failure;
use crate::model::duration;
use std::time::Duration;

const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
/// A check gets this long, or so many times as long as the first round that passed took.
const LEAST_PATIENCE: Duration = Duration::from_secs(5);
const SLOWDOWN: u32 = 4;

#[derive(Default)]
pub struct Soak {
    /// When the checks first held.
    pub since: Duration,
    /// A round that begins at this time or later has to pass.
    ends: Duration,
    pub patience: Duration,
    /// When the latest round began, and when the latest one that has passed did.
    pub last_round: Duration,
    last_pass: Duration,
    /// So many more rounds have to pass, with no pause between them.
    pub demanded: usize,
    /// One failed round in a row is passed over, and so is one lost port.
    failures: usize,
    pub lost_ports: usize,
}

impl Soak {
    /// The soak follows a round that `began` at that time, and has just passed.
    pub fn new(began: Duration, now: Duration, length: Duration) -> Soak {
        Soak {
            since: now,
            ends: now.saturating_add(length),
            patience: LEAST_PATIENCE.max((now - began) * SLOWDOWN),
            last_round: now,
            last_pass: now,
            ..Soak::default()
        }
    }

    pub fn is_over(&self) -> bool {
        self.last_pass >= self.ends && self.demanded == 0 && self.failures == 0
    }

    /// Whether a round that began now would have more to say than the last one.
    pub fn is_stale(&self, now: Duration) -> bool {
        now > self.last_pass + PAUSE_BETWEEN_ROUNDS
    }

    /// A script may start a server again so quickly that every round passes.
    pub fn is_looping(&self) -> bool {
        self.lost_ports > 1
    }

    pub fn next_round(&self) -> Duration {
        let after_a_pause = self.last_round + PAUSE_BETWEEN_ROUNDS;
        if self.demanded > 0 && self.failures == 0 {
            Duration::ZERO
        } else if self.last_round < self.ends {
            after_a_pause.min(self.ends)
        } else {
            after_a_pause
        }
    }

    pub fn note_pass(&mut self) {
        self.last_pass = self.last_round;
        self.demanded = self.demanded.saturating_sub(1);
        self.failures = 0;
    }

    /// Returns the failure if the release is to be given up for it.
    pub fn note_failure(&mut self, failure: Failure, now: Duration) -> Option<Failure> {
        // This round may have been the only one of those demanded to reach the new release.
        self.demanded += usize::from(self.demanded > 0);
        self.failures += 1;
        (self.failures > 1).then(|| self.date(failure, now))
    }

    /// Adds to a failure how long the release had been ready.
    pub fn date(&self, mut failure: Failure, now: Duration) -> Failure {
        let time = duration::show(now - self.since);
        failure.cause = format!("{time} after its checks had held, {}", failure.cause);
        failure
    }
}
