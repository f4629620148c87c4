//! What a restart finds out before any signal: that it is the only one, that COMMAND can start and
//! have its ports, and what COMMAND would lose of the old release's surroundings.

use super::Job;
use crate::{
    job::{protocol::Request, state::State},
    model::{Claim, Code, Endpoint, Identity, Note, Outcome, Pid, Socket, Surroundings, Task},
    programs::kinds::{MANAGER_CLIENTS, is_among},
};

#[derive(Default)]
pub struct Preflight {
    /// Another restart of the service.
    rival: Option<Pid>,
    /// What COMMAND will start with.
    surroundings: Surroundings,
}

impl Job {
    /// It comes before the search too, which could otherwise fall between another restart's stop
    /// and its start, and find nothing.
    pub fn claim_service(&mut self) {
        let Some(launch) = self
            .plan
            .launch
            .as_ref()
            .filter(|_| self.preflight.rival.is_none())
        else {
            return;
        };
        let mut claim = Claim {
            identities: launch.identities.clone(),
            users: Vec::new(),
            chosen_user: launch.user.clone(),
            only_asks: self.plan.is_dry_run(),
        };
        let roots = self.targets.roots().map(|(_, root)| &*root.process);
        for process in roots.chain(self.service_head()) {
            claim
                .identities
                .push(Identity::Process(process.pid, process.stat.start));
            claim.users.push(process.status.uid);
        }
        claim
            .identities
            .extend(self.restart.old_listeners.iter().map(identity_of));
        self.ask_for(Request::Claim(claim));
    }

    pub fn note_claim(&mut self, result: Result<(), Pid>) {
        self.preflight.rival = result.err();
    }

    /// What can fail first, fails first.
    pub fn rehearse(&mut self) -> State {
        if let Some(rival) = self.preflight.rival {
            let message = format!(
                "another restart of this service is under way; to wait for it, use gracestop wait --pid {rival}"
            );
            let note = Note::new(Code::RestartUnderWay, message).about(rival);
            self.abort = Some(note.means(Outcome::Refused));
            return State::Done;
        }

        if self.plan.is_restart() {
            self.rehearse_launch();
            self.read(Task::CheckPorts(self.plan.readiness.ports.clone()));
            self.read(Task::Surroundings);
        }
        self.find_rewritten_jars();
        self.plan_gate();
        State::Rehearsing
    }

    pub fn rehearse_launch(&mut self) {
        if let Some(launch) = self.plan.launch.clone() {
            self.ask_for(Request::Rehearse(launch));
        }
    }

    pub fn note_rehearsal(&mut self, result: Result<Surroundings, Note>) {
        match result {
            Ok(surroundings) => self.preflight.surroundings = surroundings,
            Err(note) => self.abort = Some(note.means(Outcome::Error)),
        }
    }

    pub fn compare_surroundings(&mut self, old: &Surroundings) {
        let (Some(launch), Some((_, root))) = (&self.plan.launch, self.targets.roots().next())
        else {
            return;
        };
        let process = &root.process;
        let losses = old.losses(process, &self.preflight.surroundings);
        if losses.is_empty() || is_among(MANAGER_CLIENTS, launch.name().0) || self.is_cut_short() {
            return;
        }
        let message = format!(
            "unlike {process}, COMMAND would {}; that is harmless only if it sets them itself, or \
             does not need them",
            losses.join(", and ")
        );
        self.warn(Note::new(Code::ContextChanged, message).about(process.pid));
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
