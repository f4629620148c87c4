//! Keeping up with the new release of a restart, whose topmost process may change at any look.

use super::Runtime;
use crate::model::{Claim, Consent, Endpoint, Identity, Outcome, Pid, Process, Socket};
use std::path::PathBuf;

impl Runtime<'_> {
    /// Asks to be the only restart of all that is known of the service, with its `new` release.
    /// Fails with the PID of another restart.
    pub fn claim(&mut self, new: Option<&Process>) -> Result<(), Pid> {
        let plan = self.job.plan.restart().expect("only a restart claims");
        let mut claim = Claim {
            identities: plan.identities.clone(),
            users: Vec::new(),
            chosen_user: plan.launch.as_ref().and_then(|it| it.user.clone()),
            only_asks: plan.stop.consent == Consent::DryRun,
        };
        let roots = self.targets().roots().map(|(_, root)| &*root.process);
        for process in roots.chain(new) {
            let identity = Identity::Process(process.pid, process.stat.start);
            claim.identities.push(identity);
            claim.users.push(process.status.uid);
        }
        let listeners = &self.job.tracker.listeners;
        claim.identities.extend(listeners.iter().map(identity_of));
        let user_of = |pid| self.reader.at_once(|it| Some(it.status(pid).ok()?.uid));
        self.control.claim(&claim, &user_of)
    }

    /// The file of `--write-pidfile` names the new release only once that has the clients, by the switch
    /// or because the old release has left them.
    pub fn write_pidfile(&mut self) {
        let overlap = &self.job.overlap;
        let is_kept_waiting = !overlap.has_switched() && self.job.may_go_back(true);
        if !self.job.plan.writes_pidfile() || is_kept_waiting || overlap.has_gone_back {
            return;
        }
        if let Some(head) = self.job.started() {
            let failure = self.control.release().write_pidfile(head).err();
            self.job.release.pidfile_problem = failure.map(|note| note.means(Outcome::Error));
        }
    }

    pub fn own_user(&self) -> u32 {
        self.reader.own_user()
    }

    pub fn directory_of(&self, pid: Pid) -> Option<PathBuf> {
        self.reader.directory_of(pid).ok()
    }

    pub fn stop_tracing(&mut self) {
        if std::mem::take(&mut self.job.overlap.is_tracing) {
            self.job.overlap.stray_binds = self.control.release().stop_tracing();
        }
    }

    /// The new release is traced for as long as it may yet bind a port that the old one has.
    pub fn stop_tracing_if_bound(&mut self) {
        let candidate = &self.job.ready.candidate;
        if self.job.overlap.has_switched() && candidate.missing_listeners().is_empty() {
            self.stop_tracing();
        }
    }

    /// Acts on what the latest look at the candidate has shown.
    pub(super) fn follow_release(&mut self) {
        self.stop_tracing_if_bound();
        let Some(head) = self.job.ready.candidate.life.head.clone() else {
            return;
        };
        if !self.job.plan.is_restart() || self.job.release.claimed == Some(head.pid) {
            return;
        }
        let in_pidfile = self.job.started();
        self.job.release.claimed = Some(head.pid);
        if in_pidfile != Some(head.pid) {
            self.write_pidfile();
        }
        // Another restart could select the release by other means. It is too late to yield to one.
        let _ = self.claim(Some(&head));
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
