//! What a restart adds to the lines of a stop.

use super::{Report, summary::volume_and_colour};
use crate::{
    job::Verdict,
    model::{Escaped, Launch, Outcome},
};

impl Report<'_> {
    pub(super) fn old_release_gone(&self) -> String {
        let verdict = self.job.verdict();
        match verdict.outcome {
            None | Some(Outcome::Absent) => self.say("nothing to stop"),
            Some(outcome) => self.conclusion_of_stop(outcome, &verdict, ""),
        }
    }

    pub(super) fn launched(&self) -> Option<String> {
        let name = &self.job.ready.candidate.life.name_of_command;
        let directory = self.job.release.directory.as_ref();
        let place = directory.map_or(String::new(), |it| format!(" in {}", Escaped::of(it)));
        Some(self.say(match self.job.plan.runner() {
            Some(runner) => format!(
                "gracestop run ({}) has started {name}{place}",
                runner.process.pid
            ),
            None => format!(
                "started {name}{place}; its log is {}",
                logs_of(self.job.plan.launch()?)
            ),
        }))
    }

    /// The last line, once COMMAND has been started. The stop has had its own.
    pub(super) fn conclusion_of_release(
        &self,
        outcome: Outcome,
        verdict: &Verdict,
    ) -> Option<String> {
        if !self.job.ready.candidate.is_a_release() {
            return None;
        }
        let (volume, colour) = volume_and_colour(outcome);
        let readiness = self.describe_readiness().unwrap_or_default();
        let is_ready = self.job.ready.is_ready();
        let mut text = match outcome {
            Outcome::Ready => readiness,
            _ if self.job.second_try.is_some() => {
                format!("{readiness}; {}", self.end_of_rollback()?)
            }
            Outcome::Survived | Outcome::Respawned | Outcome::Denied if is_ready => {
                format!("the old release is not gone; ready: {readiness}")
            }
            Outcome::NotReady | Outcome::Survived if self.job.overlap.has_begun => {
                format!("{readiness}; {}", self.what_runs())
            }
            Outcome::Denied if self.job.overlap.has_gone_back => {
                format!("the old release cannot be stopped; {}", self.what_runs())
            }
            Outcome::Forced => format!("the old release took KILL; ready: {readiness}"),
            Outcome::Unclean => format!("the stop was not graceful; ready: {readiness}"),
            Outcome::NotReady if self.job.manager.was_asked() => {
                format!("{readiness}; {}", self.where_the_log_is()?)
            }
            Outcome::NotReady if self.job.ready.candidate.members().is_empty() => {
                format!("{readiness}; {}", self.if_down("nothing of it runs"))
            }
            Outcome::NotReady => format!("{readiness}; {}", self.what_runs()),
            _ => match (self.job.journal().interruption, &verdict.error) {
                (Some(signal), _) => format!("by {signal}; {}", self.what_runs()),
                (None, Some(error)) => format!("{}; {}", error.message, self.what_runs()),
                (None, None) => format!("its readiness cannot be told; {}", self.what_runs()),
            },
        };
        if self.job.plan.rolls_back() && !is_ready && self.job.release.has_old_code != Some(true) {
            text += "; --rollback has not put the old code back";
        }
        Some(self.labelled(volume, colour, outcome.name(), &text))
    }

    fn end_of_rollback(&self) -> Option<String> {
        let second = self.of_second_try()?;
        if !second.job.ready.is_ready() {
            return Some("the rollback has not brought the service back".into());
        }
        Some(format!(
            "the old code serves again: {}",
            second.describe_readiness()?
        ))
    }

    fn where_the_log_is(&self) -> Option<String> {
        let service = self.job.manager.service()?;
        let manager = service.manager.name;
        let candidate = &self.job.ready.candidate;
        let fate = if candidate.is_gone() || candidate.how_it_has_ended().is_some() {
            format!("{manager} may go on trying")
        } else {
            "the new release is left running".into()
        };
        let release = &self.job.release;
        let log = match &self.job.plan.restart()?.log {
            Some(path) => Escaped::of(path).to_string(),
            // The manager may keep no log, or none that this user can read.
            None if release.end_of_log.is_empty() => return Some(fate),
            None => service.log(release.has_stderr),
        };
        Some(format!("{fate}; for the log, see {log}"))
    }

    fn what_runs(&self) -> String {
        match self.request_to_manager() {
            Some(request) if !self.job.ready.has_failed() => {
                return format!("gracestop has asked {request}, and that goes on");
            }
            _ => {}
        }
        let name = match self.job.ready.candidate.life.head.as_ref() {
            Some(head) => self.name(head),
            None => self.job.ready.candidate.life.name_of_command.clone(),
        };
        let left = match self.job.plan.runner() {
            Some(_) => "left for gracestop run to stop",
            None => "left running",
        };
        if self.job.overlap.is_called_off {
            "both releases are being stopped".into()
        } else if self.job.overlap.has_gone_back {
            let old = Vec::from_iter(self.job.targets().old_roots().map(|it| &*it.process));
            let old = self.name_all(old.into_iter());
            let fate = match (self.job.serving(), self.job.overlap.is_old_accepting) {
                (Some(_), Some(true)) => "still serves",
                (Some(_), Some(false)) => "still runs, but has not accepted a connection",
                (Some(_), None) => "still runs",
                (None, _) if self.job.targets().any_live() => "has exited",
                (None, _) => "has exited, so the service is down",
            };
            let mut text = format!("the old release, {old}, {fate}");
            if self.job.targets().any_live() {
                text += &format!(", and {} of the new one is {left}", self.name_live());
            }
            text
        } else if self.job.ready.candidate.is_gone() {
            let result = self.if_down("it does not serve");
            format!("nothing of the new release is running, so {result}")
        } else if self.job.targets().any_live() {
            let old = self.name_live();
            format!("the new release, {name}, is left running, and {old} of the old one is {left}")
        } else {
            format!("the new release, {name}, is left running")
        }
    }

    /// Says what follows from the end of the new release. If nothing was stopped, the selectors may have missed the old one.
    fn if_down(&self, otherwise: &'static str) -> &'static str {
        let has_free_ports = self.job.ready.candidate.has_free_ports();
        if has_free_ports.unwrap_or(self.job.release.old_listeners.is_some()) {
            "the service is down"
        } else {
            otherwise
        }
    }

    /// What the last line adds for a restart that has started no release.
    pub(super) fn not_started(&self) -> &'static str {
        let plan = &self.job.plan;
        let manager = &self.job.manager;
        if !plan.is_restart() || plan.is_dry_run() || self.job.ready.candidate.is_a_release() {
            ""
        } else if manager.has_failed() && self.job.serving().is_some() {
            "; the old release is left running"
        } else if manager.command.is_some() && manager.result().is_some() {
            "; COMMAND has ended, and has not replaced it so far"
        } else if manager.was_asked() {
            "; the manager has been asked, and may yet finish the restart"
        } else if self.job.targets().any_touched() {
            if self.job.serving().is_some() {
                "; COMMAND was not started, so the service is down once the old release exits"
            } else if self.job.ending.newcomers().is_empty() {
                "; COMMAND was not started, so the service is down"
            } else {
                "; COMMAND was not started"
            }
        } else {
            "; nothing was stopped or started"
        }
    }

    pub(super) fn end_of_log(&self) -> String {
        let heading = match self.job.plan.launch() {
            Some(launch) if launch.runner.is_none() => {
                format!("it wrote to {}", logs_of(launch))
            }
            _ => "its output ends in".into(),
        };
        self.last_lines(&heading, self.job.release.end_of_log.as_slice())
    }
}

pub(super) fn logs_of(launch: &Launch) -> String {
    Vec::from_iter(launch.logs().map(|it| Escaped::of(it).to_string())).join(" and ")
}
