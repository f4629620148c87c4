//! The graceful steps: sending each one's signal to those whose turn has come.

use super::{
    deferrals::Deferrals,
    deliveries::{Delivery, warn_of_ignored},
    rung::Rung,
};
use crate::{
    job::{
        notice::Notice,
        outbox::Outbox,
        track::{
            Tracker,
            targets::{Asked, SendReason, Target, Targets},
        },
    },
    model::{Plan, Schedule, Signal, Step, Stopping, TargetId, duration::FOREVER},
};
use std::time::Duration;

/// A look follows a signal this soon, for a target that has been suspended since the last one.
const LOOK_AFTER_SIGNAL: Duration = Duration::from_millis(100);
/// About what a look costs for each target. Sooner than that, it would mostly read those that are exiting.
const LOOK_COST: Duration = Duration::from_micros(300);

#[derive(Default)]
pub struct Ladder {
    pub schedule: Schedule,
    signal_all: bool,
    falls_back_on_term: bool,
}

impl Ladder {
    pub fn new(plan: &Plan) -> Ladder {
        let Some(Stopping {
            schedule,
            signal_all,
            ..
        }) = plan.stopping()
        else {
            return Ladder::default();
        };
        Ladder {
            schedule: schedule.clone(),
            signal_all: *signal_all,
            falls_back_on_term: false,
        }
    }

    /// A target that ignores INT, as one that a script has started with `&` does, gets TERM.
    pub fn begin_with_int(&mut self) {
        self.schedule.steps[0].signal = Signal::INT;
        self.falls_back_on_term = true;
    }

    /// Adds signals for what a manager has left, after the step in which gracestop has only waited. The
    /// `pause` before TERM is a part of the `time`.
    pub fn add_own_signals(&mut self, time: Duration, pause: Duration, kill_wait: Duration) {
        // A share of forever is forever.
        let step = |signal, wait| Step {
            signal,
            wait: if wait > FOREVER / 20 { FOREVER } else { wait },
        };
        if !pause.is_zero() {
            self.schedule.steps.push(step(Signal::NONE, pause));
        }
        self.schedule.steps.push(step(Signal::TERM, time - pause));
        self.schedule.kill = Some(kill_wait);
    }

    /// The signal that a stop would begin with now, and who would get it.
    pub fn first_delivery(&self, targets: &Targets, now: Duration) -> (Signal, Vec<TargetId>) {
        if self.schedule.steps.is_empty() {
            return (Signal::KILL, targets.in_reach_where(|_, _| true));
        }
        let rung = self.step(0, false, now);
        let deferrals = Deferrals::new(targets, rung, now, self.signal_all);
        (rung.signal, deferrals.released())
    }

    pub fn step(&self, index: usize, has_stop_cmd: bool, now: Duration) -> Rung {
        let mut rung = Rung::new(&self.schedule, index, now);
        rung.falls_back_on_term = self.falls_back_on_term;
        if has_stop_cmd {
            rung.has_stop_cmd = true;
            // What runs below a script has been asked too.
            rung.traps_end = rung.last_call;
        }
        rung
    }

    /// Returns the signals with which this step begins.
    pub fn begin(&self, rung: Rung, tracker: &mut Tracker, out: &mut Outbox) -> Vec<Delivery> {
        tracker.targets.note_step(rung.index);
        out.note_first_signal();
        let deferrals = Deferrals::new(&tracker.targets, rung, out.now, self.signal_all);
        ask(rung, deferrals.released(), SendReason::Step, tracker, out)
    }

    /// Returns the signals that have become due since this step began.
    pub fn poll(&self, rung: Rung, tracker: &mut Tracker, out: &mut Outbox) -> Vec<Delivery> {
        let deferrals = Deferrals::new(&tracker.targets, rung, out.now, self.signal_all);
        let (mut to, mut reason) = (deferrals.released(), SendReason::Later);
        if to.is_empty() {
            (to, reason) = (deferrals.last_called(), SendReason::LastCall);
        }
        out.poll_deadline(deferrals.next_change());
        if out.now < rung.last_call {
            // The last call is for the children that there are by then.
            tracker.looks.bring_forward(rung.last_call);
        }
        let mut due = vec![resume_suspended(rung, &mut tracker.targets)];
        due.extend(ask(rung, to, reason, tracker, out));
        due.retain(|delivery| !delivery.is_empty());
        due
    }
}

/// Returns the signals that a `--stop-cmd` has stood for, and that are due since it has failed.
pub fn ask_after_all(rung: Rung, tracker: &mut Tracker, out: &mut Outbox) -> Vec<Delivery> {
    let unsignalled = asked_in(rung, &tracker.targets, |asked, _| !asked.is_sent);
    ask(rung, unsignalled, SendReason::Step, tracker, out)
}

