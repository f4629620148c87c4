//! The only loop: wait for an event, step the job, carry out its effects. The runtime owns what a
//! pure job cannot: references to processes, children, and the reads that run beside the loop.
//! It decides nothing.

mod delivery;
mod tasks;
#[cfg(test)]
mod tests;

use crate::{
    job::{Effect, Event, Job, Notice, SendReason},
    model::{Exit, Id, Note, Pid, Problem, Query},
    observe::{
        births::Moment,
        net::requests::Watch,
        pinned::Pinned,
        ready::{knocks::Knocks, service::Service},
        scope::Scope,
    },
    os::{ChildChange, Control, Mark, Reader, Wake},
};
use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::{
        Arc, Mutex,
        mpsc::{
            Receiver, Sender, {self},
        },
    },
    time::Duration,
};
use tasks::Completed;

/// Whoever shows the job to the user.
pub trait Observer {
    fn notice(&mut self, job: &Job, notice: &Notice);

    /// The loop is about to sleep.
    fn idle(&mut self, job: &Job);
}

pub struct Runtime<'a> {
    control: &'a mut dyn Control,
    reader: Reader,
    query: Query,
    scope: Scope,
    mark: Mark,

    /// The live targets.
    pins: HashMap<Id, Pinned>,
    next_id: Id,
    /// The targets that are gone, until their statuses have been read.
    departed: Vec<(Id, Pinned)>,
    /// The statuses of gracestop's own children, which older kernels give only once.
    reaped: HashMap<Pid, Exit>,
    /// Only work in the background uses these three.
    knocks: Arc<Mutex<Knocks>>,
    watch: Arc<Mutex<Option<Watch>>>,
    service: Arc<Mutex<Service>>,
    /// The targets whose exit the kernel will not report, and when the last check on them
    /// ended. That is `None` while one runs.
    polled: BTreeSet<Id>,
    last_poll: Option<Duration>,
    /// When a signal was last sent or a target last exited.
    last_change: Duration,

    /// These have not been reaped, so their PIDs are still theirs.
    command: Option<Pid>,
    hook: Option<Pid>,
    check: Option<Pid>,

    events: VecDeque<Event>,
    completed: Receiver<Completed>,
    completed_sender: Sender<Completed>,
}

