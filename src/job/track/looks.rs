//! When the next look at the targets is due. One runs at a time, since each numbers the targets that
//! it finds.

use crate::{job::outbox::Outbox, model::duration::FOREVER};
use std::time::Duration;

#[derive(Default)]
pub struct Looks {
    poll_interval: Duration,
    next: Duration,
    /// When the newest look began, and when the newest one that has ended did.
    began: Duration,
    pub last_began: Duration,
    /// Only a look that begins from now on will do.
    pub is_wanted: bool,
    /// A target has exited since the last look began, and may have left a child.
    pub has_missed_an_exit: bool,
    /// The last look was the second try at something that could not be read.
    is_retry: bool,
}

impl Looks {
    pub fn new(poll_interval: Duration) -> Looks {
        Looks {
            poll_interval,
            next: FOREVER,
            ..Looks::default()
        }
    }

    pub fn bring_forward(&mut self, time: Duration) {
        self.next = self.next.min(time);
    }

    pub fn begin_if_due(&mut self, out: &mut Outbox) -> bool {
        if !self.is_wanted && !out.poll_deadline(self.next) {
            return false;
        }
        self.is_wanted = false;
        self.has_missed_an_exit = false;
        self.next = FOREVER;
        self.began = out.now;
        true
    }

    /// A look that could not read everything is taken once more.
    pub fn end(&mut self, now: Duration, is_complete: bool) {
        self.last_began = self.began;
        self.bring_forward(now + self.poll_interval);
        self.is_retry = !is_complete && !self.is_retry;
        self.is_wanted |= self.is_retry;
    }
}
