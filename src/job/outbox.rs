//! The time as the parts of the job know it, and all that they can do by themselves: tell the user
//! something, and ask to be woken.

use super::{journal::Journal, log::SignalLog, notice::Notice};
use crate::model::{Note, duration::FOREVER};
use std::time::Duration;

/// A read that is repeated takes at most a tenth of the time, as far as `LONGEST_PAUSE` allows.
const PAUSE_FOR_COST: u32 = 10;
/// A read may have been slow only because the host stalled, and what it has found gets stale.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Outbox {
    pub journal: Journal,
    /// The latest reading of the clock.
    pub now: Duration,
    /// When the job began. Only a second one begins later than gracestop.
    pub began: Duration,
    wake_at: Duration,
    /// The notices that have not been shown yet.
    notices: Vec<Notice>,
    pub first_signal: Option<Duration>,
    pub last_signal: Duration,
    /// A signal in the log is announced a little later, in one line with others.
    pub log: SignalLog,
}

impl Outbox {
    /// Whether this time has come. If not, the loop wakes when it does.
    pub fn poll_deadline(&mut self, time: Duration) -> bool {
        if self.now < time {
            self.wake_at = self.wake_at.min(time);
        }
        self.now >= time
    }

    /// The earliest deadline that has been polled since the last call.
    pub fn take_wake_time(&mut self) -> Duration {
        std::mem::replace(&mut self.wake_at, FOREVER)
    }

    /// When to repeat a read that has just ended, and that `began` at that time.
    pub fn time_to_repeat(&self, began: Duration, shortest_pause: Duration) -> Duration {
        let pause = (self.now - began) * PAUSE_FOR_COST;
        self.now + pause.min(LONGEST_PAUSE).max(shortest_pause)
    }

    /// A step that only waits counts as the first signal too.
    pub fn note_first_signal(&mut self) {
        self.first_signal.get_or_insert(self.now);
    }

    pub fn note_signal(&mut self) {
        self.note_first_signal();
        self.last_signal = self.now;
    }

    pub fn notify(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// Every log shows such a notice, after the signals that were sent before it.
    pub fn announce(&mut self, notice: Notice) {
        self.flush_log();
        self.notify(notice);
    }

    pub fn warn(&mut self, note: Note) {
        self.announce(Notice::Warning(self.journal.warnings.len()));
        self.journal.warnings.push(note);
    }

    pub fn flush_log(&mut self) {
        for (signal, to) in self.log.take() {
            self.notify(Notice::Sent(signal, to, None));
        }
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        if self.poll_deadline(self.log.due()) {
            self.flush_log();
        }
        std::mem::take(&mut self.notices)
    }
}
