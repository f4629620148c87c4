//! The one table of targets.

use crate::model::{
    Diagnosis, Exit, Explanation, Found, Jars, Pid, Process, Signal, SignalHandling, TargetId,
};
use std::{
    collections::BTreeSet,
    ops::{Index, IndexMut},
    sync::Arc,
    time::Duration,
};

pub struct Target {
    /// The process as it was when it was found.
    pub process: Arc<Process>,
    /// The nearest target above it, as first seen.
    pub above: Option<TargetId>,
    /// False for one that is only a descendant.
    pub matched: bool,
    /// The signals that reached it, without STOP and CONT.
    pub signals: Vec<Signal>,
    pub ended: Option<Duration>,
    /// How the target has ended, where that could be seen.
    pub exit: Option<Exit>,
    pub diagnosis: Option<Diagnosis>,
    pub explanation: Option<Explanation>,
    pub jars: Jars,

    pub handling: SignalHandling,
    /// The target's status was not seen, and it has ended only when its manager's time was up.
    pub outlasted_its_manager: bool,
    /// The target has to be signalled, and may not be.
    pub denied: bool,
    /// The target belongs to an old release that a restart has gone back to, and is not to be stopped any
    /// more.
    pub is_kept: bool,
    /// The graceful step for which it may be clean-up work.
    pub born_in: Option<usize>,
    /// The last graceful signal that the target was sent.
    pub asked: Option<Asked>,
    /// A signal that it has had with its process group or in an earlier stop, and is not to have again in the first step.
    pub had_before: Option<Signal>,
}

#[derive(Clone, Copy)]
pub struct Asked {
    pub step: usize,
    pub signal: Signal,
    pub reason: SendReason,
    /// False if the step only waits, or asks in another way.
    pub is_sent: bool,
    /// The handling when the signal went out. A handler often resets itself, and is still at work.
    pub handling: SignalHandling,
    /// CONT has followed.
    pub resumed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendReason {
    /// A step begins, or KILL's turn has come.
    Step,
    /// The targets are no longer held, or are new.
    Later,
    LastCall,
    ThreadDump,
    /// STOP and CONT only serve the other signals.
    Support,
}

impl Target {
    pub fn is_live(&self) -> bool {
        self.ended.is_none()
    }

    /// Whether the target lives, and gracestop can do its part.
    pub fn is_in_reach(&self) -> bool {
        self.is_live() && !self.denied
    }

    pub fn was_killed(&self) -> bool {
        self.signals.contains(&Signal::KILL)
    }

    /// The KILL came from the target's master, its manager, or the kernel when memory ran out.
    pub fn was_killed_by_another(&self) -> bool {
        self.exit == Some(Exit::Signal(Signal::KILL)) && !self.was_killed()
            || self.outlasted_its_manager
    }

    pub fn was_asked_without_a_signal(&self) -> bool {
        self.asked.is_some_and(|asked| !asked.is_sent)
    }

    /// Whether the target has been asked to exit, or is gone.
    pub fn is_touched(&self) -> bool {
        !self.signals.is_empty() || self.was_asked_without_a_signal() || !self.is_live()
    }

    pub fn asked_in(&self, step: usize) -> Option<Asked> {
        self.asked.filter(|asked| asked.step == step)
    }

    pub fn last_graceful_signal(&self) -> Option<Signal> {
        self.asked
            .map(|asked| asked.signal)
            .filter(|signal| self.signals.contains(signal))
    }
}

/// Every target, for the report, with an index of the live ones, so that the cost of a step
/// follows those alone.
#[derive(Default)]
pub struct Targets {
    all: Vec<Target>,
    live: BTreeSet<TargetId>,
    /// The targets that were in reach until they exited, in that order.
    exited: Vec<TargetId>,
    /// The graceful step that began last.
    pub step: Option<usize>,
    /// Whether a target that was asked in that step did not simply die of it.
    is_step_handled: bool,
}

impl Targets {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (TargetId, &Target)> {
        self.all.iter().enumerate()
    }

    /// Each target comes after those above it.
    pub fn live(&self) -> impl ExactSizeIterator<Item = (TargetId, &Target)> {
        self.live.iter().map(|&id| (id, &self.all[id]))
    }

    pub fn live_pids(&self) -> impl Iterator<Item = Pid> {
        self.live().map(|(_, target)| target.process.pid)
    }

    pub fn live_where(&self, is_wanted: impl Fn(&Target) -> bool) -> Vec<TargetId> {
        let wanted = self.live().filter(|(_, target)| is_wanted(target));
        wanted.map(|(id, _)| id).collect()
    }

    pub fn in_reach(&self) -> impl Iterator<Item = (TargetId, &Target)> {
        self.live().filter(|(_, target)| target.is_in_reach())
    }

    pub fn in_reach_where(&self, is_wanted: impl Fn(TargetId, &Target) -> bool) -> Vec<TargetId> {
        let wanted = self.in_reach().filter(|&(id, it)| is_wanted(id, it));
        wanted.map(|(id, _)| id).collect()
    }

