//! Reads run while the job goes on. This keeps track of them, and of when the next look is due.

use crate::{
    job::{Job, protocol::Effect, state::State},
    model::{LookKind, Task, duration::FOREVER},
};
use std::time::Duration;

/// However large the host is, a read that is repeated takes at most this share of the time.
const PAUSE_FOR_COST: u32 = 10;

/// How long to wait before repeating a read that took `cost`.
pub fn pause_after(cost: Duration, at_least: Duration) -> Duration {
    at_least.max(cost * PAUSE_FOR_COST)
}

pub struct Reads {
    /// The tasks that have not ended.
    pending: usize,
    poll_interval: Duration,
    next_look: Duration,
    /// Of the newest look, and of the newest that has ended.
    look_began: Duration,
    last_look_began: Duration,
    /// Only a look that begins from now on will do.
    look_wanted: bool,
    /// A target has exited since the last look began, and may have left a child.
    missed_an_exit: bool,
    /// A target has exited since the statuses were last read.
    lacks_a_status: bool,
    /// The last look was the second try at something that could not be read.
    is_retry: bool,
}

impl Reads {
    pub fn new(poll_interval: Duration) -> Reads {
        Reads {
            pending: 0,
            poll_interval,
            next_look: FOREVER,
            look_began: Duration::ZERO,
            last_look_began: Duration::ZERO,
            look_wanted: false,
            missed_an_exit: false,
            lacks_a_status: false,
            is_retry: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.pending == 0
    }

    /// Whether the look that was wanted has been taken, and no other read is under way.
    pub fn is_current(&self) -> bool {
        self.is_idle() && !self.look_wanted
    }

    pub fn last_look_began(&self) -> Duration {
        self.last_look_began
    }

    pub fn has_missed_an_exit(&self) -> bool {
        self.missed_an_exit
    }

    pub fn note_exit(&mut self) {
        self.missed_an_exit = true;
    }

    pub fn want_status(&mut self) {
        self.lacks_a_status = true;
    }

    /// Brings the next look forward. Nothing waits for it.
    pub fn look_by(&mut self, time: Duration) {
        self.next_look = self.next_look.min(time);
    }

    pub fn task_ended(&mut self) {
        self.pending -= 1;
    }

    /// A look that could not read everything is taken once more.
    pub fn look_ended(&mut self, now: Duration, is_complete: bool) {
        self.last_look_began = self.look_began;
        self.look_by(now + self.poll_interval);
        self.is_retry = !is_complete && !self.is_retry;
        self.look_wanted |= self.is_retry;
    }
}

impl Job {
    pub fn read(&mut self, task: Task) {
        self.reads.pending += 1;
        self.effects.push(Effect::Read(task));
    }

    pub fn want_look(&mut self) {
        // A target that is gone may have left a child.
        self.reads.look_wanted = self.targets.any_live() || self.plan.children;
    }

    pub fn read_statuses(&mut self) {
        if std::mem::take(&mut self.reads.lacks_a_status) {
            self.read(Task::Statuses);
        }
    }

    /// One look runs at a time, since each numbers the targets that it finds.
    pub fn read_what_is_due(&mut self) {
        if !self.reads.is_idle() {
            return;
        }
        self.sample_if_due();
        self.read_load_if_due();
        if self.reads.look_wanted || self.has_come(self.reads.next_look) {
            self.read_statuses();
            self.look();
        }
    }

    fn look(&mut self) {
        self.reads.look_wanted = false;
        self.reads.missed_an_exit = false;
        self.reads.next_look = FOREVER;
        self.reads.look_began = self.now;

        let kind = match self.state {
            _ if self.targets.any_killed_with_mark() => LookKind::AfterKill,
            State::Fencing { .. } => LookKind::BeforeKill,
            _ => LookKind::Plain,
        };
        self.read(Task::Look(kind));
    }
}
