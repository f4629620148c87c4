//! The graceful steps: sending each one's signal to those whose turn has come.

use super::{deliveries::warn_of_ignored, holds::Holds, round::Round};
use crate::{
    job::{
        outbox::Outbox,
        protocol::{Notice, SendReason},
        track::{
            Tracker,
            targets::{Asked, Target, Targets},
        },
    },
    model::{Schedule, Signal, Step, TargetId, duration::FOREVER},
};
use std::time::Duration;

/// A look follows a signal this soon, for a target that has been suspended since the last one.
const LOOK_AFTER_SIGNAL: Duration = Duration::from_millis(100);
/// About what a look costs for each target. Sooner than that, it would mostly read those that are exiting.
const LOOK_COST: Duration = Duration::from_micros(300);

pub struct Ladder {
    schedule: Schedule,
    signal_all: bool,
    falls_back_on_term: bool,
}

impl Ladder {
    pub fn new(schedule: Schedule, signal_all: bool) -> Ladder {
        Ladder {
            schedule,
            signal_all,
            falls_back_on_term: false,
        }
    }

    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// A target that ignores INT, as one that a script has started with `&` does, gets TERM.
    pub fn begin_with_int(&mut self) {
        self.schedule.steps[0].signal = Signal::INT;
        self.falls_back_on_term = true;
    }

    /// For what a manager has left, after the step in which gracestop has only waited. The `pause` before
    /// TERM is a part of the `time`.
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
        let Some(round) = Round::new(&self.schedule, 0, now) else {
            return (Signal::KILL, targets.in_reach_where(|_, _| true));
        };
        let holds = Holds::new(targets, round, now, self.signal_all);
        (round.signal, holds.released())
    }

    /// `None` past the last graceful step.
    pub fn begin_step(
        &self,
        index: usize,
        has_stop_cmd: bool,
        tracker: &mut Tracker,
        out: &mut Outbox,
    ) -> Option<Round> {
        let mut round = Round::new(&self.schedule, index, out.now())?;
        round.falls_back_on_term = self.falls_back_on_term;
        if has_stop_cmd {
            round.has_stop_cmd = true;
            // What runs below a script has been asked too.
            round.traps_end = round.last_call;
        }
        tracker.targets_mut().note_step(index);
        out.note_first_signal();
        let holds = Holds::new(tracker.targets(), round, out.now(), self.signal_all);
        send(round, holds.released(), SendReason::Step, tracker, out);
        Some(round)
    }

    /// For a step whose `--stop-cmd` has failed. Its deadline stays.
    pub fn send_after_all(
        &self,
        mut round: Round,
        tracker: &mut Tracker,
        out: &mut Outbox,
    ) -> Round {
        round.has_stop_cmd = false;
        if round.countdown.if_it_ends().is_some() {
            round.countdown.length = round.countdown.ends.saturating_sub(out.now());
        }
        let unsignalled = asked_in(round, tracker.targets(), |asked, _| !asked.is_sent);
        send(round, unsignalled, SendReason::Step, tracker, out);
        round
    }

    /// Sends what is due in this step, and says whether the step is over.
    pub fn poll(&self, round: Round, tracker: &mut Tracker, out: &mut Outbox) -> bool {
        let holds = Holds::new(tracker.targets(), round, out.now(), self.signal_all);
        let released = holds.released();
        let called = match released.is_empty() {
            true => holds.last_called(),
            false => Vec::new(),
        };
        out.poll_deadline(holds.next_change());

        resume_suspended(round, tracker.targets_mut(), out);
        send(round, released, SendReason::Later, tracker, out);
        send(round, called, SendReason::LastCall, tracker, out);
        if out.now() < round.last_call {
            // The last call is for the children that there are by then.
            tracker.look_by(round.last_call);
        }

        let is_over = !out.awaits_reply() && out.poll_deadline(round.countdown.ends);
        if is_over {
            // A helper that ignores the signal often ends with its master, so one that was asked
            // late is warned of only if it is still there.
            let targets = tracker.targets();
            let late = asked_in(round, targets, |asked, _| asked.reason != SendReason::Step);
            warn_of_ignored(round.signal, &late, targets, out);
        }
        is_over
    }
}

