//! After the targets: how they have ended, waiting for a respawn, and the final look.

use super::{
    Job, Task,
    state::{Attempt, State},
};
use crate::model::{FinalLook, FinalQuestions, Outcome, Pid, Process, Verb};
use std::{collections::HashSet, time::Duration};

/// How long a target that may not be signalled gets to follow the others.
pub const FOLLOW_WAIT: Duration = Duration::from_secs(1);
/// Two stops of one service end at the same moment, and a shell is spared as a peer only while its
/// gracestop runs. So a shell that looks new gets this long to end.
const PEER_WAIT: Duration = Duration::from_millis(500);
/// The default of `--settle` under a manager. supervisord and runsv take up to 1 s.
const MANAGER_WAIT: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_SEARCHES: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Ending {
    /// A manager would restart a target.
    pub is_supervised: bool,
    /// A target listened on a port, and no final look has checked that it is free.
    pub must_check_ports: bool,
    /// Until then, a final look that finds no newcomer is taken again.
    watch_ends: Duration,
}

impl Job {
    pub(super) fn account(&mut self) -> State {
        self.read_statuses();
        if self.traffic.survey.is_some() {
            self.read(Task::CountCuts);
        }
        State::Accounting
    }

    pub(super) fn settle(&mut self) -> State {
        let mut ends = self.now;
        match self.plan.verb {
            _ if self.targets.any_live() => {}
            Verb::Stop { settle, .. } if self.ending.is_supervised && self.plan.may_respawn => {
                self.ending.watch_ends = self.now + settle.unwrap_or(MANAGER_WAIT);
            }
            Verb::Stop { settle, .. } => ends += settle.unwrap_or_default(),
            Verb::List { .. } | Verb::Wait { .. } | Verb::WaitUntilReady | Verb::Run(_) => {}
        }
        State::Settling {
            ends,
            then: Attempt::First,
        }
    }

    pub(super) fn start_final_look(&mut self, attempt: Attempt) -> State {
        let questions = FinalQuestions {
            hidden: self.unknowns.hidden_processes(),
            search_again: self.looks_for_newcomers() || self.unknowns.has_hidden_port(),
            // The diagnosis of a survivor names its ports.
            check_ports: std::mem::take(&mut self.ending.must_check_ports)
                && !self.targets.any_live(),
        };
        if questions.hidden.is_empty() && !questions.search_again && !questions.check_ports {
            return self.after_stop();
        }
        self.read_in(State::FinalLook(attempt), Task::FinalLook(questions))
    }

    fn looks_for_newcomers(&self) -> bool {
        matches!(self.plan.verb, Verb::Stop { .. } | Verb::Wait { .. }) && self.plan.may_respawn
    }

    /// Whether a newcomer changes the outcome. For `wait` it is only a warning.
    pub(super) fn counts_newcomers(&self) -> bool {
        matches!(self.plan.verb, Verb::Stop { .. })
    }

    pub(super) fn note_final_look(&mut self, look: FinalLook) {
        let search_matters = self.counts_newcomers() || self.unknowns.has_hidden_port();
        self.unknowns.clear_up_by_final_look(&look);
        if search_matters {
            self.note_unknowns(look.unknowns);
        }
        for note in look.warnings {
            self.warn(note);
        }
        let live: HashSet<(Pid, Duration)> = self
            .targets
            .live()
            .map(|(_, target)| (target.process.pid, target.process.stat.start))
            .collect();
        // The shell of a peer that has finished is no longer spared, but one from the first search
        // is not new.
        let was_spared = |new: &Process| {
            self.spared
                .iter()
                .any(|old| old.process.is_same(new) && old.process.command == new.command)
        };
        let mut newcomers = look.newcomers;
        newcomers.retain(|new| {
            !live.contains(&(new.process.pid, new.process.stat.start)) && !was_spared(&new.process)
        });
        if self.looks_for_newcomers() {
            self.newcomers = newcomers;
        }
    }

    pub(super) fn after_final_look(&mut self, attempt: Attempt) -> State {
        if let Some(ends) = self.wait_for_newcomers() {
            return State::Settling {
                ends: ends.min(self.now + PAUSE_BETWEEN_SEARCHES),
                then: Attempt::Second,
            };
        }
        if let (Attempt::First, Some(ends)) = (attempt, self.end_of_doubts()) {
            return State::Settling {
                ends,
                then: Attempt::Second,
            };
        }
        if self.newcomers.is_empty() && self.now < self.ending.watch_ends {
            return State::Settling {
                ends: self
                    .ending
                    .watch_ends
                    .min(self.now + PAUSE_BETWEEN_SEARCHES),
                then: Attempt::First,
            };
        }
        self.after_stop()
    }

    /// Some doubts clear up by themselves, and get one more look at this time.
    fn end_of_doubts(&self) -> Option<Duration> {
        let mut ends = None;
        if self
            .unknowns
            .iter()
            .any(|unknown| unknown.problem.outcome == Outcome::Denied)
        {
            ends = self
                .targets
                .last_exit_in_reach()
                .map(|exit| exit + FOLLOW_WAIT);
        }
        if self
            .newcomers
            .iter()
            .any(|newcomer| newcomer.process.is_shell_or_launcher())
        {
            ends = ends.max(Some(self.now + PEER_WAIT));
        }
        ends
    }
}
