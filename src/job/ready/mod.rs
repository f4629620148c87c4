//! Waiting until a service is ready. A round takes the ports, then each check in turn, and then one
//! more look, since a check counts only while the service lives. Clients that are kept away are
//! admitted after the first round that passes. The rounds then go on for `--min-uptime`.

mod accepting;
mod checks;
mod guard;
mod mains;
mod reads;
pub mod service;
mod soak;

pub use guard::Guard;

use super::{
    outbox::Outbox,
    protocol::{Effect, Notice},
};
use crate::model::{
    Callee, Exit, Fact, Plan, Port, Problem, Query, ServiceLook, Socket, Task, duration, name_some,
};
use checks::{Checks, Failure};
use reads::Reads;
use service::{Release, Service};
use soak::Soak;
use std::{collections::BTreeSet, io, time::Duration};

/// However short the time-out is, the first round gets this long.
const FIRST_ROUND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Ready {
    service: Service,
    reads: Reads,
    pub(super) checks: Checks,
    phase: Phase,
    /// From the moment at which all checks have held.
    soak: Option<Soak>,
    /// How long it took at first, once it is being checked a second time.
    first_time: Option<Duration>,
    began: Duration,
    round_began: Duration,
    last_told: String,
    end: Option<Result<Duration, Failure>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// For the service to live and have its ports, and for the pause after a failed check.
    #[default]
    Waiting,
    /// For the ports to accept once more, until this time.
    Knocking(Duration),
    Checking,
    /// For a look that shows that the service has outlived its checks.
    Confirming,
    /// It has been ready, and has to stay so. Its processes may still be changing.
    Steadying,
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
        Some(self.soak.as_ref()?.since() + self.service.time_to_steady())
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
        self.soak = None;
        self.service.forget_min_uptime();
        self.begin(None, out);
    }

    /// For a release that was ready: whether that has to be checked again before it is relied on.
    pub fn is_stale(&self, now: Duration) -> bool {
        self.soak.as_ref().is_some_and(|soak| soak.is_stale(now))
    }

    /// So many rounds have to pass, one right after another.
    pub fn check_again(&mut self, rounds: usize) {
        if let Some(soak) = &mut self.soak {
            soak.demand(rounds);
            self.end = None;
            self.phase = Phase::Steadying;
        }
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

        if self.soak.as_ref().is_some_and(Soak::is_looping) {
            let cause = String::from("it has closed its port twice, as in a crash loop");
            return Some(self.give_up_in_soak(cause.into(), out));
        }

        self.tell_what_is_missing(out);
        let next = match self.phase {
            // A look must not run while a command starts, or it could take that for the service.
            Phase::Waiting if out.is_idle() && self.service.can_be_checked() => {
                let is_due = out.poll_deadline(self.checks.retry_at());
                is_due.then(|| self.begin_round(out))
            }
            Phase::Knocking(ends) => self.await_knocks(ends, out),
            Phase::Checking => self.go_on_with_round(out),
            Phase::Confirming if is_current => Some(self.end_round(out)),
            Phase::Confirming => return None,
            Phase::Steadying => self.steady(out),
            Phase::Waiting | Phase::PostMortem | Phase::Over => None,
        };
        if next.is_some() || self.soak.is_some() {
            return next;
        }
        self.time_out_if_due(out)
    }

    fn tell_what_is_missing(&mut self, out: &mut Outbox) {
        let cause = self.last_failure().map(|failure| failure.cause);
        if let Some(cause) = cause.filter(|cause| *cause != self.last_told) {
            self.last_told = cause.clone();
            out.notify(Notice::NotYet(cause));
        }
    }

    fn begin_round(&mut self, out: &mut Outbox) -> Phase {
        self.round_began = out.now();
        let round = self.service.round(self.check_timeout());
        if self.checks.begin_round(round, out) {
            return Phase::Checking;
        }
        // Without a check, the look that has shown the ports is enough, unless there are two releases.
        self.reads.is_look_wanted |= self.service.is_beside_the_old();
        Phase::Confirming
    }

    /// While the clients could go back to the old release, a new one that hangs is not waited for long.
    fn check_timeout(&self) -> Duration {
        let timeout = self.service.readiness().check_timeout;
        let can_go_back = self.service.is_beside_the_old() && self.first_time.is_none();
        match &self.soak {
            Some(soak) if can_go_back => soak.patience().min(timeout),
            _ => timeout,
        }
    }

    fn await_knocks(&mut self, ends: Duration, out: &mut Outbox) -> Option<Phase> {
        if let Some(listener) = self.service.listeners_to_knock_on().first() {
            let cause = format!("it no longer accepts connections on {}", listener.port);
            return out
                .poll_deadline(ends)
                .then(|| self.fail_round(cause.into(), out));
        }
        match self.service.unready_reason() {
            Some(cause) => Some(self.fail_round(cause.into(), out)),
            None => out.is_idle().then(|| self.begin_round(out)),
        }
    }

    fn go_on_with_round(&mut self, out: &mut Outbox) -> Option<Phase> {
        if !self.checks.poll(out)? {
            self.service.note_failed_check();
            return Some(self.fail_round(self.checks.last_failure()?, out));
        }
        self.reads.is_look_wanted = true;
        Some(Phase::Confirming)
    }

    /// For a round in which no check has failed.
    fn end_round(&mut self, out: &mut Outbox) -> Phase {
        self.service.admit_if_it_can_serve();
        if let Some(cause) = self.service.unready_reason() {
            return self.fail_round(cause.into(), out);
        }
        let is_whole = !self.checks.has_put_off() && self.service.unfinished_start().is_none();
        match &mut self.soak {
            None if !is_whole => return Phase::Waiting,
            None => {
                let length = self.service.readiness().min_uptime;
                self.soak = Some(Soak::new(self.round_began, out.now(), length));
            }
            Some(soak) if is_whole => soak.note_pass(),
            Some(_) => {}
        }
        Phase::Steadying
    }

    fn fail_round(&mut self, failure: Failure, out: &mut Outbox) -> Phase {
        let Some(soak) = &mut self.soak else {
            return Phase::Waiting;
        };
        if !soak.note_failure() {
            return Phase::Steadying;
        }
        self.give_up_in_soak(failure, out)
    }

    fn give_up_in_soak(&mut self, mut failure: Failure, out: &mut Outbox) -> Phase {
        let since = self.soak.as_ref().map_or(out.now(), Soak::since);
        let time = duration::show(out.now() - since);
        failure.cause = format!("{time} after its checks had held, {}", failure.cause);
        self.give_up(failure, out);
        Phase::Over
    }

    /// It must have stayed ready long enough, and the pid file and the warnings about the gate and the
    /// selectors must be right by now.
    fn steady(&mut self, out: &mut Outbox) -> Option<Phase> {
        let timeout = self.check_timeout();
        let soak = self.soak.as_mut()?;
        if !soak.is_over() || !self.service.has_its_ports() {
            return soak.poll_round(out).then(|| {
                self.service.accepting.ask_again();
                Phase::Knocking(out.now() + timeout)
            });
        }
        let since = soak.since();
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
            None if self.phase == Phase::Checking => {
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
                match &mut self.soak {
                    Some(soak) if self.service.has_lost_a_port(&listeners) => soak.note_lost_port(),
                    _ => {}
                }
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

    pub fn note_script_end(&mut self, exit: io::Result<Exit>, output: Vec<u8>, out: &mut Outbox) {
        if self.phase == Phase::Checking {
            self.checks.note_script_end(exit, output, out);
        }
    }

    pub fn note_call(&mut self, callee: Callee, out: &Outbox) {
        // Before a database, though, a proxy may well have the usual port.
        let is_unrelated = callee == Callee::Database && !self.service.is_a_data_store();
        if self.phase == Phase::Checking && !is_unrelated {
            self.checks.note_call(callee == Callee::Service, out);
            self.service.note_call(callee);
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
        self.reads.is_look_wanted = true;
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