fn send(
    round: Round,
    to: Vec<TargetId>,
    reason: SendReason,
    tracker: &mut Tracker,
    out: &mut Outbox,
) {
    let targets = tracker.targets_mut();
    let is_sent = round.is_sent()
        || round.has_stop_cmd && round.signal != Signal::NONE && reason != SendReason::Step;
    let mut usual = Vec::new();
    let mut fallback = Vec::new();
    for &id in &to {
        let handling = targets[id].handling;
        let signal = round.signal_for(handling);
        match targets[id].had_with_group {
            Some(had) if had == signal && round.index == 0 => {}
            _ if signal == round.signal => usual.push(id),
            _ => fallback.push(id),
        }
        let asked = Asked {
            step: round.index,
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
        tracker.look_by(out.now() + pause);
    }

    if !is_sent {
        if reason == SendReason::Step {
            out.announce(Notice::OnlyWaiting(round.countdown.if_it_ends()));
        }
        return;
    }
    if reason == SendReason::Step && !to.is_empty() && usual.is_empty() && fallback.is_empty() {
        let countdown = round.countdown.if_it_ends();
        return out.announce(Notice::SentByOther(round.signal, countdown));
    }
    if !usual.is_empty() || fallback.is_empty() {
        out.send(round.signal, usual, reason);
    }
    if !fallback.is_empty() {
        out.send(Signal::TERM, fallback, reason);
    }
}

/// CONT lets a suspended target act on the signal that it got.
fn resume_suspended(round: Round, targets: &mut Targets, out: &mut Outbox) {
    let suspended = asked_in(round, targets, |asked, it| {
        it.handling.suspended && asked.is_sent && !asked.resumed
    });
    for &id in &suspended {
        if let Some(asked) = &mut targets[id].asked {
            asked.resumed = true;
        }
    }
    out.send(Signal::CONT, suspended, SendReason::Support);
}

/// Some of the targets in reach that have had this step's signal.
fn asked_in(
    round: Round,
    targets: &Targets,
    is_wanted: impl Fn(Asked, &Target) -> bool,
) -> Vec<TargetId> {
    targets.in_reach_where(|_, target| {
        let asked = target.asked_in(round.index);
        asked.is_some_and(|asked| is_wanted(asked, target))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    fn begin(signal_all: bool) -> (Ladder, Round, Tracker, Outbox) {
        let ladder = Ladder::new("TERM/10s/KILL/1s".parse().unwrap(), signal_all);
        let mut tracker = master_with(2);
        let mut out = at(0);
        let round = ladder.begin_step(0, false, &mut tracker, &mut out).unwrap();
        (ladder, round, tracker, out)
    }

    #[test]
    fn workers_are_asked_once_their_master_is_gone() {
        let (ladder, round, mut tracker, mut out) = begin(false);
        assert_eq!(signals(&mut out), [(Signal::TERM, vec![0])]);
        assert!(!ladder.poll(round, &mut tracker, &mut out));
        assert_eq!(signals(&mut out), []);

        tracker.note_exits(&[0], &mut out);
        ladder.poll(round, &mut tracker, &mut out);
        assert_eq!(signals(&mut out), [(Signal::TERM, vec![1, 2])]);
    }

    #[test]
    fn a_step_asks_each_target_once_and_ends_on_time() {
        let (ladder, round, mut tracker, mut out) = begin(true);
        assert_eq!(signals(&mut out), [(Signal::TERM, vec![0, 1, 2])]);
        assert!(!ladder.poll(round, &mut tracker, &mut at(9999)));
        assert!(ladder.poll(round, &mut tracker, &mut at(10_000)));
        assert!(
            ladder
                .begin_step(1, false, &mut tracker, &mut out)
                .is_none()
        );
    }
}
