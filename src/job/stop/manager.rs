//! Asking a manager to stop or restart its service, in the place of all signals.

use crate::{
    job::{
        outbox::Outbox,
        protocol::{Asker, Effect, Notice},
        stop::hooks::failure_of,
        track::targets::Targets,
    },
    model::{Action, Call, Code, Complaint, Exit, Managed, Note, Outcome, Plan, Query, duration},
};
use std::{collections::VecDeque, ffi::OsString, io, sync::Arc, time::Duration};

/// Once the manager has done its part of a restart, what it has left of the old release gets this
/// long. The new one may be waiting behind the gate.
const TIME_FOR_LEFTOVERS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Manager {
    /// `None` if gracestop sends the signals itself.
    action: Option<Action>,
    /// The user's own words for the call.
    words: Option<Vec<OsString>>,
    timeout: Duration,
    service: Option<Arc<Managed>>,
    asked_at: Option<Duration>,
    /// The first is under way.
    calls: VecDeque<Call>,
    /// When the last call has ended, and how it has failed.
    end: Option<(Duration, Result<(), String>)>,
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
            words: query
                .client_command()
                .and_then(|command| command.words.clone()),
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

    /// `None` while the client runs.
    pub fn result(&self) -> Option<&Result<(), String>> {
        self.end.as_ref().map(|(_, result)| result)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result(), Some(Err(_)))
    }

    pub fn note_service(&mut self, service: Option<Arc<Managed>>) {
        self.service = service;
    }

    /// It does so only once.
    pub fn ask(&mut self, out: &mut Outbox) {
        let (Some(action), Some(service), None) = (self.action, &self.service, self.asked_at)
        else {
            return;
        };
        self.calls = service.calls(action).into();
        if let Some(words) = self.words.clone() {
            self.calls = [service.manager.call_as_it_is(words)].into();
        }
        self.asked_at = Some(out.now());
        out.announce(Notice::AsksManager);
        self.start_call(out);
    }

    fn start_call(&self, out: &mut Outbox) {
        out.emit(Effect::StartAsker(Asker::Client(self.calls[0].clone())));
    }

    pub fn note_end(&mut self, exit: io::Result<Exit>, output: &[u8], out: &mut Outbox) {
        let call = self.calls.pop_front().expect("one was under way");
        if !self.calls.is_empty() {
            return self.start_call(out);
        }

        let complaint = Complaint(output);
        let failure = failure_of(exit)
            .map(|failure| format!("{} {failure}, and {complaint}", call.program()));
        if let Some(failure) = failure.clone().filter(|_| complaint.is_about_rights()) {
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

    /// Whether a restart is to go on without the targets that are left.
    pub fn has_left_the_rest(&self, targets: &Targets, out: &mut Outbox) -> bool {
        let (Some(Action::Restart), Some((ended, Ok(())))) = (self.action, &self.end) else {
            return false;
        };
        let last_exit = targets
            .roots()
            .try_fold(*ended, |last, (_, root)| Some(last.max(root.ended?)));
        last_exit.is_some_and(|last| out.poll_deadline(last + TIME_FOR_LEFTOVERS))
    }

    /// For a stop whose targets are gone: whether the client is over too.
    pub fn poll_end(&self, out: &mut Outbox) -> bool {
        let (Some(asked_at), Some(call)) = (self.asked_at, self.calls.front()) else {
            self.abort_if_failed(out);
            return true;
        };
        let is_late = out.poll_deadline(asked_at.saturating_add(self.timeout));
        if is_late {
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

    /// Before Linux 6.15, the status of a process is lost once its manager has reaped it. One that
    /// has lasted until the manager's limit is then taken to have been killed.
    pub fn infer_kills(&self, targets: &mut Targets) {
        let limit = self
            .service
            .iter()
            .flat_map(|it| &it.entries)
            .filter_map(|entry| entry.kills_after)
            .max();
        let (Some(asked_at), Some(limit)) = (self.asked_at, limit) else {
            return;
        };
        for id in 0..targets.len() {
            let target = &mut targets[id];
            target.outlasted_its_manager =
                target.exit.is_none() && target.ended >= Some(asked_at + limit);
        }
    }
}
