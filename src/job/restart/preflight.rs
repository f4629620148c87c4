//! What a restart finds out before any signal: that it is the only one, that COMMAND can start and
//! have its ports, and what COMMAND would lose of the old release's surroundings.

use crate::{
    job::{
        outbox::Outbox,
        protocol::Request,
        track::{Tracker, targets::Targets},
    },
    model::{
        Check, Claim, Code, Consent, Endpoint, Identity, Note, Outcome, Pid, Process, Restart,
        Socket, Surroundings, Task,
    },
    programs::kinds::{MANAGER_CLIENTS, is_among},
};
use std::io;

#[derive(Default)]
pub struct Preflight {
    plan: Restart,
    /// Another restart of the service.
    rival: Option<Pid>,
    /// What COMMAND will start with.
    surroundings: Surroundings,
}

impl Preflight {
    pub fn new(plan: Restart) -> Preflight {
        Preflight {
            plan,
            ..Preflight::default()
        }
    }

    /// Asks to be the only restart of all that is known of the service, with its `new` release.
    pub fn claim(&self, tracker: &Tracker, new: Option<&Process>, out: &mut Outbox) {
        if self.rival.is_some() {
            return;
        }
        let mut identities = self.plan.identities.clone();
        let mut users = Vec::new();
        let roots = tracker.targets().roots().map(|(_, root)| &*root.process);
        for process in roots.chain(new) {
            identities.push(Identity::Process(process.pid, process.stat.start));
            users.push(process.status.uid);
        }
        identities.extend(tracker.listeners().iter().map(identity_of));
        out.ask(Request::Claim(Claim {
            identities,
            users,
            chosen_user: self.plan.launch.as_ref().and_then(|it| it.user.clone()),
            only_asks: self.plan.stop.consent == Consent::DryRun,
        }));
    }

    pub fn note_claim(&mut self, result: Result<(), Pid>) {
        self.rival = result.err();
    }

    /// False if the restart is refused at once.
    pub fn rehearse(&self, targets: &Targets, out: &mut Outbox) -> bool {
        if let Some(rival) = self.rival {
            let message = format!(
                "another restart of this service is under way; to wait for it, \
                 use gracestop wait --pid {rival}"
            );
            let note = Note::new(Code::RestartUnderWay, message).about(rival);
            out.journal.abort(note.means(Outcome::Refused));
            return false;
        }
        self.rehearse_launch(out);
        out.read(Task::CheckPorts(self.plan.readiness.ports.clone()));
        let urls = Vec::from_iter(self.plan.readiness.urls().cloned());
        if targets.is_empty() && self.plan.readiness.ports.is_empty() && !urls.is_empty() {
            out.read(Task::CheckUrls(urls));
        }
        if self.plan.launch.is_some() {
            out.read(Task::Surroundings);
        } else {
            out.read(Task::FindOutput);
        }
        if self.plan.overlaps && !targets.is_empty() {
            out.read(Task::PlanOverlap);
        }
        true
    }

    pub fn rehearse_launch(&self, out: &mut Outbox) {
        if let Some(launch) = self.plan.launch.clone() {
            out.ask(Request::Rehearse(launch));
        }
        self.mark_log(out);
    }

    /// `--ready-log` looks only at what is written after the last call of this.
    pub fn mark_log(&self, out: &mut Outbox) {
        let is_searched = self
            .plan
            .readiness
            .checks
            .iter()
            .any(|it| matches!(it, Check::Log(_)));
        if let Some(log) = self.plan.log.clone().filter(|_| is_searched) {
            out.ask(Request::MarkLog(log));
        }
    }

    /// After the first signal, a failure must not keep the new release from starting.
    pub fn note_log_mark(&self, result: io::Result<()>, out: &mut Outbox) {
        if let (Err(error), None, false) = (result, out.first_signal(), out.journal.is_cut_short())
        {
            let message = format!("--ready-log cannot read the file of --log: {error}");
            out.journal
                .abort(Note::new(Code::File, message).means(Outcome::Error));
        }
    }

    pub fn note_rehearsal(&mut self, result: Result<Surroundings, Note>, out: &mut Outbox) {
        match result {
            Ok(surroundings) => self.surroundings = surroundings,
            Err(note) => out.journal.abort(note.means(Outcome::Error)),
        }
    }

    pub fn compare(&self, old: &Surroundings, tracker: &Tracker, out: &mut Outbox) {
        let Some((_, root)) = tracker.targets().roots().next() else {
            return;
        };
        let process = &root.process;
        let losses = old.losses(process, &self.surroundings);
        let is_a_client = self
            .plan
            .launch
            .iter()
            .any(|it| is_among(MANAGER_CLIENTS, it.name().0));
        if losses.is_empty() || is_a_client || out.journal.is_cut_short() {
            return;
        }
        let message = format!(
            "unlike {process}, COMMAND would {}; that is harmless only if it sets them itself, or \
             does not need them",
            losses.join(", and ")
        );
        out.warn(Note::new(Code::ContextChanged, message).about(process.pid));
    }
}

/// `--ready 8080` says nothing of the address, and mostly means one of these.
fn identity_of(listener: &Socket) -> Identity {
    let is_usual = listener.address.is_unspecified() || listener.address.is_loopback();
    Identity::Port(if is_usual {
        Endpoint::from(listener.port)
    } else {
        listener.endpoint()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    #[test]
    fn it_claims_the_old_release_and_its_port_and_yields_to_a_rival() {
        let mut preflight = Preflight::default();
        let mut out = at(0);
        preflight.claim(&master_with(1), None, &mut out);
        let [Request::Claim(claim)] = &requests(&mut out)[..] else {
            panic!("no claim")
        };
        let port = Identity::Port(listener(80).port.into());
        assert_eq!(
            claim.identities,
            [Identity::Process(pid(100), millis(0)), port]
        );

        preflight.note_claim(Err(pid(7)));
        assert!(!preflight.rehearse(&Targets::default(), &mut out));
        assert_eq!(problems(&out), [(Outcome::Refused, Code::RestartUnderWay)]);
    }
}
