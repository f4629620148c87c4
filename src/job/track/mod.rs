//! Keeping the table of targets true: what has been found, what has exited, and what could not be read.

mod looks;
pub mod targets;
mod unknowns;

use super::{notice::Notice, outbox::Outbox};
use crate::model::{
    Code, FinalLook, Found, Look, Note, Outcome, Plan, Problem, ProcessKind, Query, Selection,
    Socket, Spared, TargetId, Unknown,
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

    pub targets: Targets,
    pub spared: Vec<Spared>,
    /// Where the targets listened when they were selected.
    pub listeners: Vec<Socket>,
    pub unknowns: Unknowns,
    pub looks: Looks,
    /// Each target's fate is decided. An exit after this does not count, since it may have left a child
    /// that no look will show.
    pub is_closed: bool,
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

    /// What keeps the targets from being stopped as a whole.
    pub fn obstacles(&self) -> Vec<Problem> {
        let mut obstacles = Vec::new();
        for (_, target) in self.targets.live().filter(|(_, it)| it.denied) {
            let message = format!("{} may not be signalled", target.process);
            obstacles.push(Note::new(Code::Denied, message).means(Outcome::Denied));
        }
        obstacles.extend(self.unknowns.iter().map(|it| it.problem.clone()));
        obstacles
    }

    /// Only a look that begins from now on will do.
    pub fn want_look(&mut self) {
        // A target that is gone may have left a child.
        self.looks.is_wanted = self.targets.any_live() || self.follows_children;
    }

    /// Whether it is final that no target in reach is left. No read may be under way. The last target may
    /// have left a child behind, and one that cannot be signalled may be about to follow.
    pub fn poll_last_exit(&mut self, out: &mut Outbox) -> bool {
        if self.looks.has_missed_an_exit {
            self.want_look();
        }
        if self.looks.is_wanted {
            return false;
        }
        match self.targets.last_exit_in_reach() {
            Some(exit) if self.targets.any_live() => out.poll_deadline(exit + FOLLOW_WAIT),
            _ => true,
        }
    }

    /// A restart goes back: the new release is to be stopped, and the old one left alone.
    pub fn turn_to_release(&mut self) {
        self.targets.keep_all();
        self.unknowns = Unknowns::default();
        self.follows_children = true;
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

    /// The exits that the look has seen are left to `note_exits`.
    pub fn note_look(&mut self, look: Look, out: &mut Outbox) {
        self.unknowns.clear_up_by_look(&look);
        for (id, handling) in look.handling {
            self.targets[id].handling = handling;
        }
        self.note_found(look.found, look.unknowns, out);
    }

    fn note_found(&mut self, found: Vec<Found>, unknowns: Vec<Unknown>, out: &mut Outbox) {
        for found in found {
            let denied = self.sends_signals && !found.process.may_signal;
            out.notify(Notice::Found(self.targets.add(found, denied)));
        }
        self.looks.end(out.now, !deserve_another_look(&unknowns));
        self.unknowns.add(unknowns, &self.targets);
    }

    /// The final look's search for newcomers can fail too, which matters only if they would change the
    /// outcome.
    pub fn note_final_look(&mut self, look: &FinalLook, counts_newcomers: bool) {
        let search_matters = counts_newcomers || self.unknowns.has_hidden_port();
        self.unknowns.clear_up_by_final_look(look);
        if search_matters {
            self.unknowns.add(look.unknowns.clone(), &self.targets);
        }
    }

    /// Returns those of the exits that are news, and that still count.
    pub fn note_exits(&mut self, mut ids: Vec<TargetId>, out: &mut Outbox) -> Vec<TargetId> {
        if ids.is_empty() || self.is_closed {
            return Vec::new();
        }
        ids.retain(|&id| self.targets.note_exit(id, out.now));
        for &id in &ids {
            out.notify(Notice::Gone(id));
            if !self.targets[id].denied || !self.targets.any_live() {
                self.looks.has_missed_an_exit = true;
            }
        }
        // Unlike `su`, `screen` may stay when its work has ended, and can then be asked.
        let mut kinds = self.targets.in_reach().map(|(_, it)| it.handling.kind);
        if kinds.any(|kind| kind == ProcessKind::Screen) {
            self.looks.bring_forward(out.now);
        }
        ids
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
        tracker.note_exits(vec![0], &mut at(0));
        assert!(!tracker.poll_last_exit(&mut at(0)));
        tracker.looks.begin_if_due(&mut at(0));
        tracker.note_look(Look::default(), &mut at(0));
        assert!(tracker.poll_last_exit(&mut at(0)));
    }

    #[test]
    fn a_target_that_may_not_be_signalled_is_an_obstacle() {
        let mut tracker = master_with(1);
        assert!(tracker.obstacles().is_empty());
        tracker.targets[1].denied = true;
        assert_eq!(tracker.obstacles()[0].outcome, Outcome::Denied);
    }

    #[test]
    fn what_could_not_be_read_is_tried_once_more_and_stands_until_it_is_read() {
        let mut tracker = master_with(0);
        let mut look = |unknowns, decided: &[usize]| {
            let decided = decided.iter().map(|&number| pid(number)).collect();
            tracker.looks.begin_if_due(&mut at(0));
            tracker.note_look(
                Look {
                    unknowns,
                    decided,
                    ..Look::default()
                },
                &mut at(0),
            );
            (!tracker.looks.is_wanted, tracker.unknowns.iter().count())
        };
        let unread = || vec![Unknown::process(pid(7), &Fault::Stalled("its state"))];
        assert_eq!(look(unread(), &[]), (false, 1));
        assert_eq!(look(unread(), &[]), (true, 1));
        assert_eq!(look(Vec::new(), &[7]), (true, 0));
    }
}
