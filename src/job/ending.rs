//! After the targets: how they have ended, waiting for a respawn, and the final look.

use crate::job::track::targets::Target;
use crate::{
    job::{
        Job,
        state::{Attempt, State},
    },
    model::{FinalLook, FinalQuestions, HeldPort, Newcomer, Outcome, Pid, Process, Task, Verb},
};
use std::{collections::HashSet, time::Duration};

/// How long a target that may not be signalled gets to follow the others.
pub const FOLLOW_WAIT: Duration = Duration::from_secs(1);
/// Two stops of one service end at the same moment, and a shell is spared as a peer only while its
/// gracestop runs. So a shell that looks new gets this long to end.
const PEER_WAIT: Duration = Duration::from_millis(500);
/// The default of `--settle` under a manager. supervisord and runsv take up to 1 s.
const MANAGER_WAIT: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_SEARCHES: Duration = Duration::from_millis(100);

/// How long a restart waits for a newcomer to go, and for the old listeners to close.
const CLEARING_WAIT: Duration = Duration::from_secs(2);
const PAUSE_FOR_LISTENERS: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Ending {
    /// A manager would restart a target.
    pub is_supervised: bool,
    /// A target listened on a port, and no final look has checked that it is free.
    pub must_check_ports: bool,
    /// Until then, a final look that finds no newcomer is taken again.
    watch_ends: Duration,
    /// When a restart stops waiting for the old release's place to be clear.
    clearing_ends: Option<Duration>,
}

impl Job {
    pub fn account(&mut self) -> State {
        self.read_statuses();
        if self.traffic.survey.is_some() {
            self.read(Task::CountCuts);
        }
        State::Accounting
    }

    pub fn settle(&mut self) -> State {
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

    pub fn start_final_look(&mut self, attempt: Attempt) -> State {
        let questions = FinalQuestions {
            hidden: self.unknowns.hidden_processes(),
            search_again: self.looks_for_newcomers() || self.unknowns.has_hidden_port(),
            // The diagnosis of a survivor names its ports.
            old_listeners: match std::mem::take(&mut self.ending.must_check_ports)
                && !self.targets.any_live()
            {
                true => self.restart.old_listeners.clone(),
                false => Vec::new(),
            },
            service_ports: self.service_ports(),
        };
        if questions.hidden.is_empty()
            && !questions.search_again
            && questions.old_listeners.is_empty()
        {
            return self.after_stop();
        }
        self.read_in(State::FinalLook(attempt), Task::FinalLook(questions))
    }

    fn looks_for_newcomers(&self) -> bool {
        matches!(self.plan.verb, Verb::Stop { .. } | Verb::Wait { .. }) && self.plan.may_respawn
    }

    /// Whether a newcomer changes the outcome. For `wait` it is only a warning.
    pub fn counts_newcomers(&self) -> bool {
        matches!(self.plan.verb, Verb::Stop { .. })
    }

    /// Whether it may be the service again. For a restart, a backup job that names the service is not.
    pub fn is_a_respawn(&self, newcomer: &Newcomer) -> bool {
        let is_like =
            |(_, target): (_, &Target)| newcomer.process.runs_the_same_as(&target.process);
        !self.plan.is_restart() || newcomer.has_a_port || self.targets.iter().any(is_like)
    }

    fn respawns(&self) -> impl Iterator<Item = &Newcomer> {
        self.newcomers
            .iter()
            .filter(|newcomer| self.is_a_respawn(newcomer))
    }

    pub fn is_respawned(&self) -> bool {
        self.respawns().next().is_some()
    }

    /// Until when a restart may go on waiting for what is in the way of COMMAND.
    fn time_to_clear(&mut self) -> Option<Duration> {
        let ends = *self
            .ending
            .clearing_ends
            .get_or_insert(self.now + CLEARING_WAIT);
        (self.plan.is_restart() && self.now < ends).then_some(ends)
    }

    fn note_held_ports(&mut self, held: Vec<HeldPort>) {
        if held.iter().any(|port| port.may_close) && self.time_to_clear().is_some() {
            self.ending.must_check_ports = true;
        } else {
            held.into_iter().for_each(|port| self.warn(port.warning));
        }
    }

    pub fn note_final_look(&mut self, look: FinalLook) {
        let search_matters = self.counts_newcomers() || self.unknowns.has_hidden_port();
        self.unknowns.clear_up_by_final_look(&look);
        if search_matters {
            self.note_unknowns(look.unknowns);
        }
        self.note_held_ports(look.held_ports);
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

    pub fn after_final_look(&mut self, attempt: Attempt) -> State {
        if self.ending.must_check_ports {
            return State::Settling {
                ends: self.now + PAUSE_FOR_LISTENERS,
                then: attempt,
            };
        }
        if let Some(ends) = self.is_respawned().then(|| self.time_to_clear()).flatten() {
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
            .respawns()
            .any(|newcomer| newcomer.process.is_shell_or_launcher())
        {
            ends = ends.max(Some(self.now + PEER_WAIT));
        }
        ends
    }
}
