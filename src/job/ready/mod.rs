//! What is known of a service that is to become ready, and whether it has. `phases/ready` has the order.

mod accepting;
mod candidate;
mod checks;
mod cordon;
mod life;
mod mains;
mod reads;
mod soak;

pub use candidate::{Admission, Candidate};
pub use checks::Failure;
pub use cordon::Cordon;
pub use mains::Mains;
pub use reads::DueRead;

use super::{notice::Notice, outbox::Outbox};
use crate::model::{Exit, Fact, Plan, Problem, Query, ServiceLook, Socket, duration};
use checks::Checks;
use reads::Reads;
use soak::Soak;
use std::time::Duration;

/// However short the time-out is, the first round gets this long.
const FIRST_ROUND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Ready {
    pub candidate: Candidate,
    pub reads: Reads,
    pub checks: Checks,
    /// The soak begins when all checks have held.
    soak: Option<Soak>,
    /// How long the service took at first, once it is being checked a second time.
    first_time: Option<Duration>,
    began: Duration,
    last_told: String,
    /// How long the service took to become ready, or why it did not. `None` while that is open.
    pub end: Option<Result<Duration, Failure>>,
}

impl Ready {
    pub fn new(plan: &Plan, query: &Query) -> Ready {
        let readiness = match plan {
            Plan::WaitUntilReady(readiness) => readiness,
            Plan::Restart(restart) => &restart.readiness,
            _ => return Ready::default(),
        };
        let mut ready = Ready::default();
        ready.candidate.readiness = readiness.clone();
        ready.candidate.may_come_to_match = query.may_match_successor();
        ready.candidate.life.has_a_runner = plan.runner().is_some();
        ready.candidate.writes_pidfile = plan.writes_pidfile();
        ready
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.end, Some(Ok(_)))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.end, Some(Err(_)))
    }

    pub fn deadline(&self) -> Duration {
        self.began.saturating_add(self.candidate.readiness.timeout)
    }

    /// The time until which the candidate has to stay alive. `None` until the checks hold.
    pub fn steady_at(&self) -> Option<Duration> {
        Some(self.soak.as_ref()?.since + self.candidate.time_to_steady())
    }

    /// For how long the candidate was watched after its checks had held.
    pub fn time_soaked(&self) -> Duration {
        let soak = self.soak.as_ref();
        soak.map_or(Duration::ZERO, |soak| {
            self.reads.last_look.saturating_sub(soak.since)
        })
    }

    /// What is missing, if that is known.
    pub fn last_failure(&self) -> Option<Failure> {
        let reason = self.candidate.unready_reason();
        let of_manager = self.candidate.unfinished_start().map(Failure::from);
        reason
            .map(Failure::from)
            .or(self.checks.last_failure())
            .or(of_manager)
    }

    pub fn begin(&mut self, now: Duration) {
        self.began = now;
        self.soak = None;
        self.checks = Checks::new(self.candidate.readiness.checks.clone(), now);
        self.reads.is_look_wanted = true;
    }

    /// The candidate no longer counts as ready. If it has had its soak, the next wait needs none.
    pub fn put_in_doubt(&mut self) {
        if let Some(Ok(time)) = self.end.take() {
            self.first_time = Some(time);
            self.candidate.readiness.min_uptime = Duration::ZERO;
        }
    }

    /// The first round to pass, which `began` at that time, has just ended.
    pub fn begin_soak(&mut self, began: Duration, now: Duration) {
        let length = self.candidate.readiness.min_uptime;
        self.soak = Some(Soak::new(began, now, length));
    }

    pub fn soak(&mut self) -> &mut Soak {
        self.soak.as_mut().expect("the checks have held")
    }

    /// Whether the soak needs no further round.
    pub fn has_soaked(&self) -> bool {
        self.soak.as_ref().is_some_and(Soak::is_over) && self.candidate.has_its_ports()
    }

    /// Whether the reads are recent enough for the pid file, and for the warnings about the gate and
    /// the selectors.
    pub fn is_steady(&mut self) -> bool {
        let since = self.soak().since;
        let wait = self.candidate.time_to_steady();
        let has_lived = wait.is_zero() || self.reads.last_look >= since + wait;
        let is_gate_current = !self.candidate.cordon.exists() || self.reads.last_listing >= since;
        has_lived && is_gate_current
    }

    pub fn note_success(&mut self) {
        let time = self.soak().since - self.began;
        self.end = Some(Ok(self.first_time.unwrap_or(time)));
    }

    pub fn note_failure(&mut self, mut failure: Failure) {
        if self.first_time.is_some() {
            failure.cause += ", although it was ready before the old release was stopped";
        }
        self.end = Some(Err(failure));
    }

    /// Why a service that was ready is not any more: it has exited since, or has lost a port.
    pub fn lapse(&self) -> Option<Failure> {
        let ended = self.candidate.how_it_has_ended();
        let cause = ended.or_else(|| self.candidate.unready_reason())?;
        Some(cause.into())
    }

    /// While the clients could go back to the old release, a new one that hangs is not waited for long.
    pub fn check_timeout(&self) -> Duration {
        let timeout = self.candidate.readiness.check_timeout;
        let can_go_back = self.candidate.is_beside_the_old() && self.first_time.is_none();
        match &self.soak {
            Some(soak) if can_go_back => soak.patience.min(timeout),
            _ => timeout,
        }
    }

    pub fn tell_what_is_missing(&mut self, out: &mut Outbox) {
        let cause = self.last_failure().map(|failure| failure.cause);
        if let Some(cause) = cause.filter(|cause| *cause != self.last_told) {
            self.last_told = cause.clone();
            out.notify(Notice::NotYet(cause));
        }
    }

    pub fn crash_loop(&self, now: Duration) -> Option<Failure> {
        let soak = self.soak.as_ref().filter(|soak| soak.is_looping())?;
        let cause = String::from("it has closed its port twice, as in a crash loop");
        Some(soak.date(cause.into(), now))
    }

    /// The failure, once the time to become ready is up. A soak has no such limit.
    pub fn poll_time_out(&self, out: &mut Outbox) -> Option<Failure> {
        if self.soak.is_some() || !out.poll_deadline(self.deadline()) {
            return None;
        }
        let mut failure = match (self.last_failure(), self.checks.current) {
            (Some(failure), _) => failure,
            _ if !out.poll_deadline(self.began + FIRST_ROUND) => return None,
            (_, Some(check)) => format!("{} has not answered", self.checks.name(check)).into(),
            (_, None) => String::from("the processes are still being read").into(),
        };
        let time = duration::show(out.now - self.began);
        failure.cause = format!("after {time}, {}", failure.cause);
        // What could not be seen is not known to be missing.
        if let Some(problem) = self.candidate.why_it_may_be_hidden() {
            out.journal.problems.push(problem.clone());
        }
        Some(failure)
    }

    pub fn note_look(&mut self, look: ServiceLook, out: &mut Outbox) {
        self.reads.end_look(out);
        if let Some(mains) = &mut self.candidate.mains {
            mains.note_look(&look, self.reads.last_look);
        }
        let follows_command = self.reads.follows_command;
        let may_have_exited = self.candidate.note_look(look, follows_command, out);
        self.reads.is_look_wanted |= may_have_exited && self.candidate.mains.is_none();
    }

    pub fn note_listeners(&mut self, listeners: Fact<Vec<Socket>>, out: &mut Outbox) {
        self.reads.end_listing(out);
        match listeners {
            Ok(listeners) if !self.candidate.has_seen(&listeners) => {
                match &mut self.soak {
                    Some(soak) if self.candidate.has_lost_a_port(&listeners) => {
                        soak.lost_ports += 1
                    }
                    _ => {}
                }
                self.candidate.note_listeners(listeners);
                self.reads.is_look_wanted = true;
                self.checks.retry_at = Duration::ZERO;
            }
            Err(fault) if !fault.is_failure() => {
                self.reads.next_listing = duration::FOREVER;
                if !self.candidate.readiness.ports.is_empty() {
                    out.journal.abort(Problem::unknown("check a port", &fault));
                }
            }
            _ => {}
        }
    }

    pub fn note_knocks(&mut self, results: Vec<(Socket, Fact<bool>)>, out: &Outbox) {
        self.candidate
            .accepting
            .note(results, self.reads.began, out);
    }

    pub fn note_command_exit(&mut self, exit: Exit) {
        self.candidate.life.command_exit = Some(exit);
        self.reads.is_look_wanted = true;
    }

    /// Takes the result of the manager's client, as often as the caller likes.
    pub fn note_client_result(&mut self, result: &Result<(), String>, out: &Outbox) {
        if let Some(mains) = &mut self.candidate.mains {
            self.reads.is_look_wanted |= mains.note_result(result, out.now);
        }
    }

    pub fn note_orphan(&mut self) {
        self.candidate.life.note_orphan();
        self.reads.is_look_wanted = true;
    }
}
