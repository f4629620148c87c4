//! The one place that decides how a command has ended.

use super::{Job, StopCause, Target};
use crate::model::{
    Concern, Exit, Grace, Note, Outcome, Problem, Run, Signal, TargetId, Verb, run_status,
};
use std::{collections::BTreeSet, io::ErrorKind};

pub struct Verdict {
    /// All that apply.
    pub outcomes: BTreeSet<Outcome>,
    /// The highest of them. `None` only for a command of `run` that ended by itself and left
    /// nothing.
    pub outcome: Option<Outcome>,
    pub exit: Exit,
    /// The cause, if the outcome is an error or a refusal.
    pub error: Option<Note>,
    /// The other reasons why it is no success.
    pub lesser_problems: Vec<Note>,
    /// Each with the target that it is about, the most telling first.
    pub concerns: Vec<(Concern, TargetId)>,
}

impl Job {
    pub fn verdict(&self) -> Verdict {
        let unknowns = self.unknowns.iter().map(|unknown| &unknown.problem);
        let mut problems: Vec<&Problem> = self
            .abort
            .iter()
            .chain(&self.problems)
            .chain(unknowns)
            .collect();

        let mut outcomes: BTreeSet<Outcome> =
            problems.iter().map(|problem| problem.outcome).collect();
        outcomes.extend(
            self.targets
                .iter()
                .filter_map(|(_, target)| self.fate(target)),
        );
        if self.interruption.is_some() {
            outcomes.insert(Outcome::Interrupted);
        }
        if self.counts_newcomers() && self.is_respawned() {
            outcomes.insert(Outcome::Respawned);
        }
        match self.readiness() {
            Some(Ok(_)) => outcomes.insert(Outcome::Ready),
            Some(Err(_)) => outcomes.insert(Outcome::NotReady),
            None => false,
        };
        let concerns = self.concerns();
        if let Grace::Required { except } = &self.plan.grace {
            if concerns
                .iter()
                .any(|(concern, _)| !except.contains(concern))
            {
                outcomes.insert(Outcome::Unclean);
            }
        }
        if self.only_looks() && !self.targets.is_empty() {
            outcomes.insert(Outcome::Matched);
        }
        if outcomes.is_empty() && !self.plan.is_run() {
            outcomes.insert(Outcome::Absent);
        }

        let outcome = outcomes.last().copied();
        let is_cause = |problem: &&Problem| {
            Some(problem.outcome) == outcome && problem.outcome >= Outcome::Refused
        };
        let error = problems
            .iter()
            .position(is_cause)
            .map(|index| problems.remove(index).note.clone());
        let exit = match self.run() {
            Some(run) => self.exit_of_run(run, outcome),
            None => self.exit_for(&outcomes),
        };
        let lesser_problems = problems
            .into_iter()
            .map(|problem| problem.note.clone())
            .collect();
        Verdict {
            outcomes,
            outcome,
            exit,
            error,
            lesser_problems,
            concerns,
        }
    }

    /// What has become of a target. `None` for one that runs, and that nobody has waited out.
    pub fn fate(&self, target: &Target) -> Option<Outcome> {
        if !target.is_live() {
            let is_stopping = !matches!(self.plan.verb, Verb::Wait { .. });
            let is_killed_root = target.above.is_none() && target.was_killed_by_another();
            Some(if target.was_killed() || is_stopping && is_killed_root {
                Outcome::Forced
            } else {
                Outcome::Stopped
            })
        } else if target.denied {
            Some(Outcome::Denied)
        } else if self.only_looks() || self.is_cut_short() {
            None
        } else {
            Some(Outcome::Survived)
        }
    }

    fn only_looks(&self) -> bool {
        matches!(self.plan.verb, Verb::List { .. }) || self.plan.is_dry_run()
    }

    fn exit_for(&self, outcomes: &BTreeSet<Outcome>) -> Exit {
        let is_ready = outcomes.contains(&Outcome::Ready);
        let may_accept = is_ready || !self.plan.is_restart() || self.plan.is_dry_run();
        let worst = outcomes
            .iter()
            .rfind(|outcome| !(may_accept && self.plan.ok.contains(outcome)));
        match self.interruption {
            Some(signal) => Exit::Signal(signal),
            None => Exit::Code(worst.map_or(0, |outcome| outcome.code())),
        }
    }

    fn exit_of_run(&self, run: &Run, outcome: Option<Outcome>) -> Exit {
        let command = &self.command;
        let is_late = matches!(command.stop_cause, Some(StopCause::Limit(_)));
        let is_ok = |exit: &Exit| run.ok_statuses.contains(&exit.code());
        let exit = command
            .exit
            .map(|exit| if is_ok(&exit) { Exit::Code(0) } else { exit });
        let code = match (command.start_error, exit) {
            (Some(ErrorKind::NotFound), _) => run_status::NOT_FOUND,
            (Some(_), _) => run_status::CANNOT_RUN,
            _ if outcome == Some(Outcome::Error) => run_status::OWN_FAILURE,
            _ if is_late && !run.preserves_status => run_status::LIMIT_PASSED,
            // A shell leaves its loop on Ctrl-C only if its child dies of the signal.
            (_, Some(exit @ Exit::Signal(Signal::INT | Signal::QUIT))) if !is_late => return exit,
            (_, Some(exit)) if exit.code() != 0 || outcome < Some(Outcome::Survived) => exit.code(),
            _ => run_status::OWN_FAILURE,
        };
        Exit::Code(code)
    }
}
