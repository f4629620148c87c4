//! All that a part of the job can do to the world: ask for effects, and for a time to be woken.

use super::{
    journal::Journal,
    log::SignalLog,
    protocol::{Delivery, Effect, Event, Notice, Request, SendReason},
};
use crate::model::{Note, Signal, TargetId, Task, duration::FOREVER};
use std::time::Duration;

/// A read that is repeated takes at most a tenth of the time, as far as `LONGEST_PAUSE` allows.
const PAUSE_FOR_COST: u32 = 10;

/// A read may have been slow only because the host stalled, and what it has found gets stale.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Outbox {
    pub journal: Journal,
    now: Duration,
    wake_at: Duration,
    /// Those of this step.
    effects: Vec<Effect>,
    replies_due: usize,
    findings_due: usize,
    first_signal: Option<Duration>,
    last_signal: Duration,
    log: SignalLog,
}

impl Outbox {
    pub fn begin_step(&mut self, now: Duration, event: &Event) {
        self.now = now;
        self.wake_at = FOREVER;
        match event {
            Event::Reply(_) => self.replies_due -= 1,
            Event::Read(_) => self.findings_due -= 1,
            _ => {}
        }
    }

    pub fn end_step(&mut self, is_last: bool) -> Vec<Effect> {
        if is_last || self.poll_deadline(self.log.due()) {
            self.flush_log();
        }
        std::mem::take(&mut self.effects)
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn wake_at(&self) -> Duration {
        self.wake_at
    }

    /// Whether this time has come. If not, the job is woken when it does.
    pub fn poll_deadline(&mut self, time: Duration) -> bool {
        if self.now < time {
            self.wake_at = self.wake_at.min(time);
        }
        self.now >= time
    }

    /// When to repeat a read that has just ended, and that `began` at that time.
    pub fn time_to_repeat(&self, began: Duration, shortest_pause: Duration) -> Duration {
        let pause = (self.now - began) * PAUSE_FOR_COST;
        self.now + pause.min(LONGEST_PAUSE).max(shortest_pause)
    }

    pub fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    /// The state stays as it is until the reply has come.
    pub fn ask(&mut self, request: Request) {
        self.replies_due += 1;
        self.emit(Effect::Ask(request));
    }

    pub fn awaits_reply(&self) -> bool {
        self.replies_due > 0
    }

    pub fn read(&mut self, task: Task) {
        self.findings_due += 1;
        self.emit(Effect::Read(task));
    }

    /// Whether no read is under way.
    pub fn is_idle(&self) -> bool {
        self.findings_due == 0
    }

    pub fn send(&mut self, signal: Signal, to: Vec<TargetId>, reason: SendReason) {
        // A step is announced even when all its targets are held.
        if !to.is_empty() || reason == SendReason::Step {
            self.note_first_signal();
            self.last_signal = self.now;
            self.ask(Request::Signal(Delivery { signal, to, reason }));
        }
    }

    pub fn note_first_signal(&mut self) {
        self.first_signal.get_or_insert(self.now);
    }

    pub fn first_signal(&self) -> Option<Duration> {
        self.first_signal
    }

    pub fn last_signal(&self) -> Duration {
        self.last_signal
    }

    pub fn notify(&mut self, notice: Notice) {
        self.emit(Effect::Notify(notice));
    }

    /// For a notice that every log shows. It comes after the signals that were sent before it.
    pub fn announce(&mut self, notice: Notice) {
        self.flush_log();
        self.notify(notice);
    }

    pub fn warn(&mut self, note: Note) {
        let index = self.journal.add_warning(note);
        self.announce(Notice::Warning(index));
    }

    /// It is announced a little later, in one line with others.
    pub fn log_signal(&mut self, signal: Signal, to: &[TargetId]) {
        self.log.add(self.now, signal, to);
    }

    fn flush_log(&mut self) {
        for (signal, to) in self.log.take() {
            self.notify(Notice::Sent(signal, to, None));
        }
    }
}
