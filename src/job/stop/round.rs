//! One graceful step: its times, and sending its signal to those whose turn has come.

use super::holds::Holds;
use crate::job::track::targets::Asked;
use crate::{
    job::{
        Job,
        protocol::{Countdown, Notice, SendReason},
        state::State,
    },
    model::{Code, Note, Schedule, Signal, SignalHandling, Stopping, TargetId, duration::FOREVER},
};
use std::time::Duration;

/// The longest that a shell with a trap holds its children.
const TRAP_HOLD: Duration = Duration::from_secs(10);
/// A target that would only die of the signal gets its last call this long before the end.
const LATE_CALL: Duration = Duration::from_millis(200);
/// A look follows a signal this soon, for a target that has been suspended since the last one.
const LOOK_AFTER_SIGNAL: Duration = Duration::from_millis(100);
/// About what a look costs. Sooner than that, it would mostly read targets that are exiting.
const LOOK_AT_ONE: Duration = Duration::from_micros(300);

/// A step that has begun.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub index: usize,
    pub signal: Signal,
    falls_back_on_term: bool,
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

impl Round {
    /// `None` past the last graceful step.
    pub fn new(stopping: &Stopping, index: usize, now: Duration) -> Option<Round> {
        let schedule = &stopping.schedule;
        let step = schedule.steps.get(index)?;
        let following = schedule.steps.get(index + 1).map(|step| step.signal);
        let countdown = Countdown::starting(
            now,
            step.wait,
            following.or(schedule.kill.map(|_| Signal::KILL)),
        );
        let last_call = match (following, last_call_time(schedule)) {
            (None, Some(time)) => now + time,
            _ => FOREVER,
        };
        Some(Round {
            index,
            signal: step.signal,
            falls_back_on_term: stopping.falls_back_on_term,
            countdown,
            traps_end: now + TRAP_HOLD.min(step.wait / 3),
            last_call,
            late_call: last_call.max(countdown.ends.saturating_sub(LATE_CALL)),
        })
    }

    pub fn signal_for(&self, handling: SignalHandling) -> Signal {
        if self.falls_back_on_term && handling.ignores(self.signal) {
            Signal::TERM
        } else {
            self.signal
        }
    }
}

impl Job {
    fn holds(&self, round: Round) -> Holds<'_> {
        Holds::new(
            &self.targets,
            round,
            self.now,
            self.plan.stopping.signal_all,
        )
    }

    /// The signal that a stop would begin with now, and who would get it.
    pub fn first_delivery(&self) -> (Signal, Vec<TargetId>) {
        match Round::new(&self.plan.stopping, 0, self.now) {
            Some(round) => (round.signal, self.holds(round).released()),
            None => (
                Signal::KILL,
                self.targets.in_reach().map(|(id, _)| id).collect(),
            ),
        }
    }

    pub fn start_step(&mut self, round: Round) -> State {
        self.targets.note_step(round.index);
        self.first_signal.get_or_insert(self.now);
        self.send_gracefully(round, self.holds(round).released(), SendReason::Step);
        State::Asking(round)
    }

    /// Sends what is due in this step, and says whether the step is over.
    pub fn ask(&mut self, round: Round) -> bool {
        let holds = self.holds(round);
        let released = holds.released();
        let called = if released.is_empty() {
            holds.last_called()
        } else {
            Vec::new()
        };
        let next_change = holds.next_change();

        self.resume_suspended(round);
        self.send_gracefully(round, released, SendReason::Later);
        self.send_gracefully(round, called, SendReason::LastCall);
        self.wake_by(next_change);
        if self.now < round.last_call {
            // The last call is for the children that there are by then.
            self.reads.look_by(round.last_call);
        }
        self.replies_due == 0 && self.has_come(round.countdown.ends)
    }

    fn send_gracefully(&mut self, round: Round, to: Vec<TargetId>, reason: SendReason) {
        let mut usual = Vec::new();
        let mut fallback = Vec::new();
        for &id in &to {
            let handling = self.targets[id].handling;
            let signal = round.signal_for(handling);
            match self.targets[id].had_with_group {
                Some(had) if had == signal && round.index == 0 => {}
                _ if signal == round.signal => usual.push(id),
                _ => fallback.push(id),
            }
            let asked = Asked {
                step: round.index,
                signal,
                reason,
                handling,
                resumed: false,
            };
            self.targets.note_asked(id, asked);
        }
        if !to.is_empty() {
            let pause = LOOK_AFTER_SIGNAL.max(LOOK_AT_ONE * self.targets.live().len() as u32);
            self.reads.look_by(self.now + pause);
        }
        if reason == SendReason::Step && !to.is_empty() && usual.is_empty() && fallback.is_empty() {
            let countdown = State::Asking(round)
                .waiting()
                .and_then(|waiting| waiting.countdown);
            return self.announce(Notice::SentByOther(round.signal, countdown));
        }
        if !usual.is_empty() || fallback.is_empty() {
            self.send(round.signal, usual, reason);
        }
        if !fallback.is_empty() {
            self.send(Signal::TERM, fallback, reason);
        }
    }

    /// CONT lets a suspended target act on the signal that it got.
    fn resume_suspended(&mut self, round: Round) {
        let mut suspended = Vec::new();
        for (id, target) in self.targets.in_reach() {
            if target.handling.suspended
                && target
                    .asked_in(round.index)
                    .is_some_and(|asked| !asked.resumed)
            {
                suspended.push(id);
            }
        }
        for &id in &suspended {
            if let Some(asked) = &mut self.targets[id].asked {
                asked.resumed = true;
            }
        }
        self.send(Signal::CONT, suspended, SendReason::Support);
    }

    /// A helper that ignores the signal often ends with its master, so a target that was asked late
    /// is warned of only if it is still there.
    pub fn warn_of_ignored_later_signals(&mut self, round: Round) {
        let mut asked_later = Vec::new();
        for (id, target) in self.targets.in_reach() {
            if target
                .asked_in(round.index)
                .is_some_and(|asked| asked.reason != SendReason::Step)
            {
                asked_later.push(id);
            }
        }
        self.warn_of_ignored(round.signal, &asked_later);
    }

    pub fn warn_of_ignored(&mut self, signal: Signal, asked: &[TargetId]) {
        let cause = match signal {
            Signal::INT | Signal::QUIT => " (as when a script starts it with &)",
            Signal::HUP => " (as under nohup)",
            _ => "",
        };
        for &id in asked {
            let target = &self.targets[id];
            // One that ignores it only now may have caught it, and be shutting down.
            if target
                .asked
                .is_some_and(|asked| asked.signal == signal && asked.handling.ignores(signal))
            {
                let message = format!(
                    "{} ignores {signal}{cause}; choose another signal with -s",
                    target.process
                );
                self.warn(Note::new(Code::SignalIgnored, message).about(target.process.pid));
            }
        }
    }
}
