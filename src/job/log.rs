//! Grouping signals, so that a log gets a few lines however many targets are asked one by one.

use crate::model::{Signal, TargetId, duration::FOREVER};
use std::time::Duration;

/// How long a signal waits for others to share its line.
const WINDOW: Duration = Duration::from_secs(1);

/// The signals that were sent and not yet told.
#[derive(Default)]
pub struct SignalLog {
    groups: Vec<(Signal, Vec<TargetId>)>,
    oldest: Option<Duration>,
}

impl SignalLog {
    pub fn add(&mut self, now: Duration, signal: Signal, to: &[TargetId]) {
        if to.is_empty() {
            return;
        }
        self.oldest.get_or_insert(now);
        match self.groups.iter_mut().find(|(other, _)| *other == signal) {
            Some((_, group)) => group.extend(to),
            None => self.groups.push((signal, to.to_vec())),
        }
    }

    pub fn due(&self) -> Duration {
        self.oldest.map_or(FOREVER, |oldest| oldest + WINDOW)
    }

    pub fn take(&mut self) -> Vec<(Signal, Vec<TargetId>)> {
        std::mem::take(self).groups
    }
}
