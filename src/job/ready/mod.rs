//! Waiting until a service is ready. A round takes the ports, then each check in turn, and then one
//! more look, since a check counts only while the service lives.

mod accepting;
mod checks;
mod mains;
mod reads;
pub mod service;

use super::{
    outbox::Outbox,
    protocol::{Effect, Notice},
};
use crate::model::{
    Exit, Fact, Plan, Port, Problem, Query, ServiceLook, Socket, Task, duration, name_some,
};
use checks::{Checks, Failure};
use reads::Reads;
use service::{Release, Service};
use std::{collections::BTreeSet, io, time::Duration};

/// However short the time-out is, the first round gets this long.
const FIRST_ROUND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Ready {
    service: Service,
    reads: Reads,
    pub(super) checks: Checks,
    phase: Phase,
    /// The guarded port whose URLs were tried last.
    last_tried: Option<Port>,
    /// How long it took at first, once it is being checked a second time.
    first_time: Option<Duration>,
    began: Duration,
    last_told: String,
    end: Option<Result<Duration, Failure>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// For the service to live and have its ports, and for the pause after a failed check.
    #[default]
    Waiting,
    /// For the URLs on a port whose clients are kept away until they hold.
    Admitting(Port),
    Checking,
    /// For a look that shows that the service has outlived its checks.
    Confirming,
    /// It was ready at this time. It has to stay alive, and its processes may still be changing.
    Steadying(Duration),
    /// For a hint at why it has exited.
    PostMortem,
    Over,
}

impl Ready {
    pub fn new(plan: &Plan, query: &Query) -> Ready {
        let readiness = match plan {
            Plan::WaitUntilReady(readiness) => readiness,
            Plan::Restart(restart) => &restart.readiness,
            _ => return Ready::default(),
        };
        Ready {
            service: Service::new(readiness.clone(), query.may_match_successor()),
            ..Ready::default()
        }
    }

    pub fn service(&self) -> &Service {
        &self.service
    }

    #[cfg(test)]
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// How long the service took to become ready, or why it did not. `None` while that is open.
    pub fn end(&self) -> Option<&Result<Duration, Failure>> {
        self.end.as_ref()
    }

    pub fn deadline(&self) -> Duration {
        self.began.saturating_add(self.service.readiness().timeout)
    }

    /// Once the checks hold, the time until which the service has to stay alive.
    pub fn steady_at(&self) -> Option<Duration> {
        match self.phase {
            Phase::Steadying(since) => Some(since + self.service.time_to_steady()),
            _ => None,
        }
    }

    /// What is missing, if that is known.
    pub fn last_failure(&self) -> Option<Failure> {
        let reason = self.service.unready_reason();
        let of_manager = self.service.unfinished_start().map(Failure::from);
        reason
            .map(Failure::from)
            .or(self.checks.last_failure())
            .or(of_manager)
    }

    /// `wait` has no `release`.
    pub fn begin(&mut self, release: Option<Release>, out: &Outbox) {
        self.began = out.now();
        if let Some(release) = release {
            self.service.expect(release);
        }
        let readiness = self.service.readiness();
        self.checks = Checks::new(
            readiness.checks.clone(),
            readiness.check_timeout,
            self.began,
        );
        self.reads.is_look_wanted = true;
    }

    /// The old release may have harmed the new one on its way out.
    pub fn begin_again(&mut self, out: &Outbox) {
        self.first_time = self.end.take().and_then(Result::ok);
        self.phase = Phase::Waiting;
        self.service.forget_min_uptime();
        self.begin(None, out);
    }

    /// Whether a service that was ready has exited since, or has lost a port.
    pub fn has_lapsed(&mut self) -> bool {
        let cause = self
            .service
            .how_it_has_ended()
            .or_else(|| self.service.unready_reason());
        if let Some(cause) = &cause {
            self.end = Some(Err(cause.clone().into()));
        }
        cause.is_some()
    }

    /// For a release that is going to be stopped.
    pub fn withdraw(&mut self) {
        self.end.take_if(|end| end.is_ok());
    }

