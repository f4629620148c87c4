//! Asking a manager to stop or restart its service, in the place of all signals.
//!
//! A manager signals only the main process. Where that is a start script or npm, the server below it
//! may be left running. gracestop then asks for a stop, stops those *leftovers* itself, and only then
//! lets the start go ahead. That call is queued from the beginning, so it is made however gracestop ends.

use super::kills;
use crate::{
    job::{outbox::Outbox, track::targets::Targets},
    model::{
        Action, Call, ClientCommand, Code, Exit, Managed, Note, Outcome, Plan, Query, Signal,
        Written, duration, failure_of,
    },
};
use std::{collections::VecDeque, io, sync::Arc, time::Duration};

/// Once the manager has done its part of a restart, what it has left of the old release gets this
/// long. The new one may be waiting behind the gate.
const TIME_FOR_LEFTOVERS: Duration = Duration::from_secs(2);
/// A leftover that has had the manager's signal too gets this long to show that.
const TIME_TO_REACT: Duration = Duration::from_millis(100);
/// A script with a trap has probably passed the signal on, although its server still listens.
const TIME_AFTER_A_TRAP: Duration = Duration::from_secs(10);
const PAUSE_BETWEEN_QUESTIONS: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct ManagerCalls {
    /// `None` if gracestop sends the signals itself.
    pub action: Option<Action>,
    /// The user's own call.
    pub command: Option<ClientCommand>,
    timeout: Duration,
    service: Option<Arc<Managed>>,
    asked_at: Option<Duration>,
    /// The first call is under way.
    calls: VecDeque<Call>,
    /// When the last call has ended, and how it has failed.
    end: Option<(Duration, Result<(), String>)>,
    /// Whether gracestop is to stop what the manager leaves.
    stops_leftovers: bool,
    /// A restart has asked for a stop, and this call waits in the queue.
    queued_start: Option<Call>,
    /// When the manager was last seen to run a stop step of the service's.
    last_stop_step: Duration,
    last_question: Duration,
    next_question: Duration,
}

impl ManagerCalls {
    pub fn new(plan: &Plan, query: &Query) -> ManagerCalls {
        let action = if plan.is_restart() {
            Action::Restart
        } else {
            Action::Stop
        };
        let first_step = plan.stopping().and_then(|it| it.schedule.steps.first());
        ManagerCalls {
            action: query.asks_manager.then_some(action),
            command: query.client_command().cloned(),
            timeout: first_step.map_or(Duration::ZERO, |step| step.wait),
            ..ManagerCalls::default()
        }
    }

    /// `None` unless there is one to ask about.
    pub fn service(&self) -> Option<&Arc<Managed>> {
        self.action.and(self.service.as_ref())
    }

    pub fn lacks_a_service(&self) -> bool {
        self.action.is_some() && self.service.is_none()
    }

    pub fn was_asked(&self) -> bool {
        self.asked_at.is_some()
    }

    pub fn owes_a_start(&self) -> bool {
        self.queued_start.is_some()
    }

