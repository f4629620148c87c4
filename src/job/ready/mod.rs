//! Waiting until a service is ready. A round takes the ports, then each check in turn, and then one
//! more look, since a check counts only while the service lives.

pub mod accepting;
pub mod service;

use super::{
    Effect, Job, Notice,
    state::{Probe, State},
    stop::hooks,
};
use crate::model::{
    Check, Escaped, Exit, Outcome, Port, PortState, ScriptRole, ServiceLook, Socket, Task,
    duration, name_some,
};
use std::{io, time::Duration};

/// However short the time-out is, the first round gets this long.
const FIRST_ROUND: Duration = Duration::from_secs(1);
/// The pause after a failed check grows with the wait, between these two.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A daemon may open its port first, and only then fork, take its title or write its pid file.
const TIME_TO_FORK: Duration = Duration::from_millis(100);
const TIME_TO_MATCH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Probing {
    began: Duration,
    pub retry_at: Duration,
    /// Of the check that runs, once it has ended.
    result: Option<Result<(), Failure>>,
    /// The last failure of a check that has not passed since, with its index.
    failure: Option<(usize, Failure)>,
    last_told: String,
    /// How long the service took to become ready, or why it did not.
    pub end: Option<Result<Duration, Failure>>,
}

/// Why a service is not ready.
#[derive(Clone, Debug)]
pub struct Failure {
    /// It is already escaped.
    pub cause: String,
    /// The end of what a command wrote.
    pub output: Vec<u8>,
}

impl From<String> for Failure {
    fn from(cause: String) -> Failure {
        Failure {
            cause,
            output: Vec::new(),
        }
    }
}

impl Job {
    /// How long the service took to become ready, or why it did not. `None` if that is open.
    pub fn readiness(&self) -> Option<&Result<Duration, Failure>> {
        self.probing.end.as_ref()
    }

    /// While the job waits for readiness: what is missing, if that is known, and when it gives up.
    pub fn awaited(&self) -> Option<(Option<String>, Duration)> {
        let State::Probing(_) = self.state else {
            return None;
        };
        let cause = self.last_failure().map(|failure| failure.cause);
        Some((cause, self.end_of_probing()))
    }

    pub fn start_probing(&mut self) -> State {
        self.probing.began = self.now;
        self.service.look_wanted = true;
        State::Probing(Probe::Waiting)
    }

    pub fn probe(&mut self, probe: Probe) -> Option<State> {
        if let Some(cause) = self.failure_of_command() {
            // The last look shows what it has left.
            let is_final = self.service_is_current() || self.service.has_exited();
            return is_final.then(|| self.start_post_mortem(cause));
        }
        if let Some(cause) = self.how_the_service_exited() {
            return Some(self.start_post_mortem(cause));
        }
        self.tell_what_is_missing();
        let next = match probe {
            Probe::Waiting => self.may_begin_round().then(|| self.check(0)),
            Probe::Checking { index, ends } => self.await_check(index, ends),
            Probe::Confirming if !self.service_is_current() => return None,
            Probe::Confirming => Some(State::Probing(Probe::Steadying(self.now))),
            Probe::Steadying(_) if self.lack().is_some() => Some(State::Probing(Probe::Waiting)),
            Probe::Steadying(since) => return self.is_steady(since).then(|| self.succeed(since)),
        };
        next.or_else(|| self.is_out_of_time().then(|| self.time_out_probing(probe)))
    }

    fn tell_what_is_missing(&mut self) {
        let cause = self.last_failure().map(|failure| failure.cause);
        if let Some(cause) = cause.filter(|cause| *cause != self.probing.last_told) {
            self.probing.last_told = cause.clone();
            self.notify(Notice::NotYet(cause));
        }
    }

    fn how_the_service_exited(&self) -> Option<String> {
        if !self.service.has_exited() {
            return None;
        }
        let head = self.service_head();
        let head = head.filter(|head| Some(head.pid) != self.launched());
        Some(match (head, self.name_of_command()) {
            (Some(head), _) => format!("{head} has exited"),
            (None, Some(command)) => format!("all that {command} started has exited"),
            (None, None) => "no process matches, and a PID has no successor".into(),
        })
    }

    /// A look must not run while a command starts, or it could take that for the service.
    fn may_begin_round(&mut self) -> bool {
        self.service.look.is_some()
            && self.lack().is_none()
            && self.reads.is_idle()
            && self.has_come(self.probing.retry_at)
    }