impl<'a> Runtime<'a> {
    pub fn new(control: &'a mut dyn Control, mut reader: Reader, query: Query) -> Runtime<'a> {
        reader.keeps_commands = query.shows_commands;
        let (completed_sender, completed) = mpsc::channel();
        Runtime {
            control,
            reader,
            query,
            scope: Scope::default(),
            mark: Mark::random(),
            pins: HashMap::new(),
            next_id: 0,
            departed: Vec::new(),
            reaped: HashMap::new(),
            knocks: Arc::default(),
            watch: Arc::default(),
            service: Arc::default(),
            polled: BTreeSet::new(),
            last_poll: Some(Duration::ZERO),
            last_change: Duration::ZERO,
            command: None,
            hook: None,
            check: None,
            events: VecDeque::new(),
            completed,
            completed_sender,
        }
    }

    /// Returns when the job is done.
    pub fn run(mut self, job: &mut Job, observer: &mut dyn Observer) {
        self.events.push_back(Event::Time);
        // The signals of `run` are its command's, and never end gracestop.
        let mut must_stop_catching = !job.plan().is_run();
        loop {
            if let Some(event) = self.events.pop_front() {
                let effects = job.step(self.control.now(), event);
                self.carry_out_all(effects, job, observer);
            } else if !job.is_done() {
                observer.idle(job);
                self.wait(job);
            } else if std::mem::take(&mut must_stop_catching) {
                self.control
                    .stop_catching()
                    .into_iter()
                    .for_each(|wake| self.note(wake));
            } else {
                return;
            }
        }
    }

    fn carry_out_all(&mut self, effects: Vec<Effect>, job: &Job, observer: &mut dyn Observer) {
        // The replies go before the events that were waiting.
        let waiting = self.events.len();
        for effect in effects {
            self.carry_out(effect, job, observer);
        }
        self.events.rotate_left(waiting);
    }

    fn carry_out(&mut self, effect: Effect, job: &Job, observer: &mut dyn Observer) {
        match effect {
            Effect::Read(task) => self.start(task),
            Effect::Signal(delivery) => {
                if delivery.reason == SendReason::Step {
                    self.scope.note_step(&self.reader);
                }
                let results = self.signal(delivery.signal, &delivery.to);
                self.events.push_back(Event::Delivered(delivery, results));
                self.note_change();
            }
            Effect::Mark(ids) => {
                let marked = self.mark(&ids);
                self.events
                    .push_back(Event::Marked(ids.into_iter().zip(marked).collect()));
            }
            Effect::RehearseGate(gate) => {
                let result = self.control.rehearse_gate(&gate);
                self.events.push_back(Event::Gated(result));
            }
            Effect::SetGate(gate) => {
                let result = self.control.set_gate(&gate);
                self.events.push_back(Event::Gated(result));
            }
            Effect::Rehearse(launch) => {
                let result = self.control.rehearse(&launch);
                self.events.push_back(Event::Rehearsed(result));
            }
            Effect::Claim(claim) => {
                let user_of = |pid| {
                    self.reader
                        .at_once(|procs| Some(procs.status(pid).ok()?.uid))
                };
                let result = self.control.claim(&claim, &user_of);
                self.events.push_back(Event::Claimed(result));
            }
            Effect::Launch => {
                let result = self.launch();
                self.events.push_back(Event::Launched(result));
            }
            Effect::WritePidfile(pid) => {
                let result = self.control.write_pidfile(pid);
                self.events.push_back(Event::PidfileWritten(result));
            }
            Effect::ReadLog => {
                let end = self.control.end_of_log();
                self.events.push_back(Event::EndOfLog(end));
            }
            Effect::Release(id) => {
                if let Some(pinned) = self.pins.remove(&id) {
                    self.departed.push((id, pinned));
                }
                self.polled.remove(&id);
                self.note_change();
            }
            Effect::StartHook { script, targets } => {
                match self.control.start_hook(&script, &targets) {
                    Ok(pid) => {
                        self.hook = Some(pid);
                        self.scope.add_hook(pid);
                    }
                    Err(error) => self.events.push_back(Event::HookEnded(Err(error))),
                }
            }
            Effect::KillHook => {
                if let Some(leader) = self.hook.take().or(self.check.take()) {
                    self.control.kill_group(leader);
                }
            }
            Effect::StartCheck { script, targets } => {
                match self.control.start_check(&script, &targets) {
                    Ok(pid) => {
                        self.check = Some(pid);
                        self.scope.set_check(pid);
                    }
                    Err(error) => self
                        .events
                        .push_back(Event::CheckEnded(Err(error), Vec::new())),
                }
            }
            Effect::Fetch { url, timeout } => self.control.fetch(&url, timeout),
            Effect::StartCommand { program, args } => {
                match self.control.start_command(&program, &args) {
                    Ok(started) => {
                        self.command = Some(started.command);
                        self.scope.set_witness(started.witness);
                        self.events.push_back(Event::CommandStarted {
                            pid: started.command,
                            adopts_orphans: started.adopts_orphans,
                        });
                    }
                    Err(error) => self.events.push_back(Event::CommandNotStarted(error)),
                }
            }
            Effect::Forward(signal) => {
                if let Some(command) = self.command {
                    let _ = self.control.kill(command, signal);
                }
            }
            Effect::SuspendSelf => self.control.suspend(),
            Effect::Notify(notice) => observer.notice(job, &notice),
        }
    }

    fn launch(&mut self) -> Result<Pid, Note> {
        let before = self.reader.at_once(Moment::now);
        let command = self.control.launch()?;
        self.command = Some(command);
        self.scope.follow_descendants();
        self.service = Arc::new(Mutex::new(Service::launched(command, before)));
        Ok(command)
    }

    /// Sleeps until there is an event.
    fn wait(&mut self, job: &Job) {
        let next_poll = self.poll_if_due(job.plan().poll_interval);
        let timeout = job
            .wake_at()
            .min(next_poll)
            .saturating_sub(self.control.now());
        match self.control.wait(timeout, job.wants_answer()) {
            Ok(wakes) => wakes.into_iter().for_each(|wake| self.note(wake)),
            Err(fault) => self
                .events
                .push_back(Event::Failed(Problem::unknown("wait", &fault))),
        }
        if self.events.is_empty() {
            self.events.push_back(Event::Time);
        }
    }

    fn note(&mut self, wake: Wake) {
        let event = match wake {
            Wake::Signal(received) => Event::Signal(received),
            Wake::Answer(line) => Event::Answer(line),
            Wake::Exits(ids) => Event::Exited(ids),
            Wake::Fetched(answer) => Event::Fetched(answer),
            Wake::WorkDone => {
                let completed = self
                    .completed
                    .try_recv()
                    .expect("work sends its result before it is done");
                self.complete(completed)
            }
            Wake::Child(pid, ChildChange::Suspended) if self.command == Some(pid) => {
                Event::CommandSuspended
            }
            Wake::Child(_, ChildChange::Suspended) => return,
            Wake::Child(pid, ChildChange::Ended(exit)) => {
                if !self.pins.is_empty() {
                    self.reaped.insert(pid, exit);
                }
                if self.command.take_if(|command| *command == pid).is_some() {
                    Event::CommandEnded(exit)
                } else if self.hook.take_if(|hook| *hook == pid).is_some() {
                    Event::HookEnded(Ok(exit))
                } else if self.check.take_if(|check| *check == pid).is_some() {
                    Event::CheckEnded(Ok(exit), self.control.output_of_check())
                } else {
                    Event::OrphanReaped
                }
            }
        };
        self.events.push_back(event);
    }

    fn note_change(&mut self) {
        self.last_change = self.control.now();
    }
}
