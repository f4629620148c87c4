//! Telling each step as it happens. A log gets the same few lines however many targets there are.

use super::{Report, restart::logs_of};
use crate::{
    job::{Countdown, Notice, StopCause, Waiting, stop::rung::last_call_time},
    model::{Signal, Spared, Stop, TargetId, Volume, duration, name_some, plural},
};
use std::time::Duration;

impl Report<'_> {
    /// The lines for a notice, which may be none. `width` gives that of the terminal that they go
    /// to.
    pub fn notice(&self, notice: &Notice, width: impl FnOnce() -> Option<usize>) -> String {
        let targets = self.job.targets();
        match notice {
            &Notice::Found(id) => self.detail(|| {
                let role = if targets[id].matched {
                    "matches"
                } else {
                    "is a descendant"
                };
                format!("{} {role}", self.name(&targets[id].process))
            }),
            &Notice::Spared(index) => self.detail(|| {
                let Spared { process, reason } = &self.job.spared()[index];
                format!("{} is spared: {}", self.name(process), reason.meaning())
            }),
            &Notice::Gone(id) => self.detail(|| format!("{} is gone", targets[id].process)),
            Notice::Delivered(signal, to) => to
                .iter()
                .map(|&id| self.detail(|| format!("{signal} to {}", targets[id].process)))
                .collect(),
            Notice::Sent(_, to, _) if to.is_empty() => String::new(),
            Notice::Sent(signal, to, countdown) => self.sent(*signal, to, *countdown),
            &Notice::Warning(index) => self.last_warning(&self.job.journal().warnings[..=index]),
            Notice::HookStarts(hook) => {
                let stopping = self.job.plan.stopping();
                let limit = stopping.map_or(String::new(), |it| duration::show(it.hook_timeout));
                self.say(format!(
                    "running the {} hook, for up to {limit}",
                    hook.name()
                ))
            }
            Notice::StopCmdStarts => self.say("running --stop-cmd"),
            Notice::AsksManager => self.say(format!(
                "asking {}",
                self.request_to_manager().unwrap_or_default()
            )),
            Notice::StopsLeftovers => {
                self.say(format!("the manager has left {} running", self.name_live()))
            }
            &Notice::OnlyWaiting(countdown) => self.say(format!(
                "waiting for {}{}",
                self.name_live(),
                next_in(countdown)
            )),
            Notice::Gated => self.say(self.gate()),
            &Notice::Draining(duration::FOREVER) => self.say("draining, with no limit"),
            &Notice::Draining(limit) => {
                self.say(format!("draining for up to {}", duration::show(limit)))
            }
            &Notice::AwaitingBusy(count, limit) => {
                let (busy, limit) = (plural(count, "busy connection"), duration::show(limit));
                self.say(format!(
                    "waiting up to {limit} for {busy}, while new ones still get through"
                ))
            }
            &Notice::LastAnswers(count) => {
                self.detail(|| format!("told {} to close", plural(count, "kept connection")))
            }
            Notice::Switched => self.say("new connections go to the new release"),
            Notice::GoingBack => self.say("going back to the old release"),
            Notice::Question => self.question(width()),
            Notice::DryRun(signal, first) => self.dry_run(*signal, first, width()),
            Notice::Stopping(cause) => self.stopping(*cause),
            &Notice::SentByOther(signal, countdown) => self.say(format!(
                "{signal} has been sent already{}",
                next_in(countdown)
            )),
            Notice::PutOff(check) => self.say(format!(
                "{check} does not ask the service itself, so it comes once the new release has \
                 clients"
            )),
            Notice::NotYet(cause) => self.detail(|| format!("not yet ready: {cause}")),
            Notice::OldReleaseGone => self.old_release_gone(),
            Notice::StartsAgain => self.say("the old code is back, and is to start again"),
            Notice::Launched => self.launched().unwrap_or_default(),
        }
    }

    /// The live line and the heartbeat say what is waited for, and what comes at which time.
    pub fn status(&self) -> Option<(String, Option<(String, Duration)>)> {
        if self.output.volume < Volume::Normal {
            return None;
        }
        let until = |ends, then: &str| (ends != duration::FOREVER).then(|| (then.into(), ends));
        let ready = &self.job.ready;
        Some(match self.job.waiting {
            Waiting::Readiness => match ready.steady_at() {
                Some(ends) if self.job.elapsed() < ends => {
                    let text = "the checks hold, and it has to stay up";
                    (text.into(), until(ends, "done"))
                }
                Some(_) => ("waiting until ready".into(), None),
                None => {
                    let cause = ready.last_failure().map(|it| format!(": {}", it.cause));
                    let text = format!("waiting until ready{}", cause.unwrap_or_default());
                    (text, until(ready.deadline(), "giving up"))
                }
            },
            Waiting::Hook(hook, ends) => (
                format!("waiting for the {} hook", hook.name()),
                until(ends, "going on"),
            ),
            Waiting::Asker => ("waiting for the command that has asked to end".into(), None),
            Waiting::Drain(ends) => {
                let open = self.job.drain.open();
                let open = open.map_or("connections".into(), |open| plural(open, "connection"));
                (format!("draining {open}"), until(ends, "going on"))
            }
            Waiting::Step(after, countdown) | Waiting::Exits(after, countdown)
                if self.job.targets().any_live() =>
            {
                let after = after.map_or(String::new(), |signal| format!(" after {signal}"));
                let countdown = countdown.if_it_ends().map(|it| (what_follows(it), it.ends));
                (
                    format!("waiting for {}{after}", self.name_live()),
                    countdown,
                )
            }
            _ => return None,
        })
    }

    fn detail(&self, text: impl FnOnce() -> String) -> String {
        if self.output.volume < Volume::Verbose {
            return String::new();
        }
        let seconds = self.job.elapsed().as_secs_f64();
        self.say(format!("[{seconds:.3}s] {}", text()))
    }

    fn sent(&self, signal: Signal, to: &[TargetId], countdown: Option<Countdown>) -> String {
        let (those, next) = (self.name_targets(to), next_in(countdown));
        let mut lines = self.say(format!("sent {signal} to {those}{next}"));
        if signal == Signal::KILL {
            lines += &self.diagnoses(to);
        }
        lines
    }

    fn gate(&self) -> String {
        let ports = name_some(self.job.gate.ports().into_iter());
        if self.job.gate.holds() {
            format!("holding new connections to {ports}")
        } else {
            format!("refusing new connections to {ports}")
        }
    }

    fn question(&self, width: Option<usize>) -> String {
        let these = match self.job.targets().in_reach().count() {
            1 => "this process".into(),
            count => format!("these {count} processes"),
        };
        let stop = format!("Stop {these} ({})", self.job.ladder.schedule);
        let request = self.request_to_manager();
        let what = match self.job.plan.launch() {
            None => request.map_or(stop, |request| format!("Ask {request}")),
            Some(launch) if self.job.targets().is_empty() => format!("Start {}", launch.name()),
            Some(launch) => format!("{stop}, and start {}", launch.name()),
        };
        format!("{}\n{what}? [y/N] ", self.table(true, width))
    }

    fn dry_run(&self, signal: Signal, first: &[TargetId], width: Option<usize>) -> String {
        if self.output.volume < Volume::Normal {
            return String::new();
        }
        let Some(Stop { stopping, .. }) = self.job.plan.stop() else {
            return String::new();
        };
        let request = self.request_to_manager();
        let mut plan = match &request {
            Some(request) => format!("dry run: the plan is to ask {request}"),
            None => format!("dry run: the plan is {}", stopping.schedule),
        };
        if stopping.pre_stop.is_some() {
            plan += ", after the pre-stop hook";
        }
        if !self.job.gate.ports().is_empty() {
            plan += &format!(", {}", self.gate());
        }
        if let Some(limit) = self.job.drain.limit {
            plan += &format!(", after a drain of up to {}", duration::show(limit));
        }
        if stopping.before_kill.is_some() {
            plan += ", with the before-kill hook";
        }
        if stopping.thread_dump {
            plan += ", with a thread dump";
        }
        let has_others = self.job.targets().in_reach().count() > first.len();
        let first = self.name_targets(first);
        if stopping.stop_cmd.is_some() {
            plan += &format!("; --stop-cmd takes the place of {signal} for {first}");
        } else if self.job.targets().any_in_reach() && signal != Signal::NONE {
            plan += &format!("; {signal} goes first to {first}");
        }
        let last_call = last_call_time(&stopping.schedule).zip(stopping.schedule.steps.last());
        if let Some((time, step)) =
            last_call.filter(|(_, step)| step.signal != Signal::NONE && has_others)
        {
            let (time, signal) = (duration::show(time), step.signal);
            plan += &format!("; whatever has not been asked {time} later gets {signal} too");
        }
        if let Some(launch) = self.job.plan.launch() {
            if self.job.targets().is_empty() {
                plan = "dry run: there is nothing to stop".into();
            }
            plan += &match self.job.overlap.plan {
                Some(_) => format!(
                    "; before all that, {} is started beside it, and gets the clients once it is ready",
                    launch.name()
                ),
                None => format!("; then {} is started", launch.name()),
            };
            if launch.heritage.is_some() {
                plan += &format!(
                    "; it starts as the old one did, and its log is {}",
                    logs_of(launch)
                );
            }
        }
        if self.job.plan.rolls_back() {
            plan += "; if that is not ready, the rollback hook runs";
        }
        self.table(self.output.show_args, width) + &self.say(plan)
    }

    fn stopping(&self, cause: StopCause) -> String {
        let why = match cause {
            StopCause::Limit(limit) => format!("the limit of {} has passed", duration::show(limit)),
            StopCause::Signal(signal) => format!("got {signal}"),
            StopCause::Leftovers => "the command has exited and left processes behind".into(),
            StopCause::Loser => "restart has left a release that has no clients".into(),
        };
        self.say(format_args!("{why}; stopping {}", self.name_live()))
    }
}

fn next_in(countdown: Option<Countdown>) -> String {
    let Some(countdown) = countdown else {
        return String::new();
    };
    let time = duration::show(countdown.length);
    format!("; {} in {time}", what_follows(countdown))
}

fn what_follows(countdown: Countdown) -> String {
    countdown
        .next
        .map_or("giving up".into(), |it| it.to_string())
}
