//! What a restart adds to a stop: starting COMMAND once the old release is gone, and keeping its pid
//! file right.

mod overlap;
mod preflight;

use super::{
    net::gate::Gatekeeper,
    outbox::Outbox,
    protocol::{Effect, Notice, Request},
    ready::{
        Guard, Ready,
        service::{Release, Service, Starter},
    },
    track::Tracker,
};
use crate::model::{Code, Launch, Managed, Note, Outcome, Pid, Plan, Problem, Side, Signal};
use overlap::Overlap;
use preflight::Preflight;
use std::sync::Arc;

#[derive(Default)]
pub struct Restart {
    pub preflight: Preflight,
    pub overlap: Overlap,
    is_wanted: bool,
    /// `None` for the other verbs, and under a manager.
    launch: Option<Launch>,
    /// It has come as far as the pre-stop hook, which may stop the service.
    has_begun: bool,
    command: Option<Pid>,
    /// The topmost process of the new release, as last seen.
    head: Option<Pid>,
    /// Only the last try at writing the pid file counts.
    pidfile_problem: Option<Problem>,
    end_of_log: Vec<u8>,
}

impl Restart {
    pub fn new(plan: &Plan) -> Restart {
        let Some(restart) = plan.restart() else {
            return Restart::default();
        };
        Restart {
            preflight: Preflight::new(restart.clone()),
            is_wanted: true,
            launch: restart.launch.clone(),
            ..Restart::default()
        }
    }

    /// The topmost process of the new release, once that has been started.
    pub fn started(&self) -> Option<Pid> {
        self.head.or(self.command)
    }

    pub fn name_of_command(&self) -> Option<String> {
        Some(format!(
            "{} ({})",
            self.launch.as_ref()?.name(),
            self.command?
        ))
    }

    pub fn pidfile_problem(&self) -> Option<&Problem> {
        self.pidfile_problem.as_ref()
    }

    /// What a release that is not ready has last written to its log.
    pub fn end_of_log(&self) -> &[u8] {
        &self.end_of_log
    }

    /// Whether some of the old release may be beyond its reach, so that COMMAND must not start.
    pub fn would_fail(&self, tracker: &Tracker, out: &Outbox) -> bool {
        let has_problem = out.journal.problems().next().is_some();
        let is_hindered = has_problem || obstacles(tracker).next().is_some();
        self.is_wanted && !self.overlap.has_gone_back() && is_hindered
    }

    /// A dropped SSH connection must not leave the service down.
    pub fn ignores(&self, signal: Signal, tracker: &Tracker) -> bool {
        let has_begun = self.has_begun || tracker.targets().any_touched();
        self.is_wanted && signal == Signal::HUP && has_begun
    }

    pub fn note_beginning(&mut self) {
        self.has_begun = true;
    }

    pub fn note_launch(&mut self, command: Pid, is_beside_the_old: bool, out: &mut Outbox) {
        if is_beside_the_old {
            self.overlap.note_launch();
        }
        self.command = Some(command);
        out.announce(Notice::Launched);
        self.write_pidfile(out);
    }

    /// What the wait for readiness has to know, once COMMAND has been started or the manager asked.
    pub fn release(
        &self,
        tracker: &Tracker,
        gate: &Gatekeeper,
        managed: Option<&Arc<Managed>>,
    ) -> Option<Release> {
        let starter = match managed {
            Some(service) => Starter::Manager(Arc::clone(service)),
            None => Starter::Command(self.command?, self.name_of_command()?),
        };
        let guard = match self.overlap.plan().filter(|_| self.overlap.has_begun()) {
            Some(plan) => Guard {
                places: plan.sockets(),
                required: plan.required.clone(),
                is_steering: true,
                unused: plan.unused.clone(),
            },
            None if gate.holds() => Guard {
                places: gate.places().to_vec(),
                required: gate.held_ports(),
                ..Guard::default()
            },
            None => Guard::default(),
        };
        Some(Release {
            starter,
            has_an_old_one: !tracker.targets().is_empty(),
            old_listeners: tracker.listeners().to_vec(),
            guard,
            writes_pidfile: self.writes_pidfile(),
        })
    }

    pub fn switch(&mut self, service: &Service, out: &mut Outbox) {
        if self.overlap.switch(service, out) {
            self.overlap.stop_tracing_if_bound(service, out);
            self.write_pidfile(out);
        }
    }

    /// For before each step at which the old release may begin to exit, and to remove its pid file.
    pub fn save_pidfiles(&self, service: &Service, out: &mut Outbox) {
        if self.overlap.is_beside_the_old() {
            out.emit(Effect::SavePidfiles(service.pids()));
        }
    }