    /// Starts the check with this index, or goes on if there is no further one.
    fn check(&mut self, index: usize) -> State {
        let timeout = self.plan.stopping.hook_timeout;
        let (effect, ends) = match self.plan.readiness.checks.get(index) {
            Some(Check::Url(url)) => {
                let url = url.text.clone();
                (Effect::Fetch { url, timeout }, duration::FOREVER)
            }
            Some(Check::Command(script)) => {
                let script = script.clone();
                let targets = self.service.roots();
                (
                    Effect::StartScript {
                        script,
                        targets,
                        role: ScriptRole::Check,
                    },
                    self.now + timeout,
                )
            }
            None => {
                // Without a check, the look that has just shown the ports is enough.
                self.service.look_wanted = index > 0;
                return State::Probing(Probe::Confirming);
            }
        };
        self.effects.push(effect);
        State::Probing(Probe::Checking { index, ends })
    }

    fn await_check(&mut self, index: usize, ends: Duration) -> Option<State> {
        if self.probing.result.is_none() && self.has_come(ends) {
            let failure = self.kill_script();
            self.note_check(Err(failure.into()));
        }
        if !self.reads.is_idle() {
            return None;
        }
        match self.probing.result.take()? {
            Ok(()) => {
                self.probing.failure.take_if(|(failed, _)| *failed == index);
                Some(self.check(index + 1))
            }
            Err(failure) => {
                self.probing.failure = Some((index, failure));
                Some(State::Probing(Probe::Waiting))
            }
        }
    }

    pub fn note_fetched(&mut self, answer: Result<u16, String>) {
        self.note_check(match answer {
            Ok(200..=299) => Ok(()),
            Ok(status @ 300..=399) => {
                Err(format!("answered {status}, and no redirect is followed").into())
            }
            Ok(status) => Err(format!("answered {status}").into()),
            Err(cause) => Err(format!("gave no answer: {}", Escaped::of(&cause)).into()),
        });
    }

    pub fn note_check_end(&mut self, exit: io::Result<Exit>, output: Vec<u8>) {
        self.note_check(match hooks::failure_of(exit) {
            None => Ok(()),
            Some(cause) => Err(Failure { cause, output }),
        });
    }

