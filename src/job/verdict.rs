//! The one place that decides how a command has ended.

use super::{Job, concerns, track::targets::Target};
use crate::model::{Accepted, Concern, Exit, Note, Outcome, Plan, Problem, TargetId};
use std::collections::BTreeSet;

pub struct Verdict {
    /// All the outcomes that apply.
    pub outcomes: BTreeSet<Outcome>,
    /// The highest of them. `None` only for a command of `run` that ended by itself and left
    /// nothing.
    pub outcome: Option<Outcome>,
    pub exit: Exit,
    /// The cause, if the outcome is an error or a refusal.
    pub error: Option<Note>,
    /// The other reasons why it is no success.
    pub lesser_problems: Vec<Note>,
    /// Each concern comes with the target that it is about, and the most telling comes first.
    pub concerns: Vec<(Concern, TargetId)>,
}

/// Which release a restart has left in charge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Serving {
    Old,
    New,
}

impl Job {
    pub fn verdict(&self) -> Verdict {
        let mut problems = Vec::from_iter(self.journal().all_problems());
        problems.extend(&self.release.pidfile_problem);
        problems.extend(self.tracker.unknowns.iter().map(|it| &it.problem));
        let concerns = self.concerns();
        let outcomes = self.outcomes(&problems, &concerns);
        let outcome = outcomes.last().copied();

        let is_cause =
            |it: &&Problem| Some(it.outcome) == outcome && it.outcome >= Outcome::Refused;
        let cause = problems.iter().position(is_cause);
        Verdict {
            outcome,
            exit: self.exit(&outcomes),
            outcomes,
            error: cause.map(|index| problems.remove(index).note.clone()),
            lesser_problems: problems.iter().map(|it| it.note.clone()).collect(),
            concerns,
        }
    }

    fn concerns(&self) -> Vec<(Concern, TargetId)> {
        if self.plan.stopping().is_none() {
            return Vec::new();
        }
        let cutter = match self.requests() {
            Some(requests) if requests.cut > 0 => self.traffic.server(self.targets()),
            _ => None,
        };
        let has_drained = self.drain.is_finished && self.traffic.has_a_server();
        let mut concerns = concerns::all(self.targets(), cutter, has_drained);
        if self.overlap.has_gone_back {
            // How a release that has failed takes its signal is of no interest.
            concerns.retain(|&(concern, _)| concern == Concern::RequestsCut);
        }
        concerns
    }

    fn outcomes(
        &self,
        problems: &[&Problem],
        concerns: &[(Concern, TargetId)],
    ) -> BTreeSet<Outcome> {
        let is_unclean = self.plan.stop().is_some_and(|stop| {
            let mut concerns = concerns.iter().map(|it| Accepted::Concern(it.0));
            stop.requires_grace && concerns.any(|it| !stop.ok.contains(&it))
        });
        let conditions = [
            (Outcome::Interrupted, self.journal().interruption.is_some()),
            (Outcome::Respawned, self.ending.is_respawned()),
            (Outcome::Ready, self.ready.is_ready()),
            (Outcome::NotReady, self.ready.has_failed()),
            (Outcome::Unclean, is_unclean),
            (
                Outcome::Matched,
                self.only_looks() && !self.targets().is_empty(),
            ),
        ];

        let mut outcomes = BTreeSet::from_iter(problems.iter().map(|problem| problem.outcome));
        outcomes.extend(self.targets().iter().filter_map(|(_, it)| self.fate(it)));
        for (outcome, applies) in conditions {
            outcomes.extend(applies.then_some(outcome));
        }
        if outcomes.is_empty() && !self.plan.is_run() {
            outcomes.insert(Outcome::Absent);
        }
        outcomes
    }

    /// What has become of a target. `None` for one that runs, and that nobody has waited out.
    pub fn fate(&self, target: &Target) -> Option<Outcome> {
        let is_stopping = !matches!(self.plan, Plan::Wait { .. });
        // A manager's KILL stands for gracestop's own, and a master's does not.
        let counts_any_kill = target.above.is_none() || self.manager.was_asked();
        let was_forced =
            target.was_killed() || is_stopping && counts_any_kill && target.was_killed_by_another();
        if !target.is_live() {
            Some(if was_forced {
                Outcome::Forced
            } else {
                Outcome::Stopped
            })
        } else if target.is_kept {
            None
        } else if target.denied {
            Some(Outcome::Denied)
        } else if self.only_looks() || self.journal().is_cut_short {
            None
        } else {
            Some(Outcome::Survived)
        }
    }

    /// `None` if no release can be said to serve.
    pub fn serving(&self) -> Option<Serving> {
        let is_old_live = self.targets().old_roots().any(Target::is_live);
        match self.ready.end.as_ref() {
            _ if !self.plan.is_restart() || self.overlap.is_called_off => None,
            Some(Ok(_)) => Some(Serving::New),
            _ if self.second_try.iter().any(|it| it.ready.is_ready()) => Some(Serving::Old),
            _ => is_old_live.then_some(Serving::Old),
        }
    }

    /// Whether the service serves after `--rollback`. `None` if that has not run.
    pub fn has_rolled_back(&self) -> Option<bool> {
        let has_old_code = self.release.has_old_code?;
        if let Some(second) = &self.second_try {
            return Some(second.ready.is_ready());
        }
        let has_no_port = self.overlap.old_listeners().is_empty();
        let is_accepting = self.overlap.is_old_accepting.unwrap_or(has_no_port);
        Some(has_old_code && self.has_kept_old_release() && is_accepting)
    }

    fn only_looks(&self) -> bool {
        matches!(self.plan, Plan::List { .. }) || self.plan.is_dry_run()
    }

    fn exit(&self, outcomes: &BTreeSet<Outcome>) -> Exit {
        let is_ready = outcomes.contains(&Outcome::Ready);
        let accepted = match &self.plan {
            Plan::Run(_) => return self.command.status(outcomes.last().copied()),
            Plan::Wait { .. } => &[Accepted::Outcome(Outcome::Absent)][..],
            // `--ok` must not hide that the service is down.
            Plan::Restart(_) if !is_ready && !self.plan.is_dry_run() => &[],
            plan => plan.stop().map_or(&[][..], |stop| &stop.ok),
        };
        let is_accepted = |outcome| accepted.contains(&Accepted::Outcome(outcome));
        let worst = outcomes.iter().rfind(|&&it| !is_accepted(it));
        match self.journal().interruption {
            Some(signal) => Exit::Signal(signal),
            None => Exit::Code(worst.map_or(0, |outcome| outcome.code())),
        }
    }
}
