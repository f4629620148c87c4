//! Asking a manager to stop or restart its service, in the place of all signals.
//!
//! A manager signals only the main process. Where that is a start script or npm, the server below it
//! may be left running. gracestop then asks for a stop, stops those *leftovers* itself, and only then
//! lets the start go ahead. That call is queued from the beginning, so it is made however gracestop ends.

use super::kills;
use crate::{
    job::{
        outbox::Outbox,
        protocol::{Asker, Effect, Notice},
        stop::hooks::failure_of,
        track::{Tracker, targets::Targets},
    },
    model::{
        Action, Call, ClientCommand, Code, Exit, Managed, Note, Outcome, Plan, Query, Signal, Task,
        Written, duration,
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
pub struct Manager {
    /// `None` if gracestop sends the signals itself.
    action: Option<Action>,
    /// The user's own call.
    command: Option<ClientCommand>,
    timeout: Duration,
    service: Option<Arc<Managed>>,
    asked_at: Option<Duration>,
    /// The first is under way.
    calls: VecDeque<Call>,
    /// When the last call has ended, and how it has failed.
    end: Option<(Duration, Result<(), String>)>,
    leftovers: Leftovers,
    /// A restart has asked for a stop, and its start is still queued.
    owes_a_start: bool,
    /// When the manager was last seen to run a stop step of the service's.
    last_stop_step: Duration,
    last_question: Duration,
    next_question: Duration,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Leftovers {
    #[default]
    NotOurs,
    Expected,
    /// They are being stopped, and have perhaps been seen to listen still.
    Found {
        is_listening: Option<bool>,
    },
}

impl Manager {
    pub fn new(plan: &Plan, query: &Query) -> Manager {
        let action = if plan.is_restart() {
            Action::Restart
        } else {
            Action::Stop
        };
        let first_step = plan.stopping().and_then(|it| it.schedule.steps.first());
        Manager {
            action: query.asks_manager.then_some(action),
            command: query.client_command().cloned(),
            timeout: first_step.map_or(Duration::ZERO, |step| step.wait),
            ..Manager::default()
        }
    }

    pub fn action(&self) -> Option<Action> {
        self.action
    }

    /// `None` unless there is one to ask about.
    pub fn service(&self) -> Option<&Arc<Managed>> {
        self.service.as_ref().filter(|_| self.action.is_some())
    }

    pub fn lacks_a_service(&self) -> bool {
        self.action.is_some() && self.service.is_none()
    }

    pub fn was_asked(&self) -> bool {
        self.asked_at.is_some()
    }

    pub fn owes_a_start(&self) -> bool {
        self.owes_a_start
    }

    pub fn runs_users_command(&self) -> bool {
        self.command.is_some()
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
        self.has_failed() && (self.leftovers == Leftovers::NotOurs || !are_mains_gone)
    }

    pub fn note_service(&mut self, service: Option<Arc<Managed>>) {
        if let Some(service) = &service {
            // gracestop's own calls do the same, and find their way to that very manager.
            self.command.take_if(|it| it.is_plain_restart_of(service));
        }
        self.service = service;
    }

    /// It does so only once.
    pub fn ask(&mut self, targets: &Targets, out: &mut Outbox) {
        let (Some(action), Some(service), None) = (self.action, &self.service, self.asked_at)
        else {
            return;
        };
        if may_leave_a_server(targets) && !service.entries.iter().any(|it| it.stops_all) {
            self.leftovers = Leftovers::Expected;
            self.owes_a_start = action == Action::Restart
                && self.command.is_none()
                && !service.entries.iter().any(|it| it.has_dependents);
        }

        let client = service.manager.client;
        self.calls = match &self.command {
            Some(command) => [command.call(&service.manager)].into(),
            None if self.owes_a_start => {
                let mut calls = service.calls(client.start);
                out.emit(Effect::QueueClient(
                    calls.pop().expect("a start has a call"),
                ));
                calls
                    .into_iter()
                    .chain(service.calls(client.stop))
                    .collect()
            }
            None if action == Action::Stop => service.calls(client.stop).into(),
            None => service.calls(client.restart).into(),
        };
        self.asked_at = Some(out.now());
        out.announce(Notice::AsksManager);
        self.start_call(out);
    }

    /// Lets the queued start go ahead, once the leftovers are gone.
    pub fn start(&mut self, out: &mut Outbox) {
        let service = self.service.as_ref().expect("it has been asked to stop");
        self.calls = service
            .calls(service.manager.client.start)
            .pop()
            .into_iter()
            .collect();
        self.owes_a_start = false;
        self.end = None;
        out.emit(Effect::StartAsker(Asker::Queued));
    }

    fn start_call(&self, out: &mut Outbox) {
        out.emit(Effect::StartAsker(Asker::Client(self.calls[0].clone())));
    }

    pub fn note_end(&mut self, exit: io::Result<Exit>, written: &Written, out: &mut Outbox) {
        let (Some(call), Some(service)) = (self.calls.pop_front(), &self.service) else {
            return;
        };
        let failure = failure_of(exit);
        if let Some(warning) = written.warning(service).filter(|_| failure.is_none()) {
            let message = format!("{} says \"{warning}\"", call.program());
            out.warn(Note::new(Code::ManagerWarning, message));
        }
        if !self.calls.is_empty() {
            return self.start_call(out);
        }

        let failure = failure.map(|failure| format!("{} {failure}, and {written}", call.program()));
        if let Some(failure) = failure
            .as_ref()
            .filter(|_| written.is_about_rights(&service.names()))
        {
            out.journal
                .abort(Note::new(Code::Manager, failure).means(Outcome::Denied));
        }
        self.end = Some((out.now(), failure.map_or(Ok(()), Err)));
    }

    /// For a failure that no wait for readiness will tell of.
    pub fn abort_if_failed(&self, out: &mut Outbox) {
        if let Some(Err(failure)) = self.result() {
            out.journal
                .abort(Note::new(Code::Manager, failure).means(Outcome::Error));
        }
    }

    /// Whether the time has come to stop the leftovers. It then asks whether they still listen.
    pub fn poll_leftovers(&mut self, tracker: &Tracker, out: &mut Outbox) -> bool {
        // A client that also starts the new release returns too late to be waited for.
        let only_stops = self.action == Some(Action::Stop) || self.owes_a_start;
        if self.leftovers != Leftovers::Expected || only_stops && self.end.is_none() {
            return false;
        }
        let last_exit = last_exit_of_mains(tracker.targets());
        if !last_exit.is_some_and(|exit| out.poll_deadline(exit + TIME_TO_REACT)) {
            return false;
        }
        self.leftovers = Leftovers::Found { is_listening: None };
        if !tracker.listeners().is_empty() {
            out.read(Task::AnyOpen(tracker.listeners().to_vec()));
        }
        true
    }

    pub fn note_listening(&mut self, is_listening: bool) {
        let is_listening = Some(is_listening);
        self.leftovers = Leftovers::Found { is_listening };
    }

    /// How much of this `time` the leftovers get before gracestop's signal. If they have had one, a
    /// second could cut their work short.
    pub fn pause_for_leftovers(&self, targets: &Targets, time: Duration) -> Duration {
        let Leftovers::Found { is_listening } = self.leftovers else {
            return Duration::ZERO;
        };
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
            Some(_) => self.leftovers != Leftovers::NotOurs,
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

    /// For a stop whose targets are gone: whether the client is over too.
    pub fn poll_end(&self, out: &mut Outbox) -> bool {
        let (Some(asked_at), Some(call)) = (self.asked_at, self.calls.front()) else {
            if !self.owes_a_start {
                self.abort_if_failed(out);
            }
            return true;
        };
        let is_late = out.poll_deadline(asked_at.saturating_add(self.timeout));
        if is_late && !self.owes_a_start {
            let message = format!(
                "{} has not finished after {}, so the service may come back",
                call.program(),
                duration::show(self.timeout)
            );
            out.journal
                .add_problem(Note::new(Code::Manager, message).means(Outcome::Survived));
        }
        is_late
    }

    /// The manager's limit begins anew after such a step, which matters for `infer_kills`.
    pub fn watch_stop_step(&mut self, out: &mut Outbox) {
        let mut entries = self.service.iter().flat_map(|it| &it.entries);
        let Some(asked_at) = self.asked_at.filter(|_| entries.any(|it| it.has_stop_step)) else {
            return;
        };
        if out.poll_deadline(self.next_question.max(asked_at + PAUSE_BETWEEN_QUESTIONS)) {
            self.last_question = out.now();
            self.next_question = duration::FOREVER;
            out.read(Task::StopStep);
        }
    }

    pub fn note_stop_step(&mut self, is_running: bool, out: &Outbox) {
        self.next_question = out.now() + PAUSE_BETWEEN_QUESTIONS;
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
