//! When a drain reads the targets' connections.

use crate::job::outbox::Outbox;
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(20);
/// While nobody waits for the result, as between the switch and the drain.
const LONG_PAUSE: Duration = Duration::from_millis(200);

/// For this long after the start of a wait or a last answer, connections are ending fast. Readings may
/// then take half the time, and not only a tenth.
const BUSIEST_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Readings {
    /// Whether a wait has begun.
    pub are_awaited: bool,
    /// When the first of the present wait has ended.
    pub first_at: Option<Duration>,
    hurry_until: Duration,
    latest_began: Duration,
    next_at: Duration,
}

impl Readings {
    pub fn begin_wait(&mut self) {
        self.are_awaited = true;
        self.first_at = None;
        self.next_at = Duration::ZERO;
    }

    pub fn hurry(&mut self, now: Duration) {
        self.hurry_until = now + BUSIEST_TIME;
    }

    pub fn begin_if_due(&mut self, out: &mut Outbox) -> bool {
        let is_due = out.poll_deadline(self.next_at);
        if is_due {
            self.latest_began = out.now;
        }
        is_due
    }

    pub fn note_end(&mut self, out: &Outbox) {
        let now = out.now;
        if self.first_at.is_none() {
            self.first_at = Some(now);
            self.hurry(now);
            // Only a reading after their diversion can show which connections await a head.
            self.next_at = now;
        } else if now < self.hurry_until {
            self.next_at = now + (now - self.latest_began).clamp(PAUSE, BUSIEST_TIME);
        } else if self.are_awaited {
            self.next_at = out.time_to_repeat(self.latest_began, PAUSE);
        } else {
            self.next_at = out.time_to_repeat(self.latest_began, LONG_PAUSE);
        }
    }
}