    /// Takes one step, if it can. Then it says whether the wait is over.
    pub fn advance(&mut self, out: &mut Outbox) -> Option<bool> {
        self.phase = self.next_phase(out)?;
        Some(self.phase == Phase::Over)
    }

    fn next_phase(&mut self, out: &mut Outbox) -> Option<Phase> {
        let is_current = out.is_idle() && !self.reads.is_look_wanted;
        if self.end.is_some() {
            return (self.phase == Phase::PostMortem && out.is_idle()).then_some(Phase::Over);
        }
        if let Some(cause) = self.service.how_it_has_ended() {
            // The last look shows what a COMMAND that has failed has left.
            let is_final = is_current || self.service.has_exited();
            return is_final.then(|| self.start_post_mortem(cause, out));
        }

        self.tell_what_is_missing(out);
        let next = match self.phase {
            // A look must not run while a command starts, or it could take that for the service.
            Phase::Waiting if out.is_idle() => self.begin_round(out),
            Phase::Admitting(port) => self.checks.poll(Vec::new(), out).map(|has_held| {
                if has_held {
                    self.service.admit(port);
                }
                Phase::Waiting
            }),
            Phase::Checking => self.go_on_with_round(out),
            Phase::Confirming if self.service.unfinished_start().is_some() => None,
            Phase::Confirming => return is_current.then_some(Phase::Steadying(out.now())),
            Phase::Steadying(_) if !self.service.is_admitted() => Some(Phase::Waiting),
            Phase::Steadying(since) => return self.succeed_if_steady(since),
            Phase::Waiting | Phase::PostMortem | Phase::Over => None,
        };
        next.or_else(|| self.time_out_if_due(out))
    }

    fn tell_what_is_missing(&mut self, out: &mut Outbox) {
        let cause = self.last_failure().map(|failure| failure.cause);
        if let Some(cause) = cause.filter(|cause| *cause != self.last_told) {
            self.last_told = cause.clone();
            out.notify(Notice::NotYet(cause));
        }
    }

    fn begin_round(&mut self, out: &mut Outbox) -> Option<Phase> {
        // They take turns, so that one whose URL fails keeps no other waiting.
        let ports = self.service.ports_to_admit();
        let port = ports
            .iter()
            .find(|&&port| Some(port) > self.last_tried)
            .or(ports.first())
            .copied();
        if port.is_none() && !self.service.is_admitted()
            || !out.poll_deadline(self.checks.retry_at())
        {
            return None;
        }
        if let Some(port) = port {
            self.last_tried = Some(port);
            if self.checks.begin_round(Some(port), Vec::new(), out) {
                return Some(Phase::Admitting(port));
            }
            self.service.admit(port);
            return Some(Phase::Waiting);
        }
        // Without a check, the look that has just shown the ports is enough.
        match self.checks.begin_round(None, self.service.roots(), out) {
            true => Some(Phase::Checking),
            false => Some(Phase::Confirming),
        }
    }

    fn go_on_with_round(&mut self, out: &mut Outbox) -> Option<Phase> {
        if !self.checks.poll(self.service.roots(), out)? {
            return Some(Phase::Waiting);
        }
        self.reads.is_look_wanted = true;
        Some(Phase::Confirming)
    }

    /// It must have lived long enough, and the pid file and the warnings about the gate and the
    /// selectors must be right by now.
    fn succeed_if_steady(&mut self, since: Duration) -> Option<Phase> {
        let wait = self.service.time_to_steady();
        let has_lived = wait.is_zero() || self.reads.last_look >= since + wait;
        let is_gate_current = !self.service.is_guarded() || self.reads.last_listing >= since;
        if !has_lived || !is_gate_current {
            return None;
        }
        self.end = Some(Ok(self.first_time.unwrap_or(since - self.began)));
        Some(Phase::Over)
    }

