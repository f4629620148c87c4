//! Keeping the table of targets true: what has been found, what has exited, and what could not be read.

mod looks;
pub mod targets;
mod unknowns;

use super::{
    outbox::Outbox,
    protocol::{Effect, Notice},
};
use crate::model::{
    Diagnosis, Exit, Explanation, FinalLook, Found, Look, LookKind, Outcome, Plan, ProcessKind,
    Query, Selection, Socket, Spared, TargetId, Task, Unknown,
};
use looks::Looks;
use std::time::Duration;
use targets::Targets;
use unknowns::{Unknowns, deserve_another_look};

/// How long a target that may not be signalled gets to follow the others.
pub const FOLLOW_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Tracker {
    sends_signals: bool,
    follows_children: bool,

    targets: Targets,
    spared: Vec<Spared>,
    /// Where the targets listened when they were selected.
    listeners: Vec<Socket>,
    unknowns: Unknowns,
    looks: Looks,
    /// A target has exited since the statuses were last read.
    lacks_a_status: bool,
    is_closed: bool,
}

impl Tracker {
    pub fn new(plan: &Plan, query: &Query) -> Tracker {
        Tracker {
            sends_signals: !matches!(plan, Plan::Wait { .. }) && !query.asks_manager,
            follows_children: query.children,
            looks: Looks::new(plan.poll_interval()),
            ..Tracker::default()
        }
    }

    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    pub(super) fn targets_mut(&mut self) -> &mut Targets {
        &mut self.targets
    }

    pub fn spared(&self) -> &[Spared] {
        &self.spared
    }

    pub fn listeners(&self) -> &[Socket] {
        &self.listeners
    }

    pub fn unknowns(&self) -> &Unknowns {
        &self.unknowns
    }

    pub fn last_look_began(&self) -> Duration {
        self.looks.last_began
    }

    /// Whether the look that was wanted has been taken, and no other read is under way.
    pub fn is_current(&self, out: &Outbox) -> bool {
        out.is_idle() && !self.looks.is_wanted
    }

    /// Only a look that begins from now on will do.
    pub fn want_look(&mut self) {
        // A target that is gone may have left a child.
        self.looks.is_wanted = self.targets.any_live() || self.follows_children;
    }

    /// Brings the next look forward. Nothing waits for it.
    pub fn look_by(&mut self, time: Duration) {
        self.looks.bring_forward(time);
    }

    pub fn look_if_due(&mut self, kind: LookKind, out: &mut Outbox) {
        if self.looks.begin_if_due(out) {
            self.read_statuses(out);
            out.read(Task::Look(kind));
        }
    }

    pub fn read_statuses(&mut self, out: &mut Outbox) {
        if std::mem::take(&mut self.lacks_a_status) {
            out.read(Task::Statuses);
        }
    }

    pub fn diagnose(&self, budget: Duration, out: &mut Outbox) {
        let live = self.targets.live();
        let signals = live.filter_map(|(id, it)| Some((id, it.last_graceful_signal()?)));
        let signals = signals.collect();
        out.read(Task::Diagnose { signals, budget });
    }

    /// For when no target is left that can be signalled: whether that is final. The last of them
    /// may have left a child behind, and one that cannot be signalled may be about to follow.
    pub fn poll_last_exit(&mut self, out: &mut Outbox) -> bool {
        if self.looks.has_missed_an_exit {
            self.want_look();
        }
        let last_exit = self.targets.last_exit_in_reach();
        let last_exit = last_exit.filter(|_| self.targets.any_live());
        self.is_current(out) && last_exit.is_none_or(|exit| out.poll_deadline(exit + FOLLOW_WAIT))
    }

    /// An exit after this does not count, since it may have left a child that no look will show.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// For a restart that goes back: the new release is to be stopped, and the old one left alone.
    pub fn turn_to_release(&mut self, out: &mut Outbox) {
        self.targets.keep_all();
        self.unknowns = Unknowns::default();
        self.follows_children = true;
        out.read(Task::SelectRelease);
    }

    pub fn note_selection(&mut self, selection: Selection, out: &mut Outbox) {
        self.listeners = selection.listeners;
        self.spared = selection.spared;
        for index in 0..self.spared.len() {
            out.notify(Notice::Spared(index));
        }
        for note in selection.warnings {
            out.warn(note);
        }
        self.note_found(selection.found, selection.unknowns, out);
        if let Some(refusal) = selection.refusal {
            out.journal.abort(refusal.means(Outcome::Refused));
        }
    }

