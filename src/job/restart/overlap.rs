//! `--overlap`: which of the two releases gets the clients, and whether there is still a way back.

use crate::{
    job::{
        outbox::Outbox,
        protocol::{Notice, Request},
        ready::service::Service,
        track::{Tracker, targets::Targets},
    },
    model::{Code, Escaped, Note, Outcome, OverlapPlan, Pid, Port, Problem, Side, Socket, Task},
};
use std::{collections::BTreeSet, path::PathBuf};

#[derive(Default)]
pub struct Overlap {
    /// `None` without `--overlap`, and with no old release.
    plan: Option<OverlapPlan>,
    stage: Stage,
    has_switched: bool,
    is_tracing: bool,
    /// Where the new release has tried to bind an old port on another address.
    stray_binds: Vec<Socket>,
    /// Of each side's Unix listeners, as last seen.
    paths: [BTreeSet<PathBuf>; 2],
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Planning,
    /// Both run, and the old one has had no signal.
    Beside,
    /// The old one is being stopped.
    Replacing,
    /// The new one is.
    GoingBack,
}

impl Overlap {
    pub fn plan(&self) -> Option<&OverlapPlan> {
        self.plan.as_ref()
    }

    pub fn is_due(&self) -> bool {
        self.plan.is_some() && self.stage == Stage::Planning
    }

    pub fn has_begun(&self) -> bool {
        self.stage != Stage::Planning
    }

    pub fn has_switched(&self) -> bool {
        self.has_switched
    }

    pub fn has_gone_back(&self) -> bool {
        self.stage == Stage::GoingBack
    }

    pub fn is_beside_the_old(&self) -> bool {
        self.stage == Stage::Beside
    }

    /// The ports that both releases listen on.
    pub fn shared_ports(&self) -> Vec<Port> {
        self.old_listeners().map(|listener| listener.port).collect()
    }

    /// There is no way back to an old release that has begun to stop by itself.
    pub fn may_go_back(&self, targets: &Targets, service: &Service) -> bool {
        let is_open = |listener: Socket| !service.has_seen_close(&listener);
        let has_a_port = self.old_listeners().any(is_open) || self.old_listeners().count() == 0;
        self.is_beside_the_old() && targets.roots().any(|(_, root)| root.is_live()) && has_a_port
    }

    pub fn note_plan(&mut self, plan: OverlapPlan, out: &mut Outbox) {
        if !out.journal.is_cut_short() {
            out.ask(Request::RehearseOverlap(plan.clone()));
            self.plan = Some(plan);
        }
    }

    /// From now on a second listener on the old release's addresses gets no client.
    pub fn prepare(&self, targets: &Targets, out: &mut Outbox) {
        out.ask(Request::Steer(Some(Side::Old)));
        out.read(Task::SocketPaths(Side::Old, targets.live_pids().collect()));
    }

    pub fn note_launch(&mut self) {
        self.stage = Stage::Beside;
        self.is_tracing = true;
    }

    /// Once the checks on the shared ports hold. False if that has been done.
    pub fn switch(&mut self, service: &Service, out: &mut Outbox) -> bool {
        if self.stage != Stage::Beside || std::mem::replace(&mut self.has_switched, true) {
            return false;
        }
        // Otherwise it may be about to bind another of them.
        if self.old_listeners().all(|old| service.listens_beside(&old)) {
            self.stop_tracing(out);
        }
        out.ask(Request::Steer(Some(Side::New)));
        if self.old_listeners().count() > 0 {
            out.announce(Notice::Switched);
        }
        true
    }

    pub fn note_ready(&mut self, service: &Service, out: &mut Outbox) {
        self.stop_tracing(out);
        out.read(Task::SocketPaths(Side::New, service.pids()));
    }

    pub fn note_first_signal(&mut self) {
        if self.stage == Stage::Beside {
            self.stage = Stage::Replacing;
        }
    }

    pub fn go_back(&mut self, out: &mut Outbox) {
        self.stage = Stage::GoingBack;
        if self.has_switched {
            out.ask(Request::Steer(Some(Side::Old)));
        }
        self.stop_tracing(out);
        out.announce(Notice::GoingBack);
    }

    /// The release that has gone may have removed a socket of the one that is left.
    pub fn check_paths(&self, targets: &Targets, service: &Service, out: &mut Outbox) {
        let kept = targets.iter().filter(|(_, target)| target.is_kept);
        let kept: Vec<Pid> = kept.map(|(_, target)| target.process.pid).collect();
        out.read(match self.has_gone_back() {
            true => Task::SocketPaths(Side::Old, kept),
            false => Task::SocketPaths(Side::New, service.pids()),
        });
    }

    /// While both may run, clients have to go on to the one that they are going to.
    pub fn finish(&mut self, tracker: &Tracker, out: &mut Outbox) {
        self.stop_tracing(out);
        let is_sure = tracker.unknowns().iter().next().is_none() && !out.journal.is_cut_short();
        let is_one_gone = is_sure && !tracker.targets().any_live();
        if self.plan.is_some() && (!self.has_begun() || is_one_gone) {
            out.ask(Request::Steer(None));
        }
    }

    pub fn note_result(&self, result: Result<(), String>, is_done: bool, out: &mut Outbox) {
        let Err(cause) = result else {
            return;
        };
        let note = Note::new(Code::NoOverlap, &cause);
        match self.stage {
            _ if is_done => {}
            Stage::Planning => out.journal.abort(Problem::no_overlap(cause)),
            Stage::Beside => out.journal.abort(note.means(Outcome::Error)),
            // The clients follow when the listener that they go to closes.
            Stage::Replacing | Stage::GoingBack => out.warn(note),
        }
    }

    pub fn note_stray_binds(&mut self, binds: Vec<Socket>) {
        self.stray_binds = binds;
    }

    /// A likely reason why the new release is not ready.
    pub fn stray_bind(&self) -> Option<String> {
        let new = self.stray_binds.first().filter(|_| !self.has_switched)?;
        let old = self.old_listeners().find(|old| old.port == new.port)?;
        let [new, old] = [*new, old].map(|socket| socket.describe_address());
        Some(format!(
            "it binds {new} where the old release listens on {old}, and clients can be steered only on one address"
        ))
    }

    pub fn note_paths(&mut self, side: Side, paths: BTreeSet<PathBuf>, out: &mut Outbox) {
        let before = std::mem::replace(&mut self.paths[side as usize], paths);
        let (loser, other) = match side {
            Side::Old => ("old", "new"),
            Side::New => ("new", "old"),
        };
        for path in before.difference(&self.paths[side as usize]) {
            let path = Escaped::of(path);
            let message = format!(
                "the socket {path} of the {loser} release has vanished, perhaps with the {other} one; restart without --overlap to have it back"
            );
            out.warn(Note::new(Code::SocketVanished, message));
        }
    }

    fn stop_tracing(&mut self, out: &mut Outbox) {
        if std::mem::take(&mut self.is_tracing) {
            out.ask(Request::StopTracing);
        }
    }

    fn old_listeners(&self) -> impl Iterator<Item = Socket> {
        self.plan.iter().flat_map(OverlapPlan::sockets)
    }
}
