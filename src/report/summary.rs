//! The last lines on stderr.

use super::{FEW, Report};
use crate::{
    job::Verdict,
    model::{
        Code, Escaped, Format, Note, Outcome, Pid, Plan, Schedule, Signal, TargetId, Volume,
        duration, plural,
    },
};
use anstyle::AnsiColor;
use std::collections::HashMap;

impl Report<'_> {
    pub fn summary(&self, verdict: &Verdict) -> String {
        let mut lines = String::new();
        let warnings = self.all_warnings(verdict);
        for untold in self.job.journal().warnings.len()..warnings.len() {
            lines += &self.last_warning(&warnings[..=untold]);
        }
        let survivors = self.with_fate(Outcome::Survived);
        lines += &self.diagnoses(&survivors);
        let left_out = self.count_left_out(&warnings, &survivors);
        if left_out > 0 && self.output.volume < Volume::Verbose {
            let text = format!("{left_out} more such lines are left out; -v prints them");
            lines += &self.line(Volume::Quiet, text);
        }
        lines += &(self.end_of_log() + &self.output_of_failed_check());
        if let Some(second) = self.of_second_try().filter(|it| !it.job.ready.is_ready()) {
            lines += &self.line(Volume::Quiet, "the second try has failed too:");
            lines += &second.summary(&second.job.verdict());
        }
        lines + &self.conclusion(verdict)
    }

    /// The one line that names the outcome.
    pub fn conclusion(&self, verdict: &Verdict) -> String {
        let Some(outcome) = verdict.outcome else {
            return String::new();
        };
        self.conclusion_of_release(outcome, verdict)
            .unwrap_or_else(|| self.conclusion_of_stop(outcome, verdict, self.not_started()))
    }

    pub(super) fn conclusion_of_stop(
        &self,
        outcome: Outcome,
        verdict: &Verdict,
        last_words: &str,
    ) -> String {
        let (mut volume, mut colour) = volume_and_colour(outcome);
        let Some(mut text) = self.describe(outcome, verdict) else {
            return String::new();
        };
        let named = match outcome {
            Outcome::Stopped | Outcome::Unclean => self.with_fate(Outcome::Stopped),
            Outcome::Forced => self.with_fate(Outcome::Forced),
            _ => Vec::new(),
        };
        let mut warning = String::new();
        if let Some((loudness, concerns)) = self.concerns(verdict, &named) {
            volume = volume.min(loudness);
            match outcome {
                Outcome::Stopped | Outcome::Unclean => text += &format!(", but {concerns}"),
                Outcome::Forced => text += &format!(", and {concerns}"),
                _ if self.job.release.follows_a_told_stop => {}
                // These lines have advice of their own.
                _ => warning = self.labelled(loudness, AnsiColor::Yellow, "warning", &concerns),
            }
            if outcome == Outcome::Stopped {
                colour = AnsiColor::Yellow;
            }
        }
        let text = text + &self.log_of(outcome) + &self.idle_connections() + last_words;
        warning + &self.labelled(volume, colour, outcome.name(), &text)
    }

    /// Such a connection may be a session that was only pausing.
    fn idle_connections(&self) -> String {
        let has_drained = self.job.drain.is_finished;
        match self.job.requests().and_then(|it| it.idle) {
            Some(count @ 1..) if has_drained => format!(
                "; {} outlasted the drain (--drain-idle waits longer for those)",
                plural(count, "idle connection")
            ),
            _ => String::new(),
        }
    }

    /// Where to read why a target was killed or has survived.
    fn log_of(&self, outcome: Outcome) -> String {
        let targets = self.job.targets();
        let log = |id: TargetId| targets[id].diagnosis.as_ref()?.log();
        match (outcome, self.with_fate(outcome).into_iter().find_map(log)) {
            (Outcome::Forced | Outcome::Survived, Some(log)) => {
                format!("; its log is {}", Escaped::of(log))
            }
            _ => String::new(),
        }
    }

    fn count_left_out(&self, warnings: &[Note], survivors: &[TargetId]) -> usize {
        let mut of_code: HashMap<Code, usize> = HashMap::new();
        for warning in warnings {
            *of_code.entry(warning.code).or_default() += 1;
        }
        let mut diagnosed = Vec::from_iter(self.job.targets().iter());
        diagnosed.retain(|(_, target)| target.diagnosis.is_some());
        let killed = diagnosed.iter().filter(|(_, it)| it.was_killed()).count();
        diagnosed.retain(|(id, _)| survivors.binary_search(id).is_ok());
        let counts = of_code.into_values().chain([killed, diagnosed.len()]);
        counts.map(|count| count.saturating_sub(FEW)).sum()
    }

    fn describe(&self, outcome: Outcome, verdict: &Verdict) -> Option<String> {
        let ids = self.with_fate(outcome);
        let those = self.name_targets(&ids);
        let time = duration::show(self.job.time_taken());
        let others = match self.with_fate(Outcome::Stopped).len() {
            0 => String::new(),
            stopped => format!("; {stopped} stopped without KILL"),
        };
        let spared = self.job.spared();
        let interruption = self.job.journal().interruption;
        Some(match outcome {
            Outcome::Matched => return None,
            Outcome::Ready | Outcome::NotReady => self.describe_readiness()?,
            Outcome::Refused | Outcome::Error => verdict.error.as_ref()?.message.clone(),
            Outcome::Absent if self.job.manager.was_asked() => "it was not running".into(),
            Outcome::Absent if spared.is_empty() || self.output.format == Format::Table => {
                "no target matches".into()
            }
            Outcome::Absent => format!("no target matches; spared {}", self.name_spared()),
            Outcome::Stopped => format!("{those} in {time}"),
            Outcome::Unclean => {
                let stopped = self.name_targets(&self.with_fate(Outcome::Stopped));
                format!("stopped {stopped} in {time}")
            }
            Outcome::Forced if ids.iter().all(|&id| !self.job.targets()[id].was_killed()) => {
                format!("{those} ended after {time}{others}")
            }
            Outcome::Forced => format!("killed {those} after {time}{others}"),
            Outcome::Respawned => {
                let newcomers = self.name_all(self.job.ending.newcomers().into_iter());
                format!("the targets are gone, but now there is {newcomers}")
            }
            Outcome::Survived if ids.is_empty() => {
                "the targets are gone, but their manager has not finished".into()
            }
            Outcome::Survived => format!("{those} still running after {time}{others}"),
            Outcome::Denied if self.job.ready.candidate.life.head.is_some() => {
                "it cannot be told whether the service is ready".into()
            }
            Outcome::Denied if self.job.manager.has_failed() => {
                "the manager does not let this user do that".into()
            }
            Outcome::Denied if ids.is_empty() => {
                format!("the service may be running unseen{others}")
            }
            Outcome::Denied => format!("{those} still running{others}"),
            Outcome::Interrupted if matches!(self.job.plan, Plan::WaitUntilReady(_)) => {
                format!("by {}, before every check held", interruption?)
            }
            Outcome::Interrupted if self.job.targets().is_empty() => {
                format!("by {}, before any target was found", interruption?)
            }
            Outcome::Interrupted => {
                let live = self.name_live();
                let advice = self.way_to_resume().unwrap_or_default();
                format!("by {}, with {live} still running{advice}", interruption?)
            }
        })
    }

    /// The step that has begun only waits, since a second TERM makes many workers drop their job.
    fn rest_of_schedule(&self) -> Schedule {
        let mut schedule = self.job.ladder.schedule.clone();
        if let Some(begun) = self.job.targets().step {
            schedule.steps.drain(..begun);
            schedule.steps[0].signal = Signal::NONE;
        }
        schedule
    }

    /// A server that is draining may have closed its port and removed its pid file, so the same
    /// selectors may not find it again.
    fn way_to_resume(&self) -> Option<String> {
        let plan = &self.job.plan;
        let targets = self.job.targets();
        let mut options = String::new();
        let pids = if self.query.children && self.query.exclude.is_empty() {
            targets.parentless()
        } else {
            options += " --no-children";
            targets.live_pids().collect()
        };
        let schedule = self.rest_of_schedule().to_string();
        let verb = match plan {
            _ if self.job.manager.was_asked() => "wait",
            _ if self.job.manager.action.is_some() => return None,
            Plan::Restart(_) if !targets.any_touched() => return None,
            Plan::Stop(_) | Plan::Restart(_) if !plan.is_dry_run() => {
                if schedule != Schedule::USUAL {
                    options += &format!(" --schedule {schedule}");
                }
                "stop"
            }
            Plan::Wait { .. } => "wait",
            _ => return None,
        };
        let pids = Vec::from_iter(pids.iter().map(Pid::to_string)).join(",");
        (!pids.is_empty())
            .then(|| format!("; to resume, use gracestop {verb} --pid {pids}{options}"))
    }
}

pub(super) fn volume_and_colour(outcome: Outcome) -> (Volume, AnsiColor) {
    match outcome {
        Outcome::Stopped | Outcome::Matched | Outcome::Ready => (Volume::Normal, AnsiColor::Green),
        Outcome::Absent | Outcome::Forced => (Volume::Normal, AnsiColor::Yellow),
        _ => (Volume::Quiet, AnsiColor::Red),
    }
}