    /// The cause of a failure completes the name of the check.
    fn note_check(&mut self, mut result: Result<(), Failure>) {
        let State::Probing(Probe::Checking { index, .. }) = self.state else {
            return;
        };
        if let Err(failure) = &mut result {
            failure.cause = format!("{} {}", self.name_of_check(index), failure.cause);
            let pause = (self.now - self.probing.began) / 20;
            self.probing.retry_at = self.now + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
        self.probing.result = Some(result);
    }

    /// A command may hold a password, so it goes by its number.
    fn name_of_check(&self, index: usize) -> String {
        let checks = &self.plan.readiness.checks;
        let commands_among = |checks: &[Check]| {
            let is_command = |check: &&Check| matches!(check, Check::Command(_));
            checks.iter().filter(is_command).count()
        };
        match &checks[index] {
            Check::Url(url) => url.shown.clone(),
            Check::Command(_) if commands_among(checks) == 1 => "--ready-cmd".into(),
            Check::Command(_) => format!("--ready-cmd {}", commands_among(&checks[..=index])),
        }
    }

    /// Whether it has lived long enough, and the pid file and the warnings about the gate and the
    /// selectors would be right now.
    fn is_steady(&self, since: Duration) -> bool {
        if !self.closed_ports().is_empty() && self.service.listeners_began < since {
            return false;
        }
        let may_come_to_match = self.plan.is_restart() && self.plan.may_respawn;
        let wait = if may_come_to_match && !self.service.has_match() {
            TIME_TO_MATCH
        } else if self.writes_pidfile() {
            TIME_TO_FORK
        } else {
            Duration::ZERO
        };
        let wait = wait.max(self.plan.readiness.min_uptime);
        wait.is_zero() || self.service.look_began >= since + wait
    }

    fn succeed(&mut self, at: Duration) -> State {
        self.probing.end = Some(Ok(at - self.probing.began));
        self.warn_of_closed_ports();
        self.finish_restart();
        State::Done
    }

    /// What the latest look shows to be missing.
    fn lack(&self) -> Option<String> {
        let look = self.service.look.as_ref()?;
        let readiness = &self.plan.readiness;
        if look.members.is_empty() && !readiness.is_for_anyone {
            return Some(match (&look.doubt, self.name_of_command()) {
                (Some(doubt), _) => doubt.note.message.clone(),
                (None, Some(command)) => format!("{command} has exited, and no process matches"),
                (None, None) => "no process matches".into(),
            });
        }
        if readiness.needs_any_port {
            let reasons =
                Option::<Vec<_>>::from_iter(look.listeners.iter().map(|it| self.not_accepting(it)));
            if let Some(reasons) = reasons {
                let no_port = || "it listens on no port, and the old release did".into();
                return Some(reasons.into_iter().next().unwrap_or_else(no_port));
            }
        }
        // A check would wait at the gate, for a second or more after that has lifted.
        let closed = self.closed_ports();
        let is_held = |port: &Port| closed.contains(port) && !self.service.has_listener_on(*port);
        if let Some(port) = readiness.all_ports().find(is_held) {
            return Some(format!("nothing listens on {port}"));
        }
        let mut ports = readiness.ports.iter().zip(&look.ports);
        ports.find_map(|(endpoint, state)| match state {
            PortState::Open(listener) => self.not_accepting(listener),
            PortState::Closed => Some(format!("nothing listens on {endpoint}")),
            PortState::Stranger(who) => Some(format!(
                "{endpoint} is held by {who}, and not by the service"
            )),
            PortState::Unread(problem) | PortState::Unknowable(problem) => {
                Some(problem.note.message.clone())
            }
        })
    }

    /// `wait` makes no connection.
    fn not_accepting(&self, listener: &Socket) -> Option<String> {
        let reason = self.service.accepting.unready_reason(listener);
        reason.filter(|_| self.plan.is_restart())
    }

    fn last_failure(&self) -> Option<Failure> {
        let of_check = || Some(self.probing.failure.as_ref()?.1.clone());
        self.lack().map(Failure::from).or_else(of_check)
    }

    fn end_of_probing(&self) -> Duration {
        let timeout = self.plan.readiness.timeout;
        self.probing.began.saturating_add(timeout)
    }

    fn is_out_of_time(&mut self) -> bool {
        self.has_come(self.end_of_probing())
            && (self.last_failure().is_some() || self.has_come(self.probing.began + FIRST_ROUND))
    }

    fn time_out_probing(&mut self, probe: Probe) -> State {
        let mut failure = self.last_failure().unwrap_or_else(|| match probe {
            Probe::Checking { index, .. } => {
                format!("{} has not answered", self.name_of_check(index)).into()
            }
            _ => String::from("the processes are still being read").into(),
        });
        let time = duration::show(self.now - self.probing.began);
        failure.cause = format!("after {time}, {}", failure.cause);

        // What could not be seen is not known to be missing.
        let is_empty = |look: &&ServiceLook| look.members.is_empty();
        let empty = self.service.look.as_ref().filter(is_empty);
        let doubt = empty.and_then(|look| look.doubt.clone());
        self.problems
            .extend(doubt.filter(|doubt| doubt.outcome == Outcome::Denied));
        self.give_up_probing(failure)
    }

    /// For a service that has exited. One that never got its port may have failed to bind it.
    fn start_post_mortem(&mut self, cause: String) -> State {
        let state = self.give_up_probing(cause.into());
        let ports = self
            .service_ports()
            .into_iter()
            .map(|endpoint| endpoint.port);
        let ports = std::collections::BTreeSet::from_iter(ports);
        if ports.is_empty() || self.service.has_listened {
            return state;
        }
        self.read_in(
            State::PostMortem,
            Task::TimeWait(ports.into_iter().map(Into::into).collect()),
        )
    }

    pub fn note_time_wait(&mut self, ports: &[Port]) {
        if let (Some(Err(failure)), [_, ..]) = (&mut self.probing.end, ports) {
            failure.cause += &format!(
                "; connections in TIME_WAIT hold {} for up to a minute, so if it could not bind, \
             make it set SO_REUSEADDR",
                name_some(ports.iter())
            );
        }
    }

    fn give_up_probing(&mut self, failure: Failure) -> State {
        self.effects.push(Effect::KillScript);
        self.probing.end = Some(Err(failure));
        self.finish_restart();
        State::Done
    }
}