    pub fn note_look(&mut self, look: Look, out: &mut Outbox) {
        self.unknowns.clear_up_by_look(&look);
        for (id, handling) in look.handling {
            self.targets[id].handling = handling;
        }
        self.note_found(look.found, look.unknowns, out);
        self.note_exits(&look.gone, out);
    }

    fn note_found(&mut self, found: Vec<Found>, unknowns: Vec<Unknown>, out: &mut Outbox) {
        for found in found {
            let denied = self.sends_signals && !found.process.may_signal;
            out.notify(Notice::Found(self.targets.add(found, denied)));
        }
        self.looks.end(out.now(), !deserve_another_look(&unknowns));
        self.unknowns.add(unknowns, &self.targets);
    }

    /// Its search for newcomers can fail too, which matters only if they would change the outcome.
    pub fn note_final_look(&mut self, look: &FinalLook, counts_newcomers: bool) {
        let search_matters = counts_newcomers || self.unknowns.has_hidden_port();
        self.unknowns.clear_up_by_final_look(look);
        if search_matters {
            self.unknowns.add(look.unknowns.clone(), &self.targets);
        }
    }

    pub fn note_exits(&mut self, ids: &[TargetId], out: &mut Outbox) {
        if ids.is_empty() || self.is_closed {
            return;
        }
        for &id in ids {
            if !self.targets.note_exit(id, out.now()) {
                continue;
            }
            out.notify(Notice::Gone(id));
            out.emit(Effect::Release(id));
            self.lacks_a_status = true;
            if !self.targets[id].denied || !self.targets.any_live() {
                self.looks.has_missed_an_exit = true;
            }
        }

        // Unlike `su`, `screen` may stay when its work has ended, and can then be asked.
        let mut kinds = self.targets.in_reach().map(|(_, it)| it.handling.kind);
        if kinds.any(|kind| kind == ProcessKind::Screen) {
            self.looks.bring_forward(out.now());
        }
    }

    pub fn note_statuses(&mut self, statuses: Vec<(TargetId, Option<Exit>)>) {
        for (id, exit) in statuses {
            self.targets[id].exit = exit;
        }
    }

    pub fn note_diagnoses(&mut self, diagnoses: Vec<(TargetId, Option<Diagnosis>)>) {
        for (id, diagnosis) in diagnoses {
            self.targets[id].diagnosis = diagnosis.or(self.targets[id].diagnosis.take());
        }
    }

    pub fn note_explanations(&mut self, all: Vec<(TargetId, (Explanation, Option<Diagnosis>))>) {
        for (id, (explanation, diagnosis)) in all {
            self.targets[id].diagnosis = diagnosis;
            self.targets[id].explanation = Some(explanation);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;
    use crate::model::Fault;

    #[test]
    fn the_last_exit_is_final_only_after_one_more_look() {
        let mut tracker = master_with(0);
        tracker.note_exits(&[0], &mut at(0));
        assert!(!tracker.poll_last_exit(&mut at(0)));
        tracker.look_if_due(LookKind::Plain, &mut at(0));
        tracker.note_look(Look::default(), &mut at(0));
        assert!(tracker.poll_last_exit(&mut at(0)));
    }

    #[test]
    fn what_could_not_be_read_is_tried_once_more_and_stands_until_it_is_read() {
        let mut tracker = master_with(0);
        let mut look = |unknowns, decided: &[usize]| {
            let decided = decided.iter().map(|&number| pid(number)).collect();
            tracker.look_if_due(LookKind::Plain, &mut at(0));
            tracker.note_look(
                Look {
                    unknowns,
                    decided,
                    ..Look::default()
                },
                &mut at(0),
            );
            (
                tracker.is_current(&at(0)),
                tracker.unknowns().iter().count(),
            )
        };
        let unread = || vec![Unknown::process(pid(7), &Fault::Stalled("its state"))];
        assert_eq!(look(unread(), &[]), (false, 1));
        assert_eq!(look(unread(), &[]), (true, 1));
        assert_eq!(look(Vec::new(), &[7]), (true, 0));
    }
}