    fn time_out_if_due(&mut self, out: &mut Outbox) -> Option<Phase> {
        if !out.poll_deadline(self.deadline()) {
            return None;
        }
        let mut failure = match self.last_failure() {
            Some(failure) => failure,
            None if !out.poll_deadline(self.began + FIRST_ROUND) => return None,
            None if matches!(self.phase, Phase::Admitting(_) | Phase::Checking) => {
                format!("{} has not answered", self.checks.name()).into()
            }
            None => String::from("the processes are still being read").into(),
        };
        let time = duration::show(out.now() - self.began);
        failure.cause = format!("after {time}, {}", failure.cause);

        // What could not be seen is not known to be missing.
        if let Some(problem) = self.service.why_it_may_be_hidden() {
            out.journal.add_problem(problem.clone());
        }
        self.give_up(failure, out);
        Some(Phase::Over)
    }

    /// For a service that has exited. One that never got its port may have failed to bind it.
    fn start_post_mortem(&mut self, cause: String, out: &mut Outbox) -> Phase {
        self.give_up(cause.into(), out);
        let ports = self.service.ports_never_bound();
        if ports.is_empty() {
            return Phase::Over;
        }
        out.read(Task::TimeWait(ports.into_iter().map(Into::into).collect()));
        Phase::PostMortem
    }

    fn give_up(&mut self, mut failure: Failure, out: &mut Outbox) {
        if self.first_time.is_some() {
            failure.cause += ", although it was ready until the old release had gone";
        }
        out.emit(Effect::KillScript);
        self.end = Some(Err(failure));
    }

    pub fn read_if_due(&mut self, out: &mut Outbox) {
        self.reads.begin_if_due(&self.service, out);
    }

    pub fn note_look(&mut self, look: ServiceLook, out: &mut Outbox) {
        self.reads.end_look(out);
        if let Some(mains) = &mut self.service.mains {
            mains.note_look(&look, self.reads.last_look);
        }
        if self
            .service
            .note_look(look, self.reads.follows_command, out)
            && self.service.mains.is_none()
        {
            self.reads.is_look_wanted = true;
        }
    }

    pub fn note_listeners(&mut self, listeners: Fact<Vec<Socket>>, out: &mut Outbox) {
        self.reads.end_listing(out);
        match listeners {
            Ok(listeners) if !self.service.has_seen(&listeners) => {
                self.service.note_listeners(listeners);
                self.reads.is_look_wanted = true;
                self.checks.retry_now();
            }
            Err(fault) if !fault.is_failure() => {
                self.reads.next_listing = duration::FOREVER;
                if !self.service.readiness().ports.is_empty() {
                    out.journal.abort(Problem::unknown("check a port", &fault));
                }
            }
            _ => {}
        }
    }

    pub fn note_knocks(&mut self, answers: Vec<(Socket, Fact<bool>)>, out: &Outbox) {
        self.service.accepting.note(answers, self.reads.began, out);
    }

    pub fn note_script_end(&mut self, exit: io::Result<Exit>, output: Vec<u8>, out: &Outbox) {
        if self.phase == Phase::Checking {
            self.checks.note_script_end(exit, output, out);
        }
    }

    pub fn note_command_exit(&mut self, exit: Exit) {
        self.service.note_command_exit(exit);
        self.reads.is_look_wanted = true;
    }

    /// That of the manager's client, as often as the caller likes.
    pub fn note_client_result(&mut self, result: &Result<(), String>, out: &Outbox) {
        if let Some(mains) = &mut self.service.mains {
            self.reads.is_look_wanted |= mains.note_result(result, out.now());
        }
    }

    pub fn note_orphan(&mut self) {
        self.service.note_orphan();
        // Under a manager, it is only the client of the last look.
        self.reads.is_look_wanted |= self.service.mains.is_none();
    }

    pub fn note_time_wait(&mut self, ports: &BTreeSet<Port>) {
        if let (Some(Err(failure)), false) = (&mut self.end, ports.is_empty()) {
            failure.cause += &format!(
                "; connections in TIME_WAIT hold {} for up to a minute, so if it could not bind, \
                 make it set SO_REUSEADDR",
                name_some(ports.iter())
            );
        }
    }
}
