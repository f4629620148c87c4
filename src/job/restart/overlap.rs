//! `--overlap`: which of the two releases gets the clients, and whether there is still a way back.

use crate::{
    job::{
        outbox::Outbox,
        protocol::{Notice, Request},
        ready::service::Service,
        track::targets::Targets,
    },
    model::{
        Code, Fact, Note, Outcome, OverlapPlan, Passage, Pid, Port, Problem, Side, Socket, Task,
    },
};

const MOST_ROUNDS: usize = 200;

#[derive(Default)]
pub struct Overlap {
    /// `None` without `--overlap`, and with no old release.
    plan: Option<OverlapPlan>,
    stage: Stage,
    has_switched: bool,
    has_rechecked: bool,
    /// How many listeners there were when the clients were last steered to the new release.
    listeners_at_switch: usize,
    is_tracing: bool,
    /// Where the new release has tried to bind an old port on another address.
    stray_binds: Vec<Socket>,
    /// Where each side listens, as last seen.
    listeners: [Vec<Socket>; 2],
    /// After going back, whether the old release has been seen to accept a connection.
    is_old_accepting: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Planning,
    /// Both run, and the old one has had no signal.
    Beside,
    /// `--stop-cmd` has asked the old one to exit, and may have missed it.
    Asking,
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
        matches!(self.stage, Stage::Beside | Stage::Asking)
    }

    pub fn is_old_accepting(&self) -> Option<bool> {
        self.is_old_accepting
    }

    /// The way to the release that is being stopped. Nothing says that a new one still listens.
    pub fn passage(&self) -> Option<Passage> {
        let places = Vec::from_iter(self.old_listeners());
        if !self.has_begun() || places.is_empty() {
            return None;
        }
        let barred = if self.has_gone_back() {
            places.clone()
        } else {
            Vec::new()
        };
        Some(Passage {
            side: Side::Old,
            places,
            barred,
        })
    }

    /// The ports that both releases listen on.
    pub fn shared_ports(&self) -> Vec<Port> {
        self.old_listeners().map(|listener| listener.port).collect()
    }

    /// There is no way back to an old release that has begun to stop by itself. After `--stop-cmd` it
    /// may have, so going back is then only better than keeping a new release that `has_failed`.
    pub fn may_go_back(&self, targets: &Targets, service: &Service, has_failed: bool) -> bool {
        let is_open = |listener: Socket| !service.has_seen_close(&listener);
        let has_a_port = self.old_listeners().any(is_open)
            || self.old_listeners().count() == 0
            || service.has_intruder();
        let is_in_time = self.stage == Stage::Beside || self.stage == Stage::Asking && has_failed;
        is_in_time && targets.roots().any(|(_, root)| root.is_live()) && has_a_port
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
        out.read(Task::ListenersOf(Side::Old, targets.live_pids().collect()));
    }

    pub fn note_launch(&mut self) {
        self.stage = Stage::Beside;
        self.is_tracing = true;
    }

    /// Once the checks hold. False if that has been done.
    pub fn switch(&mut self, service: &Service, out: &mut Outbox) -> bool {
        if self.stage != Stage::Beside {
            return false;
        }
        let is_first = !std::mem::replace(&mut self.has_switched, true);
        // Its workers may open their own listeners one after another.
        let listeners = service.listeners().len();
        if is_first || listeners > self.listeners_at_switch {
            self.listeners_at_switch = listeners;
            out.ask(Request::Steer(Some(Side::New)));
        }
        if is_first && self.old_listeners().count() > 0 {
            out.announce(Notice::Switched);
        }
        is_first
    }

    /// The new release is traced for as long as it may yet bind a port that the old one has.
    pub fn stop_tracing_if_bound(&mut self, service: &Service, out: &mut Outbox) {
        if self.is_tracing && self.has_switched && service.missing_listeners().is_empty() {
            self.stop_tracing(out);
        }
    }

    pub fn note_ready(&self, service: &Service, out: &mut Outbox) {
        out.read(Task::ListenersOf(Side::New, service.pids()));
    }

    pub fn has_rechecked(&self) -> bool {
        self.has_rechecked
    }

    /// Returns how many of the `rounds` are worth it. More than one are for the old release's kept connections.
    pub fn begin_recheck(
        &mut self,
        rounds: usize,
        ends_kept_connections: bool,
        out: &mut Outbox,
    ) -> usize {
        self.has_rechecked = true;
        let most = if ends_kept_connections {
            MOST_ROUNDS
        } else {
            1
        };
        if rounds > most {
            let message = "the old release still has kept connections, so it may have answered the check that goes \
                           through a proxy; check the service's own port too";
            out.warn(Note::new(Code::UnsureCheck, message));
        }
        rounds.min(most)
    }

    pub fn note_stop_cmd(&mut self) {
        if self.stage == Stage::Beside {
            self.stage = Stage::Asking;
        }
    }

    pub fn note_first_signal(&mut self) {
        if self.is_beside_the_old() {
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
    pub fn check_listeners(&self, targets: &Targets, service: &Service, out: &mut Outbox) {
        let kept = targets.iter().filter(|(_, target)| target.is_kept);
        let kept: Vec<Pid> = kept.map(|(_, target)| target.process.pid).collect();
        out.read(match self.has_gone_back() {
            true => Task::ListenersOf(Side::Old, kept),
            false => Task::ListenersOf(Side::New, service.pids()),
        });
    }

    /// For a new release that is ready.
    pub fn warn_of_missing_ports(&self, service: &Service, out: &mut Outbox) {
        let counts = |old: &&Socket| self.plan.iter().any(|it| it.optional.contains(&old.port));
        for old in service.missing_listeners().iter().filter(counts) {
            let (place, port) = (old.endpoint(), old.port.number);
            let message = format!(
                "the old release listened on {place}, and the new one does not yet; to wait for that, add --ready {port}"
            );
            out.warn(Note::new(Code::NotListening, message));
        }
    }

    /// Ends the tracing, and the steering wherever only one release is left.
    pub fn let_go(&mut self, out: &mut Outbox) {
        self.stop_tracing(out);
        if self.plan.is_some() {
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
            Stage::Asking | Stage::Replacing | Stage::GoingBack => out.warn(note),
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

    pub fn note_listeners(&mut self, side: Side, listeners: Fact<Vec<Socket>>, out: &mut Outbox) {
        let Ok(listeners) = listeners else {
            return;
        };
        if self.has_gone_back() && self.old_listeners().count() > 0 {
            let tcp = listeners.iter().copied().filter(Socket::is_tcp);
            out.read(Task::AnyAccepts(tcp.collect()));
        }
        let mut lost = std::mem::replace(&mut self.listeners[side as usize], listeners);
        let left = &self.listeners[side as usize];
        lost.retain(|it| it.is_unix() && left.iter().all(|other| other.port != it.port));
        let (loser, other) = match side {
            Side::Old => ("old", "new"),
            Side::New => ("new", "old"),
        };
        for Socket { port: path, .. } in lost {
            let message = format!(
                "the socket {path} of the {loser} release has vanished, perhaps with the {other} one; restart without --overlap to have it back"
            );
            out.warn(Note::new(Code::SocketVanished, message));
        }
    }

    pub fn note_accepting(&mut self, is_accepting: bool) {
        self.is_old_accepting = Some(is_accepting);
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
