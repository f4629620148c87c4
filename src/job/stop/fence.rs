//! KILL, and making sure that no fork escapes it.
//!
//! A child that is forked between the last look and KILL loses its parent, and with that the proof
//! that it is a target. There are two ways to prevent that:
//!
//! - **A mark**, which children inherit. After KILL, whatever has the mark is a target.
//! - **STOP**, after which a process cannot fork. But a parent can see that its child is suspended,
//!   and `su` and `sudo` then suspend themselves, and even their callers, for good.
//!
//! So STOP is only for a target that cannot be marked, or that was found after KILL, and never for
//! one whose parent is known to mirror it. `run` needs neither, since it adopts every orphan.

use super::deliveries::Delivery;
use crate::{
    job::{
        outbox::Outbox,
        track::{
            Tracker,
            targets::{SendReason, Targets},
        },
    },
    model::{Activity, Code, Fact, ForkRisk, Look, Note, Outcome, Plan, Query, Signal, TargetId},
};
use std::{collections::HashMap, time::Duration};

/// A fence takes a look or two. KILL goes out by then even without one, and may lose a child.
const LIMIT: Duration = Duration::from_secs(10);
/// How long a fork that was under way gets to finish, in a process that never comes to rest.
const FORK_WAIT: Duration = Duration::from_millis(100);
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Fence {
    /// Whether a child would be a target, and could be lost with its parent.
    pub is_needed: bool,

    barriers: HashMap<TargetId, Barrier>,
    risks: HashMap<TargetId, ForkRisk>,
    ends: Duration,
    /// The targets from this one on were found after KILL.
    first_missed: Option<TargetId>,
    /// Whether a process may have inherited the mark from a target that is gone.
    pub has_killed_marked: bool,
}

/// What keeps one target from forking its way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Barrier {
    None,
    MarkedAt(Duration),
    /// The target has had the mark all its life, so all its descendants have it.
    BornMarked,
    NeedsStop,
    SuspendedAt(Duration),
}

impl Fence {
    pub fn new(plan: &Plan, query: &Query) -> Fence {
        Fence {
            is_needed: query.children && !plan.is_run() && plan.runner().is_none(),
            ..Fence::default()
        }
    }

    pub fn begin(&mut self, tracker: &mut Tracker, now: Duration) {
        self.ends = now + LIMIT;
        if self.is_needed {
            tracker.want_look();
        }
    }

    /// Whether KILL can wait no longer.
    pub fn poll_limit(&self, tracker: &Tracker, out: &mut Outbox) -> bool {
        let is_late = out.poll_deadline(self.ends);
        if is_late && self.is_needed {
            self.note_gap(tracker, out);
        }
        is_late
    }

    /// Whether no fork can escape, by the latest look. If one can, another look follows.
    pub fn poll_closed(&self, tracker: &mut Tracker, now: Duration) -> bool {
        let is_open = |id| !self.is_fenced(id, tracker.looks.last_began);
        let is_closed = unkilled_where(&tracker.targets, is_open).is_empty();
        if !is_closed {
            tracker.looks.bring_forward(now + PAUSE_BETWEEN_LOOKS);
        }
        is_closed
    }

    pub fn to_be_marked(&self, targets: &Targets) -> Vec<TargetId> {
        unkilled_where(targets, |id| {
            self.is_needed && self.barrier(id) == Barrier::None
        })
    }

    /// Returns the STOP that is due. Parents come first, so that none of them sees its child suspended.
    pub fn suspend(&mut self, targets: &Targets, now: Duration) -> Delivery {
        let due = unkilled_where(targets, |id| {
            self.barrier(id) == Barrier::NeedsStop
                && self.risk(id).parent_mirrors_stop == Some(false)
        });
        for &id in &due {
            self.barriers.insert(id, Barrier::SuspendedAt(now));
        }
        Delivery::new(Signal::STOP, due, SendReason::Support)
    }

    /// Returns KILL for each target that has not had it.
    pub fn kill(&mut self, targets: &Targets, reason: SendReason) -> Delivery {
        // A parent that runs goes before its children, or it would replace them. One that is
        // suspended goes after them, since the kernel wakes a suspended process group when it loses
        // its parent.
        let mut order = unkilled_where(targets, |id| !self.is_suspended(id));
        let suspended = unkilled_where(targets, |id| self.is_suspended(id));
        order.extend(suspended.into_iter().rev());

        let has_mark = |&id| matches!(self.barrier(id), Barrier::MarkedAt(_) | Barrier::BornMarked);
        self.has_killed_marked |= order.iter().any(has_mark);
        self.first_missed.get_or_insert(targets.len());
        Delivery::new(Signal::KILL, order, reason)
    }

    pub fn has_suspended_one(&self, targets: &Targets) -> bool {
        !unkilled_where(targets, |id| self.is_suspended(id)).is_empty()
    }

    /// Takes the result of marking a target that is not gone. The next look shows whether that has come to
    /// rest.
    pub fn note_mark(&mut self, id: TargetId, result: Fact<()>, now: Duration) {
        let barrier = result.map_or(Barrier::NeedsStop, |()| Barrier::MarkedAt(now));
        self.barriers.insert(id, barrier);
    }

    pub fn note_look(&mut self, look: &Look, out: &Outbox) {
        // A new target below one that can be neither marked nor suspended shows that more will
        // follow, so waiting would not help.
        let mut parents = look.found.iter().filter_map(|found| found.above);
        if parents.any(|parent| self.cannot_be_fenced(parent)) {
            self.ends = out.now;
        }
        for &(id, risk) in &look.fork_risks {
            self.risks.insert(id, risk);
            if risk.marked && self.barrier(id) == Barrier::None {
                self.barriers.insert(id, Barrier::BornMarked);
            }
        }
    }

