//! What a restart adds to a stop: starting COMMAND once the old release is gone.

pub mod preflight;

use super::{Job, Notice, protocol::Request, state::State};
use crate::model::{Code, Endpoint, Exit, Note, Outcome, Pid, Signal, Socket};

#[derive(Default)]
pub struct Restart {
    /// It has ended before any signal, since the stop could not have been complete.
    pub is_called_off: bool,
    /// It has come as far as the pre-stop hook, which may stop the service.
    pub has_begun: bool,
    pub old_listeners: Vec<Socket>,
    /// What was last written to the pid file.
    in_pidfile: Option<Pid>,
    pub end_of_log: Vec<u8>,
}

/// Which release a restart has left in charge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Serving {
    Old,
    New,
}

impl Job {
    /// The topmost process of the new release, once that has been started.
    pub fn started(&self) -> Option<Pid> {
        let head = self.service_head().map(|head| head.pid);
        self.launched().map(|command| head.unwrap_or(command))
    }

    /// The COMMAND of a restart, once that has been started.
    pub fn launched(&self) -> Option<Pid> {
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

    /// `None` if no release can be said to serve.
    pub fn serving(&self) -> Option<Serving> {
        if !self.plan.is_restart() {
            return None;
        }
        if let Some(Ok(_)) = self.readiness() {
            return Some(Serving::New);
        }
        let mut roots = self.targets.roots();
        roots
            .any(|(_, root)| root.is_live())
            .then_some(Serving::Old)
    }

    /// For a restart, the ports of the old release and of the checks.
    pub fn service_ports(&self) -> Vec<Endpoint> {
        if !self.plan.is_restart() {
            return Vec::new();
        }
        let old = self.restart.old_listeners.iter().map(|old| old.port.into());
        old.chain(self.plan.readiness.ports.iter().copied())
            .collect()
    }

    /// A restart that could not stop everything would not start COMMAND, so it stops nothing.
    pub fn must_call_off(&self) -> bool {
        let is_denied = self.targets.live().any(|(_, target)| target.denied);
        self.plan.is_restart() && (is_denied || !self.all_was_read())
    }

    pub fn call_off(&mut self) -> State {
        self.restart.is_called_off = true;
        State::Done
    }

    fn all_was_read(&self) -> bool {
        self.unknowns.iter().next().is_none() && self.problems.is_empty()
    }

    /// A dropped SSH connection must not leave the service down.
    pub fn ignores(&self, signal: Signal) -> bool {
        let has_begun = self.restart.has_begun || self.targets.any_touched();
        self.plan.is_restart() && signal == Signal::HUP && has_begun
    }

    pub fn after_stop(&mut self) -> State {
        let is_gone = !self.targets.any_live() && !self.is_respawned() && self.all_was_read();
        if !self.plan.is_restart() || !is_gone {
            return State::Done;
        }
        self.restart.has_begun = true;
        self.complete_checks();
        self.ask_for(Request::Launch);
        self.announce(Notice::OldReleaseGone);
        State::Launching
    }

    /// The new release has to serve where the old one did: on each port whose clients are held, or
    /// else, with no check, on some port.
    fn complete_checks(&mut self) {
        let held = self.held_ports();
        let holds = self.plan.holds_connections();
        let has_listened = self.restart.old_listeners.iter().any(Socket::is_tcp);
        let readiness = &mut self.plan.readiness;
        for port in held {
            if readiness.ports.iter().all(|check| check.port != port) {
                readiness.ports.push(port.into());
            }
        }
        readiness.needs_any_port =
            has_listened && (readiness.has_no_check() || holds && readiness.ports.is_empty());
    }

    pub fn note_launch(&mut self, command: Pid) {
        self.command.pid = Some(command);
        self.announce(Notice::Launched);
        self.update_pidfile(command);
    }

    pub fn update_pidfile(&mut self, head: Pid) {
        if self.writes_pidfile() && self.restart.in_pidfile.replace(head) != Some(head) {
            self.ask_for(Request::WritePidfile(head));
        }
    }

    pub fn writes_pidfile(&self) -> bool {
        let launch = self.plan.launch.as_ref();
        launch.is_some_and(|launch| launch.pidfile.is_some())
    }

    /// Only the last try counts.
    pub fn note_pidfile(&mut self, result: Result<(), Note>) {
        self.problems
            .retain(|problem| problem.note.code != Code::File);
        self.problems
            .extend(result.err().map(|note| note.means(Outcome::Error)));
    }

    /// Says so if COMMAND has ended with anything but 0.
    pub fn failure_of_command(&self) -> Option<String> {
        let exit = self.command.exit.filter(|&exit| exit != Exit::Code(0))?;
        Some(format!("{} {exit}", self.name_of_command()?))
    }

    pub fn name_of_command(&self) -> Option<String> {
        let name = self.plan.launch.as_ref()?.name();
        Some(format!("{name} ({})", self.launched()?))
    }

    /// After the wait for readiness, however that has ended.
    pub fn finish_restart(&mut self) {
        if !self.plan.is_restart() {
            return;
        }
        if let Some(Err(_)) = self.readiness() {
            self.ask_for(Request::ReadLog);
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
            self.warn(Note::new(Code::Unmatched, message).about(head));
        }
    }
}