    /// For an overlap, once the old release has had its stop.
    pub fn take_over(&mut self, out: &mut Outbox) {
        self.overlap.let_go(out);
        self.put_pidfiles_right(out);
    }

    fn put_pidfiles_right(&self, out: &mut Outbox) {
        self.write_pidfile(out);
        if self.overlap.has_begun() {
            out.ask(Request::RestorePidfiles(Side::New));
        }
    }

    pub fn go_back(&mut self, ready: &Ready, tracker: &Tracker, out: &mut Outbox) {
        self.note_beginning();
        // The tracker is about to forget them, and they may be the only cause.
        for problem in obstacles(tracker) {
            out.journal.add_problem(problem);
        }
        self.overlap.go_back(out);
        // What it writes while it stops would push the cause out of sight.
        if let Some(Err(_)) = ready.end() {
            out.ask(Request::ReadLog);
        }
    }

    pub fn note_service(&mut self, service: &Service, tracker: &Tracker, out: &mut Outbox) {
        self.overlap.stop_tracing_if_bound(service, out);
        let Some(head) = service.head().filter(|_| self.is_wanted) else {
            return;
        };
        let in_pidfile = self.started();
        if self.head.replace(head.pid) == Some(head.pid) {
            return;
        }
        if in_pidfile != self.head {
            self.write_pidfile(out);
        }
        // Another restart could select it by other means.
        self.preflight.claim(tracker, Some(head), out);
    }

    pub fn note_pidfile(&mut self, result: Result<(), Note>) {
        self.pidfile_problem = result.err().map(|note| note.means(Outcome::Error));
    }

    pub fn note_restored(&self, result: Result<(), Note>, out: &mut Outbox) {
        if let Err(note) = result {
            out.journal.add_problem(note.means(Outcome::Error));
        }
    }

    pub fn note_end_of_log(&mut self, end: Vec<u8>) {
        self.end_of_log = end;
    }

    /// After the wait for readiness, however that has ended.
    pub fn finish(&mut self, ready: &Ready, out: &mut Outbox) {
        self.overlap.let_go(out);
        if self.overlap.has_gone_back() {
            return out.ask(Request::RestorePidfiles(Side::Old));
        }
        let Some(head) = self.started().filter(|_| self.launch.is_some()) else {
            return;
        };
        if let Some(Err(_)) = ready.end() {
            out.ask(Request::ReadLog);
        }
        if !ready.service().is_gone() {
            // The release may have changed the file itself.
            self.put_pidfiles_right(out);
        }
        if matches!(ready.end(), Some(Ok(_))) && !ready.service().has_match() {
            let message = "the selectors do not match the new release, so the next restart would \
                           miss it; try them with gracestop list";
            out.warn(Note::new(Code::Unmatched, message).about(head));
        }
    }

    fn writes_pidfile(&self) -> bool {
        self.launch.as_ref().is_some_and(|it| it.pidfile.is_some())
    }

    fn write_pidfile(&self, out: &mut Outbox) {
        // It names the release that has the clients.
        let overlap = &self.overlap;
        let has_the_clients =
            !overlap.has_begun() || overlap.has_switched() && !overlap.has_gone_back();
        if let Some(head) = self
            .started()
            .filter(|_| self.writes_pidfile() && has_the_clients)
        {
            out.ask(Request::WritePidfile(head));
        }
    }
}

/// What keeps the old release from being stopped as a whole.
fn obstacles(tracker: &Tracker) -> impl Iterator<Item = Problem> {
    let denied = tracker.targets().live().filter(|(_, target)| target.denied);
    let denied = denied.map(|(_, target)| {
        let message = format!("{} may not be signalled", target.process);
        Note::new(Code::Denied, message).means(Outcome::Denied)
    });
    denied.chain(tracker.unknowns().iter().map(|it| it.problem.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    #[test]
    fn hup_is_ignored_only_once_the_service_may_be_down() {
        let mut restart = Restart::new(&Plan::Restart(Box::default()));
        let tracker = master_with(0);
        assert!(!restart.ignores(Signal::HUP, &tracker));
        restart.note_beginning();
        assert!(restart.ignores(Signal::HUP, &tracker));
        assert!(!restart.ignores(Signal::TERM, &tracker));
    }

    #[test]
    fn a_target_that_may_not_be_signalled_keeps_it_from_beginning() {
        let restart = Restart::new(&Plan::Restart(Box::default()));
        let mut tracker = master_with(1);
        assert!(!restart.would_fail(&tracker, &at(0)));
        tracker.targets_mut()[1].denied = true;
        assert!(restart.would_fail(&tracker, &at(0)));
    }
}
