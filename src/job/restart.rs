//! What a restart adds to a stop: trying everything before the first signal, and starting COMMAND
//! once the old release is gone.

use super::{Effect, Job, Notice, Task, state::State};
use crate::model::{Exit, Note, Outcome, Pid, Signal};
use std::time::Duration;

/// How long a newcomer gets to go.
const NEWCOMER_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Restart {
    /// It has ended before any signal, since the stop could not have been complete.
    pub is_called_off: bool,
    newcomer_wait_ends: Option<Duration>,
    /// What was last written to the pid file.
    in_pidfile: Option<Pid>,
    pub end_of_log: Vec<u8>,
}

impl Job {
    /// The topmost process of the new release, once that has been started.
    pub fn started(&self) -> Option<Pid> {
        let head = self.service_head().map(|head| head.pid);
        self.launched().map(|command| head.unwrap_or(command))
    }

    /// The COMMAND of a restart, once that has been started.
    pub(super) fn launched(&self) -> Option<Pid> {
        self.command.pid.filter(|_| self.plan.is_restart())
    }

    /// Whether the latest look has shown nothing of it.
    pub fn release_is_gone(&self) -> bool {
        self.service.look.is_some() && self.service.members().is_empty()
    }

    /// What a release that is not ready has last written to its log.
    pub fn end_of_log(&self) -> &[u8] {
        &self.restart.end_of_log
    }

    pub(super) fn rehearse_launch(&mut self) {
        if let Some(launch) = self.plan.launch.clone() {
            self.ask_for(Effect::Rehearse(launch));
        }
    }

    /// Finds out whether this system can check a port at all.
    pub(super) fn rehearse_checks(&mut self) {
        if let Some(endpoint) = self.plan.readiness.ports.first() {
            self.read(Task::Listeners(vec![endpoint.port]));
        }
    }

    /// A restart that could not stop everything would not start COMMAND, so it stops nothing.
    pub(super) fn must_call_off(&self) -> bool {
        let is_denied = self.targets.live().any(|(_, target)| target.denied);
        self.plan.is_restart() && (is_denied || !self.all_was_read())
    }

    pub(super) fn call_off(&mut self) -> State {
        self.restart.is_called_off = true;
        State::Done
    }

    fn all_was_read(&self) -> bool {
        self.unknowns.iter().next().is_none() && self.problems.is_empty()
    }

    /// A dropped SSH connection must not leave the service down.
    pub(super) fn outlasts(&self, signal: Signal) -> bool {
        let has_begun = self.launched().is_some() || self.targets.any_touched();
        self.plan.is_restart() && signal == Signal::HUP && has_begun
    }

    /// Until when a newcomer keeps a restart waiting, if one does.
    pub(super) fn wait_for_newcomers(&mut self) -> Option<Duration> {
        if !self.plan.is_restart() || self.newcomers.is_empty() {
            return None;
        }
        let ends = self.now + NEWCOMER_WAIT;
        Some(*self.restart.newcomer_wait_ends.get_or_insert(ends)).filter(|&ends| self.now < ends)
    }

    pub(super) fn after_stop(&mut self) -> State {
        let is_gone = !self.targets.any_live() && self.newcomers.is_empty() && self.all_was_read();
        let Some(launch) = self.plan.launch.clone().filter(|_| is_gone) else {
            return State::Done;
        };
        self.ask_for(Effect::Launch(launch));
        self.announce(Notice::OldReleaseGone);
        State::Launching
    }

    pub(super) fn note_launch(&mut self, command: Pid) {
        self.command.pid = Some(command);
        self.announce(Notice::Launched);
        self.update_pidfile(command);
    }

    pub(super) fn update_pidfile(&mut self, head: Pid) {
        if self.writes_pidfile() && self.restart.in_pidfile.replace(head) != Some(head) {
            self.ask_for(Effect::WritePidfile(head));
        }
    }

    pub(super) fn writes_pidfile(&self) -> bool {
        let launch = self.plan.launch.as_ref();
        launch.is_some_and(|launch| launch.pidfile.is_some())
    }

    /// Only the last try counts.
    pub(super) fn note_pidfile(&mut self, result: Result<(), Note>) {
        self.problems.retain(|problem| problem.note.code != "file");
        self.problems
            .extend(result.err().map(|note| note.means(Outcome::Error)));
    }

    /// Says so if COMMAND has ended with anything but 0.
    pub(super) fn failure_of_command(&self) -> Option<String> {
        let exit = self.command.exit.filter(|&exit| exit != Exit::Code(0))?;
        Some(format!("{} {exit}", self.name_of_command()?))
    }

    pub fn name_of_command(&self) -> Option<String> {
        let name = self.plan.launch.as_ref()?.name();
        Some(format!("{name} ({})", self.launched()?))
    }

    /// After the wait for readiness, however that has ended.
    pub(super) fn finish_restart(&mut self) {
        if !self.plan.is_restart() {
            return;
        }
        if let Some(Err(_)) = self.readiness() {
            self.ask_for(Effect::ReadLog);
        }
        let Some(head) = self.started().filter(|_| !self.release_is_gone()) else {
            return;
        };
        // The release may have changed the file itself.
        self.restart.in_pidfile = None;
        self.update_pidfile(head);
        if matches!(self.readiness(), Some(Ok(_))) && !self.service.has_match() {
            let message = "the selectors do not match the new release, so the next restart would \
                           miss it; try them with gracestop list";
            self.warn(Note::new("unmatched", message).about(head));
        }
    }
}