/// A helper that ignores the signal often ends with its master. So one that was asked late is warned of
/// only if it is still there at the end of the step.
pub fn warn_of_latecomers(rung: Rung, targets: &Targets, out: &mut Outbox) {
    let late = asked_in(rung, targets, |asked, _| asked.reason != SendReason::Step);
    warn_of_ignored(rung.signal, &late, targets, out);
}

/// Notes that these targets are being asked, and returns the signals that it takes.
fn ask(
    rung: Rung,
    to: Vec<TargetId>,
    reason: SendReason,
    tracker: &mut Tracker,
    out: &mut Outbox,
) -> Vec<Delivery> {
    let targets = &mut tracker.targets;
    let begins_step = reason == SendReason::Step;
    let is_sent = rung.signal != Signal::NONE && !(rung.has_stop_cmd && begins_step);
    let mut usual = Vec::new();
    let mut fallback = Vec::new();
    for &id in &to {
        let handling = targets[id].handling;
        let signal = rung.signal_for(handling);
        match targets[id].had_before {
            Some(had) if had == signal && rung.index == 0 => {}
            _ if signal == rung.signal => usual.push(id),
            _ => fallback.push(id),
        }
        let asked = Asked {
            step: rung.index,
            signal,
            reason,
            is_sent,
            handling,
            resumed: false,
        };
        targets.note_asked(id, asked);
    }
    if !to.is_empty() {
        let pause = LOOK_AFTER_SIGNAL.max(LOOK_COST * targets.live().len() as u32);
        tracker.looks.bring_forward(out.now + pause);
    }

    let countdown = rung.countdown.if_it_ends();
    let delivery = |signal, to| Delivery {
        signal,
        to,
        reason,
        countdown,
    };
    if !is_sent {
        if begins_step {
            out.announce(Notice::OnlyWaiting(countdown));
        }
        return Vec::new();
    }
    if begins_step && !to.is_empty() && usual.is_empty() && fallback.is_empty() {
        out.announce(Notice::SentByOther(rung.signal, countdown));
        return Vec::new();
    }
    let mut deliveries = Vec::new();
    if !usual.is_empty() || fallback.is_empty() {
        deliveries.push(delivery(rung.signal, usual));
    }
    if !fallback.is_empty() {
        deliveries.push(delivery(Signal::TERM, fallback));
    }
    deliveries
}

/// CONT lets a suspended target act on the signal that it got.
fn resume_suspended(rung: Rung, targets: &mut Targets) -> Delivery {
    let suspended = asked_in(rung, targets, |asked, it| {
        it.handling.suspended && asked.is_sent && !asked.resumed
    });
    for &id in &suspended {
        if let Some(asked) = &mut targets[id].asked {
            asked.resumed = true;
        }
    }
    Delivery::new(Signal::CONT, suspended, SendReason::Support)
}

/// Some of the targets in reach that have had this step's signal.
fn asked_in(
    rung: Rung,
    targets: &Targets,
    is_wanted: impl Fn(Asked, &Target) -> bool,
) -> Vec<TargetId> {
    targets.in_reach_where(|_, target| {
        let asked = target.asked_in(rung.index);
        asked.is_some_and(|asked| is_wanted(asked, target))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    fn first_step(signal_all: bool) -> (Ladder, Rung, Tracker) {
        let ladder = Ladder {
            schedule: "TERM/10s/KILL/1s".parse().unwrap(),
            signal_all,
            ..Ladder::default()
        };
        let rung = ladder.step(0, false, millis(0));
        (ladder, rung, master_with(2))
    }

    #[test]
    fn workers_are_asked_once_their_master_is_gone() {
        let (ladder, rung, mut tracker) = first_step(false);
        let out = &mut at(0);
        assert_eq!(
            signals(ladder.begin(rung, &mut tracker, out)),
            [(Signal::TERM, vec![0])]
        );
        assert_eq!(signals(ladder.poll(rung, &mut tracker, out)), []);

        tracker.note_exits(vec![0], out);
        assert_eq!(
            signals(ladder.poll(rung, &mut tracker, out)),
            [(Signal::TERM, vec![1, 2])]
        );
    }

    #[test]
    fn a_step_asks_each_target_once_and_ends_on_time() {
        let (ladder, rung, mut tracker) = first_step(true);
        let first = ladder.begin(rung, &mut tracker, &mut at(0));
        assert_eq!(signals(first), [(Signal::TERM, vec![0, 1, 2])]);
        assert_eq!(signals(ladder.poll(rung, &mut tracker, &mut at(9999))), []);
        assert_eq!(rung.countdown.ends, millis(10_000));
        assert_eq!(rung.countdown.next, Some(Signal::KILL));
    }
}