    /// The time for fencing is up. If a child could be lost now, nobody can say that the service is
    /// gone.
    fn note_gap(&self, tracker: &Tracker, out: &mut Outbox) {
        let may_lose_a_child = |id| match self.barrier(id) {
            Barrier::MarkedAt(at) | Barrier::SuspendedAt(at) => tracker.looks.last_began < at,
            Barrier::None | Barrier::BornMarked | Barrier::NeedsStop => !self.risk(id).marked,
        };
        let open = unkilled_where(&tracker.targets, may_lose_a_child);
        if let Some(&first) = open.first() {
            let process = &tracker.targets[first].process;
            let message = format!(
                "KILL could not wait until {process} had stopped forking, \
                 so a child of it may still run"
            );
            let note = Note::new(Code::System, message).about(process.pid);
            out.journal.problems.push(note.means(Outcome::Error));
        }
    }

    fn barrier(&self, id: TargetId) -> Barrier {
        match self.barriers.get(&id) {
            Some(&barrier) => barrier,
            // A target that KILL has missed may fork faster than looks can follow.
            None if self.first_missed.is_some_and(|first| id >= first) => Barrier::NeedsStop,
            None => Barrier::None,
        }
    }

    fn risk(&self, id: TargetId) -> ForkRisk {
        self.risks.get(&id).copied().unwrap_or_default()
    }

    fn is_suspended(&self, id: TargetId) -> bool {
        matches!(self.barrier(id), Barrier::SuspendedAt(_))
    }

    fn cannot_be_fenced(&self, id: TargetId) -> bool {
        self.barrier(id) == Barrier::NeedsStop && self.risk(id).parent_mirrors_stop == Some(true)
    }

    /// Whether each child of this target has been listed or will have the mark. A fork that was under
    /// way when the fence went up gives a child without it, so that must have finished before the look.
    fn is_fenced(&self, id: TargetId, look_began: Duration) -> bool {
        let activity = self.risk(id).activity.unwrap_or(Activity::Running);
        let has_waited = |since: Duration| look_began >= since + FORK_WAIT;
        match self.barrier(id) {
            Barrier::None => false,
            Barrier::MarkedAt(at) => activity != Activity::Running || has_waited(at),
            Barrier::BornMarked => true,
            Barrier::NeedsStop => self.cannot_be_fenced(id),
            Barrier::SuspendedAt(at) => activity == Activity::Suspended || has_waited(at),
        }
    }
}

fn unkilled_where(targets: &Targets, is_wanted: impl Fn(TargetId) -> bool) -> Vec<TargetId> {
    targets.in_reach_where(|id, target| !target.was_killed() && is_wanted(id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{job::testing::*, model::Fault};

    /// The fence after the marks and one look, which finds both targets asleep.
    fn after_marking(result: Fact<()>, parent_mirrors_stop: bool) -> (Fence, Tracker) {
        let mut fence = Fence::new(&Plan::Stop(Default::default()), &with_children());
        let mut tracker = master_with(1);
        fence.begin(&mut tracker, millis(0));
        assert_eq!(fence.to_be_marked(&tracker.targets), [0, 1]);
        fence.note_mark(0, result.clone(), millis(0));
        fence.note_mark(1, result, millis(0));
        assert!(
            !fence.poll_closed(&mut tracker, millis(0)),
            "it takes a look after the marks"
        );

        let risk = ForkRisk {
            activity: Some(Activity::Asleep),
            marked: false,
            parent_mirrors_stop: Some(parent_mirrors_stop),
        };
        let look = Look {
            fork_risks: vec![(0, risk), (1, risk)],
            ..Look::default()
        };
        fence.note_look(&look, &at(0));
        (fence, tracker)
    }

    fn stop_and_kill(fence: &mut Fence, tracker: &Tracker) -> Vec<(Signal, Vec<TargetId>)> {
        let stop = fence.suspend(&tracker.targets, millis(0));
        signals([stop, fence.kill(&tracker.targets, SendReason::Step)])
    }

    #[test]
    fn marked_targets_are_not_suspended_and_are_killed_from_the_top() {
        let (mut fence, mut tracker) = after_marking(Ok(()), false);
        assert!(fence.poll_closed(&mut tracker, millis(0)));
        assert_eq!(
            stop_and_kill(&mut fence, &tracker),
            [(Signal::KILL, vec![0, 1])]
        );
        assert!(fence.has_killed_marked);
    }

    #[test]
    fn others_are_suspended_from_the_top_and_killed_from_the_bottom() {
        let (mut fence, mut tracker) = after_marking(Err(Fault::Hidden), false);
        assert!(!fence.poll_closed(&mut tracker, millis(0)));
        assert_eq!(
            stop_and_kill(&mut fence, &tracker),
            [(Signal::STOP, vec![0, 1]), (Signal::KILL, vec![1, 0])]
        );
    }

    #[test]
    fn nobody_is_suspended_below_a_parent_that_would_follow() {
        let (mut fence, mut tracker) = after_marking(Err(Fault::Hidden), true);
        assert!(fence.poll_closed(&mut tracker, millis(0)));
        assert_eq!(
            stop_and_kill(&mut fence, &tracker),
            [(Signal::KILL, vec![0, 1])]
        );
    }
}