    /// The topmost targets, live or not.
    pub fn roots(&self) -> impl Iterator<Item = (TargetId, &Target)> {
        self.iter().filter(|(_, target)| target.above.is_none())
    }

    pub fn old_roots(&self) -> impl Iterator<Item = &Target> {
        self.old().filter(|target| target.above.is_none())
    }

    /// All the targets, without those of a new release that a restart has turned against.
    pub fn old(&self) -> impl Iterator<Item = &Target> {
        let has_turned = self.all.first().is_some_and(|first| first.is_kept);
        self.all.iter().filter(move |it| it.is_kept == has_turned)
    }

    /// Whether a target has had a signal, or is gone.
    pub fn any_touched(&self) -> bool {
        self.all.iter().any(Target::is_touched)
    }

    pub fn any_live(&self) -> bool {
        !self.live.is_empty()
    }

    pub fn any_in_reach(&self) -> bool {
        self.in_reach().next().is_some()
    }

    pub fn any_unkilled(&self) -> bool {
        self.in_reach().any(|(_, target)| !target.was_killed())
    }

    /// The latest exit comes first.
    pub fn exited_in_reach(&self) -> impl Iterator<Item = (TargetId, Duration)> {
        self.exited
            .iter()
            .rev()
            .filter_map(|&id| Some((id, self.all[id].ended?)))
    }

    pub fn last_exit_in_reach(&self) -> Option<Duration> {
        self.exited_in_reach().next().map(|(_, ended)| ended)
    }

    /// The targets above one, live or not, nearest first.
    pub fn above(&self, id: TargetId) -> impl Iterator<Item = TargetId> {
        std::iter::successors(self.all[id].above, |&above| self.all[above].above)
    }

    pub fn live_above(&self, id: TargetId) -> Option<TargetId> {
        self.above(id).find(|&above| self.all[above].is_live())
    }

    pub fn topmost_live(&self) -> Vec<Pid> {
        let topmost = self.live().filter(|&(id, _)| self.live_above(id).is_none());
        topmost.map(|(_, target)| target.process.pid).collect()
    }

    /// The live targets that are not the child of another, so that the rest descend from them.
    pub fn parentless(&self) -> Vec<Pid> {
        let is_child = |target: &Target| {
            let above = target.above.map(|above| &self.all[above]);
            above.is_some_and(|it| {
                it.is_live() && Some(it.process.pid) == target.process.stat.parent
            })
        };
        let others = self.live().filter(|(_, target)| !is_child(target));
        others.map(|(_, target)| target.process.pid).collect()
    }

    pub fn add(&mut self, found: Found, denied: bool) -> TargetId {
        let id = self.all.len();
        let born_in = self
            .step
            .filter(|&step| !found.predates_step && self.may_be_at_work(found.above, step));
        self.all.push(Target {
            process: found.process,
            above: found.above,
            matched: found.matched,
            signals: Vec::new(),
            ended: None,
            exit: None,
            diagnosis: None,
            explanation: None,
            jars: Jars::default(),
            handling: found.handling,
            denied,
            is_kept: false,
            outlasted_its_manager: false,
            born_in,
            asked: None,
            had_before: None,
        });
        self.live.insert(id);
        id
    }

    /// Whether anyone could have started clean-up work below `above`. A process in `sigwait` shows
    /// no handler, but outlives its signal.
    fn may_be_at_work(&self, above: Option<TargetId>, step: usize) -> bool {
        let mut line = std::iter::successors(above, |&id| self.all[id].above);
        self.is_step_handled
            || line.any(|id| self.all[id].is_live() && self.all[id].asked_in(step).is_some())
    }

    pub fn note_asked(&mut self, id: TargetId, asked: Asked) {
        let Asked {
            handling, signal, ..
        } = asked;
        self.is_step_handled |=
            !asked.is_sent || handling.may_handle(signal) || handling.ignores(signal);
        self.all[id].asked = Some(asked);
    }

    /// False if that was known already.
    pub fn note_exit(&mut self, id: TargetId, now: Duration) -> bool {
        if !self.all[id].is_live() {
            return false;
        }
        self.all[id].ended = Some(now);
        if self.live.remove(&id) && !self.all[id].denied {
            self.exited.push(id);
        }
        true
    }

    /// From now on the present targets are left out of all that is asked about the live ones.
    pub fn keep_all(&mut self) {
        self.live.clear();
        self.exited.clear();
        self.all.iter_mut().for_each(|target| target.is_kept = true);
    }

    pub fn note_step(&mut self, step: usize) {
        self.step = Some(step);
        self.is_step_handled = false;
    }
}

impl Index<TargetId> for Targets {
    type Output = Target;

    fn index(&self, id: TargetId) -> &Target {
        &self.all[id]
    }
}

impl IndexMut<TargetId> for Targets {
    fn index_mut(&mut self, id: TargetId) -> &mut Target {
        &mut self.all[id]
    }
}
