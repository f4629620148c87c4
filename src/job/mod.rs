//! One whole command, as a pure state machine: events go in, and effects come out. The job has no
//! clock and makes no system call. All times are since gracestop started.
//!
//! A step has two halves. `record` notes what an event says, and `transitions` then moves from
//! state to state for as long as it can.

mod concerns;
mod ending;
mod log;
mod net;
mod protocol;
mod ready;
mod restart;
mod run;
mod state;
mod step;
mod stop;
mod track;
mod transitions;
mod verdict;

pub use protocol::{
    Countdown, Delivery, Effect, Event, Notice, Reply, Request, SendReason, StopCause, Waiting,
};
pub use restart::Serving;
pub use stop::round::last_call_time;
pub use track::targets::{Target, Targets};
pub use verdict::Verdict;

use crate::model::{
    Newcomer, Note, Plan, Problem, Process, Signal, Spared, TargetId, duration::FOREVER,
};
use ending::Ending;
use log::SignalLog;
use net::{drain::Drain, gate::Gating, traffic::Traffic};
use ready::{Probing, service::Service};
use restart::{Restart, preflight::Preflight};
use run::Command;
use state::State;
use std::time::Duration;
use track::{looks::Reads, unknowns::Unknowns};

pub struct Job {
    plan: Plan,
    state: State,
    now: Duration,
    first_signal: Option<Duration>,

    targets: Targets,
    spared: Vec<Spared>,
    newcomers: Vec<Newcomer>,
    unknowns: Unknowns,
    command: Command,
    ending: Ending,
    traffic: Traffic,
    gating: Gating,
    drain: Drain,
    preflight: Preflight,
    restart: Restart,
    service: Service,
    probing: Probing,

    warnings: Vec<Note>,
    /// What rules out success, while the job goes on.
    problems: Vec<Problem>,
    /// What has ended the job early: a refusal or an error.
    abort: Option<Problem>,
    interruption: Option<Signal>,

    reads: Reads,
    log: SignalLog,
    /// The effects of this step.
    effects: Vec<Effect>,
    /// How many effects have not had their reply. Until they have, the state stays as it is.
    replies_due: usize,
    wake_at: Duration,
}

impl Job {
    pub fn new(plan: Plan) -> Job {
        Job {
            reads: Reads::new(plan.poll_interval),
            plan,
            state: State::New,
            now: Duration::ZERO,
            first_signal: None,
            targets: Targets::default(),
            spared: Vec::new(),
            newcomers: Vec::new(),
            unknowns: Unknowns::default(),
            command: Command::default(),
            ending: Ending::default(),
            traffic: Traffic::default(),
            gating: Gating::default(),
            drain: Drain::default(),
            preflight: Preflight::default(),
            restart: Restart::default(),
            service: Service::default(),
            probing: Probing::default(),
            warnings: Vec::new(),
            problems: Vec::new(),
            abort: None,
            interruption: None,
            log: SignalLog::default(),
            effects: Vec::new(),
            replies_due: 0,
            wake_at: Duration::ZERO,
        }
    }

    /// Takes what has happened, and says what to do about it.
    pub fn step(&mut self, now: Duration, event: Event) -> Vec<Effect> {
        self.now = now;
        self.wake_at = FOREVER;
        if let Event::Reply(_) = event {
            self.replies_due -= 1;
        }
        self.record(event);
        while self.replies_due == 0 {
            match self.next_state() {
                Some(state) => self.state = state,
                None => break,
            }
        }
        if self.replies_due == 0 && self.state.takes_looks() {
            self.read_what_is_due();
        }
        if let State::Probing(_) = self.state {
            self.read_service_if_due();
        }
        self.tend_gate();
        if self.is_done() || self.has_come(self.log.due()) {
            self.flush_log();
        }
        std::mem::take(&mut self.effects)
    }

    /// When to step it with `Event::Time`, if nothing happens before.
    pub fn wake_at(&self) -> Duration {
        self.wake_at
    }

    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Done)
    }

    #[cfg(test)]
    pub fn state(&self) -> String {
        format!("{:?}", self.state)
    }

    pub fn wants_answer(&self) -> bool {
        matches!(self.state, State::Confirming { yes: None })
    }

    pub fn waiting(&self) -> Option<Waiting> {
        self.state.waiting().filter(|_| self.targets.any_live())
    }

    /// The time of the last step.
    pub fn elapsed(&self) -> Duration {
        self.now
    }

    /// How long the stop has taken. In `run`, the time before the first signal is the command's.
    pub fn time_taken(&self) -> Duration {
        match self.first_signal {
            Some(began) if self.plan.is_run() => self.now - began,
            _ => self.now,
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    pub fn spared(&self) -> &[Spared] {
        &self.spared
    }

    pub fn newcomers(&self) -> &[Newcomer] {
        &self.newcomers
    }

    /// The processes that may be targets, but of which too little can be seen.
    pub fn partly_seen(&self) -> impl Iterator<Item = &Process> {
        self.unknowns
            .iter()
            .filter_map(|unknown| unknown.partly_seen.as_deref())
    }

    pub fn warnings(&self) -> &[Note] {
        &self.warnings
    }

    pub fn interruption(&self) -> Option<Signal> {
        self.interruption
    }

    /// Whether this time has come. If not, the job is woken when it does.
    fn has_come(&mut self, time: Duration) -> bool {
        if self.now < time {
            self.wake_by(time);
        }
        self.now >= time
    }

    fn wake_by(&mut self, time: Duration) {
        self.wake_at = self.wake_at.min(time);
    }

    fn is_cut_short(&self) -> bool {
        self.interruption.is_some() || self.abort.is_some() || self.restart.is_called_off
    }

    fn send(&mut self, signal: Signal, to: Vec<TargetId>, reason: SendReason) {
        // A step is announced even when all its targets are held.
        if !to.is_empty() || reason == SendReason::Step {
            self.first_signal.get_or_insert(self.now);
            self.traffic.last_signal = self.now;
            self.ask_for(Request::Signal(Delivery { signal, to, reason }));
        }
    }

    /// For an effect that has a reply.
    fn ask_for(&mut self, request: Request) {
        self.replies_due += 1;
        self.effects.push(Effect::Ask(request));
    }

    fn notify(&mut self, notice: Notice) {
        self.effects.push(Effect::Notify(notice));
    }

    /// For a notice that every log shows. It comes after the signals that were sent before it.
    fn announce(&mut self, notice: Notice) {
        self.flush_log();
        self.notify(notice);
    }

    fn flush_log(&mut self) {
        for (signal, to) in self.log.take() {
            self.notify(Notice::Sent {
                signal,
                to,
                countdown: None,
            });
        }
    }

    fn warn(&mut self, note: Note) {
        self.warnings.push(note);
        self.announce(Notice::Warning(self.warnings.len() - 1));
    }
}
