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

use crate::job::track::targets::Target;
use crate::{
    job::{
        Job,
        protocol::{Countdown, Request, SendReason},
        state::State,
    },
    model::{Activity, Code, Fact, Fault, ForkRisk, Note, Outcome, Signal, TargetId},
};
use std::time::Duration;

/// How long a fork that was under way gets to finish, in a process that never comes to rest.
const FORK_WAIT: Duration = Duration::from_millis(100);
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    Open,
    Marked {
        at: Duration,
    },
    /// It has had the mark all its life, so all its descendants have it.
    BornMarked,
    NeedsStop,
    Suspended {
        at: Duration,
    },
}

impl Fence {
    pub fn is_mark(self) -> bool {
        matches!(self, Fence::Marked { .. } | Fence::BornMarked)
    }
}

impl Job {
    /// Whether a child would be a target, and could be lost with its parent.
    pub fn needs_fence(&self) -> bool {
        self.plan.children && !self.plan.is_run()
    }

    /// Takes the next step towards KILL, and says whether no fork can escape now.
    pub fn fence(&mut self) -> bool {
        if !self.needs_fence() {
            // Only the diagnosis is waited for.
            return self.reads.is_idle();
        }
        if !self.reads.is_current() {
            return false;
        }
        self.mark_targets();
        self.suspend_targets();
        if self.replies_due > 0 {
            return false;
        }
        let look_began = self.reads.last_look_began();
        let is_tight = self
            .targets
            .unkilled()
            .all(|(_, target)| is_fenced(target, look_began));
        if !is_tight {
            self.reads.look_by(self.now + PAUSE_BETWEEN_LOOKS);
        }
        is_tight
    }

    pub fn mark_targets(&mut self) {
        let open = self.unkilled_where(|target| target.fence == Fence::Open);
        if self.needs_fence() && !open.is_empty() {
            self.ask_for(Request::Mark(open));
        }
    }

    /// A target that is gone calls for no further look, or a server whose children are shorter-lived
    /// than a look would never be killed.
    pub fn note_mark(&mut self, id: TargetId, result: Fact<()>) {
        self.targets[id].fence = match result {
            Ok(()) => Fence::Marked { at: self.now },
            Err(Fault::Gone) => return self.note_exits(&[id]),
            Err(_) => Fence::NeedsStop,
        };
        self.want_look();
    }

    pub fn note_fork_risk(&mut self, id: TargetId, risk: ForkRisk) {
        let target = &mut self.targets[id];
        target.fork_risk = risk;
        if target.fence == Fence::Open && risk.marked {
            target.fence = Fence::BornMarked;
        }
    }

    /// A new target below one that can be neither marked nor suspended shows that more will follow,
    /// so waiting would not help.
    pub fn note_fork(&mut self, child: TargetId) {
        let is_futile = self.targets[child]
            .above
            .is_some_and(|above| cannot_be_fenced(&self.targets[above]));
        if let (true, State::Fencing { ends, .. }) = (is_futile, &mut self.state) {
            *ends = self.now;
        }
    }

    /// The time for fencing is up. If a child could be lost now, nobody can say that the service is
    /// gone.
    pub fn kill_unfenced(&mut self, after: Option<Countdown>) -> State {
        let look_began = self.reads.last_look_began();
        let open = self.unkilled_where(|target| may_lose_a_child(target, look_began));
        if let Some(&first) = open.first().filter(|_| self.needs_fence()) {
            let process = &self.targets[first].process;
            let message = format!(
                "KILL could not wait until {process} had stopped forking, \
                 so a child of it may still run"
            );
            self.problems.push(
                Note::new(Code::System, message)
                    .about(process.pid)
                    .means(Outcome::Error),
            );
        }
        self.kill(after)
    }

    /// Parents come first, so that none of them sees its child suspended.
    fn suspend_targets(&mut self) {
        let due = self.unkilled_where(|target| {
            target.fence == Fence::NeedsStop && target.fork_risk.parent_mirrors_stop == Some(false)
        });
        for &id in &due {
            self.targets[id].fence = Fence::Suspended { at: self.now };
        }
        self.send(Signal::STOP, due, SendReason::Support);
    }

    pub fn has_suspended_a_target(&self) -> bool {
        self.targets
            .unkilled()
            .any(|(_, target)| is_suspended(target))
    }

    /// `after` is the wait of an earlier KILL, which this one does not extend.
    pub fn kill(&mut self, after: Option<Countdown>) -> State {
        // A parent that runs goes before its children, or it would replace them. One that is
        // suspended goes after them, since the kernel wakes a suspended process group when it loses
        // its parent.
        let mut order = self.unkilled_where(|target| !is_suspended(target));
        order.extend(self.unkilled_where(is_suspended).into_iter().rev());
        self.targets.note_kill(&order);
        self.send(
            Signal::KILL,
            order,
            if after.is_none() {
                SendReason::Step
            } else {
                SendReason::Later
            },
        );

        let wait = self.plan.stopping.schedule.kill.unwrap_or_default();
        State::Killed(after.unwrap_or(Countdown::starting(self.now, wait, None)))
    }

    fn unkilled_where(&self, is_wanted: impl Fn(&Target) -> bool) -> Vec<TargetId> {
        self.targets
            .unkilled()
            .filter(|(_, target)| is_wanted(target))
            .map(|(id, _)| id)
            .collect()
    }
}

fn is_suspended(target: &Target) -> bool {
    matches!(target.fence, Fence::Suspended { .. })
}

fn cannot_be_fenced(target: &Target) -> bool {
    target.fence == Fence::NeedsStop && target.fork_risk.parent_mirrors_stop == Some(true)
}

/// Whether it has no fence, or its children have not been listed since it got one.
fn may_lose_a_child(target: &Target, look_began: Duration) -> bool {
    match target.fence {
        Fence::Marked { at } | Fence::Suspended { at } => look_began < at,
        Fence::Open | Fence::BornMarked | Fence::NeedsStop => !target.fork_risk.marked,
    }
}

/// Whether each child of this target has been listed or will have the mark. A fork that was under
/// way when the fence went up gives a child without it, so that must have finished before the look.
fn is_fenced(target: &Target, look_began: Duration) -> bool {
    let activity = target.fork_risk.activity.unwrap_or(Activity::Running);
    match target.fence {
        Fence::Open => false,
        Fence::Marked { at } => activity != Activity::Running || look_began >= at + FORK_WAIT,
        Fence::BornMarked => true,
        Fence::NeedsStop => cannot_be_fenced(target),
        Fence::Suspended { at } => activity == Activity::Suspended || look_began >= at + FORK_WAIT,
    }
}