    /// `None` while the client runs.
    pub fn result(&self) -> Option<&Result<(), String>> {
        self.end.as_ref().map(|(_, result)| result)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result(), Some(Err(_)))
    }

    /// Whether waiting for the targets is in vain.
    pub fn has_failed_to_stop(&self, targets: &Targets) -> bool {
        let are_mains_gone = targets.roots().all(|(_, main)| !main.is_live());
        self.has_failed() && (!self.stops_leftovers || !are_mains_gone)
    }

    pub fn note_service(&mut self, service: Option<Arc<Managed>>) {
        if let Some(service) = &service {
            // gracestop's own calls do the same, and find their way to that very manager.
            self.command.take_if(|it| it.is_plain_restart_of(service));
        }
        self.service = service;
    }

    /// Chooses the calls. Returns the start that is to be queued, if a restart begins with a stop.
    pub fn begin(&mut self, targets: &Targets, now: Duration) -> Option<Call> {
        let (action, service) = (self.action?, self.service.as_ref()?);
        let stops_all = service.entries.iter().any(|it| it.stops_all);
        self.stops_leftovers = may_leave_a_server(targets) && !stops_all;
        let has_dependents = service.entries.iter().any(|it| it.has_dependents);
        let client = service.manager.client;
        self.calls = match &self.command {
            Some(command) => [command.call(&service.manager)].into(),
            None if action == Action::Stop => service.calls(client.stop).into(),
            None if self.stops_leftovers && !has_dependents => {
                let mut calls = service.calls(client.start);
                self.queued_start = calls.pop();
                calls.extend(service.calls(client.stop));
                calls.into()
            }
            None => service.calls(client.restart).into(),
        };
        self.asked_at = Some(now);
        self.queued_start.clone()
    }

    /// The queued start is the call under way from now on.
    pub fn begin_start(&mut self) {
        self.calls = self.queued_start.take().into_iter().collect();
        self.end = None;
    }

    /// The call that is under way, or that is to be made next.
    pub fn call(&self) -> Option<&Call> {
        self.calls.front()
    }

    pub fn note_end(&mut self, exit: io::Result<Exit>, written: &Written, out: &mut Outbox) {
        let (Some(call), Some(service)) = (self.calls.pop_front(), &self.service) else {
            return;
        };
        let program = call.program();
        let result = match failure_of(exit) {
            Some(failure) => Err(format!("{program} {failure}, and {written}")),
            None => Ok(()),
        };
        if let (Ok(()), Some(warning)) = (&result, written.warning(service)) {
            let message = format!("{program} says \"{warning}\"");
            out.warn(Note::new(Code::ManagerWarning, message));
        }
        if !self.calls.is_empty() {
            return;
        }
        match &result {
            Err(failure) if written.is_about_rights(&service.names()) => {
                let note = Note::new(Code::Manager, failure);
                out.journal.abort(note.means(Outcome::Denied));
            }
            _ => {}
        }
        self.end = Some((out.now, result));
    }

    /// A stop has no wait for readiness that would tell of the client's failure.
    pub fn abort_if_failed(&self, out: &mut Outbox) {
        if let Some(Err(failure)) = self.result() {
            out.journal
                .abort(Note::new(Code::Manager, failure).means(Outcome::Error));
        }
    }

    /// Whether the time has come to stop the leftovers.
    pub fn poll_leftovers(&self, targets: &Targets, out: &mut Outbox) -> bool {
        // A client that also starts the new release returns too late to be waited for.
        let only_stops = self.action == Some(Action::Stop) || self.owes_a_start();
        if !self.stops_leftovers || only_stops && self.end.is_none() {
            return false;
        }
        last_exit_of_mains(targets).is_some_and(|exit| out.poll_deadline(exit + TIME_TO_REACT))
    }

    /// How much of this `time` the leftovers get before gracestop's signal. If they have had one, a
    /// second could cut their work short. `is_listening` is `None` if the service never listened.
    pub fn pause_for_leftovers(
        &self,
        targets: &Targets,
        is_listening: Option<bool>,
        time: Duration,
    ) -> Duration {
        let mut entries = self.service.iter().flat_map(|it| &it.entries);
        let has_a_trap = targets
            .roots()
            .any(|(_, main)| main.process.is_shell() && main.handling.may_catch(Signal::TERM));
        if is_listening == Some(false) || entries.any(|it| it.signals_group) {
            time - time / 10
        } else if has_a_trap && is_listening.is_none() {
            time / 2
        } else if has_a_trap {
            TIME_AFTER_A_TRAP.min(time / 2)
        } else {
            Duration::ZERO
        }
    }

    /// Whether a restart is to go on without the targets that are left.
    pub fn has_left_the_rest(&self, targets: &Targets, out: &mut Outbox) -> bool {
        let (Some(Action::Restart), Some((ended, Ok(())))) = (self.action, &self.end) else {
            return false;
        };
        let last_exit = last_exit_of_mains(targets);
        let is_still_at_work = match last_exit {
            Some(_) => self.stops_leftovers,
            None => self.returns_early(),
        };
        let since = last_exit.unwrap_or_default().max(*ended);
        !is_still_at_work && out.poll_deadline(since + TIME_FOR_LEFTOVERS)
    }

    /// Whether the client may end before the main processes do.
    fn returns_early(&self) -> bool {
        let waits = self.service.iter().all(|it| it.manager.client.waits);
        !waits || self.command.iter().any(ClientCommand::only_signals)
    }

    /// Whether the client is over too, now that the targets are gone.
    pub fn poll_end(&self, out: &mut Outbox) -> bool {
        let (Some(asked_at), Some(call)) = (self.asked_at, self.calls.front()) else {
            if !self.owes_a_start() {
                self.abort_if_failed(out);
            }
            return true;
        };
        let is_late = out.poll_deadline(asked_at.saturating_add(self.timeout));
        if is_late && !self.owes_a_start() {
            let message = format!(
                "{} has not finished after {}, so the service may come back",
                call.program(),
                duration::show(self.timeout)
            );
            let problem = Note::new(Code::Manager, message).means(Outcome::Survived);
            out.journal.problems.push(problem);
        }
        is_late
    }

    /// Whether to ask now if the manager runs a stop step. Its limit begins anew after one, which
    /// matters for `infer_kills`.
    pub fn poll_question(&mut self, out: &mut Outbox) -> bool {
        let Some(asked_at) = self.asked_at else {
            return false;
        };
        let mut entries = self.service.iter().flat_map(|it| &it.entries);
        let due = self.next_question.max(asked_at + PAUSE_BETWEEN_QUESTIONS);
        let is_due = entries.any(|it| it.has_stop_step) && out.poll_deadline(due);
        if is_due {
            self.last_question = out.now;
        }
        is_due
    }

    pub fn note_stop_step(&mut self, is_running: bool, out: &Outbox) {
        self.next_question = out.now + PAUSE_BETWEEN_QUESTIONS;
        if is_running {
            self.last_stop_step = self.last_question;
        }
    }

    pub fn infer_kills(&self, targets: &mut Targets) {
        if let (Some(service), Some(action), Some(asked_at)) =
            (&self.service, self.action, self.asked_at)
        {
            kills::infer(service, action, asked_at.max(self.last_stop_step), targets);
        }
    }
}

/// Whether a main process only starts the real one, and gracestop could stop that.
fn may_leave_a_server(targets: &Targets) -> bool {
    let mut mains = targets.roots().map(|(_, main)| &main.process);
    let mut below = targets.live().filter(|(_, it)| it.above.is_some());
    mains.any(|main| main.is_wrapper()) && below.all(|(_, it)| it.process.may_signal)
}

/// `None` while one of them lives.
fn last_exit_of_mains(targets: &Targets) -> Option<Duration> {
    let mut mains = targets.roots();
    mains.try_fold(Duration::ZERO, |last, (_, main)| {
        Some(last.max(main.ended?))
    })
}
