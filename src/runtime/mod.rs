//! The only loop, and all that a phase can do to the system.
//!
//! A phase acts by a direct call, and waits by calling `wait_for`. Whatever it waits for, signals are
//! handled, exits are noted, and the reads in `upkeep.rs` go on. A wait fails once the job is cut short.

mod children;
mod clients;
mod delivery;
mod guard;
mod line;
mod polling;
mod reads;
mod release;
mod slot;
mod upkeep;

pub use guard::Guard;
pub use slot::{ScriptEnd, ScriptSlot};

use crate::{
    job::{Job, Notice, Targets, Waiting},
    model::{
        Callee, Exit, Greeting, Mark, Note, Outcome, Pid, Plan, Problem, Query, Received, TargetId,
    },
    observe::{LOOK_READ_TIMEOUT, Observer, Pinned, Situation},
    os::{ChildChange, Control, Reader, Wake, lock, random},
};
use polling::Polling;
use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

/// Each turn of the loop looks at every live target. So with more than this many, exits are left to gather.
const CROWD: usize = 100;
const PAUSE_IN_A_CROWD: Duration = Duration::from_millis(2);

/// The verb cannot go on as it had planned. The job knows why.
#[derive(Debug)]
pub struct CutShort;

/// Whoever shows the job to the user.
pub trait Progress {
    fn notice(&mut self, job: &Job, notice: &Notice);
    /// The loop is about to sleep. A hook that runs meanwhile writes to stderr too.
    fn idle(&mut self, job: &Job, has_hook: bool);
}

pub struct Runtime<'a> {
    pub job: &'a mut Job,
    pub control: &'a mut dyn Control,
    progress: &'a mut dyn Progress,
    pub query: Query,
    pub inbox: Inbox,
    /// A hook or a check.
    pub script: ScriptSlot,
    pub stop_cmd: ScriptSlot,
    /// The COMMAND of a restart and a manager's client, until they have been reaped.
    command: Option<Pid>,
    client: Option<Pid>,
    /// The statuses of the children that have been reaped, which may be targets.
    reaped: HashMap<Pid, Exit>,
    reader: Reader,
    /// Only work in the background uses the observer.
    observer: Arc<Mutex<Observer>>,
    situation: Situation,
    reads_under_way: usize,
    /// How often the job has been replaced. What a read finds is only for the job that has asked.
    generation: usize,
    completed: (Sender<Completion>, Receiver<Completion>),
    /// The old release that a restart has gone back to. Its handles still report an exit.
    kept: BTreeMap<TargetId, Pinned>,
    polling: Polling,
    mark: Mark,
    /// These two flags say what has happened since the loop has last slept.
    has_seen_an_exit: bool,
    has_signalled: bool,
}

/// What has come for the phase that waits.
#[derive(Default)]
pub struct Inbox {
    pub typed_line: Option<String>,
    /// The status of the answer to a GET, or why there was none. See `Wake::Fetched`.
    pub fetched: Option<Result<Option<u16>, String>>,
    /// What the check that runs has connected to.
    pub callees: Vec<Callee>,
    pub greeting: Option<Greeting>,
    /// The command, or an orphan that gracestop has adopted, has ended.
    pub has_reaped: bool,
}

/// Takes in the result of some work in the background.
type Completion = Box<dyn FnOnce(&mut Runtime) + Send>;

impl<'a> Runtime<'a> {
    pub fn new(
        job: &'a mut Job,
        control: &'a mut dyn Control,
        progress: &'a mut dyn Progress,
        reader: Reader,
        query: Query,
    ) -> Runtime<'a> {
        let mark = Mark::from_random(random());
        Runtime {
            job,
            control,
            progress,
            query: query.clone(),
            inbox: Inbox::default(),
            script: ScriptSlot::default(),
            stop_cmd: ScriptSlot::default(),
            command: None,
            client: None,
            reaped: HashMap::new(),
            reader: reader.with_timeout(LOOK_READ_TIMEOUT),
            observer: Arc::new(Mutex::new(Observer::new(reader, query, mark))),
            situation: Situation::default(),
            reads_under_way: 0,
            generation: 0,
            completed: mpsc::channel(),
            kept: BTreeMap::new(),
            polling: Polling::default(),
            mark,
            has_seen_an_exit: false,
            has_signalled: false,
        }
    }

    /// Runs the loop until `poll` gives a value. That is called after each event, after each signal
    /// that it sends, and at each time that it has asked about with `is_past`.
    pub fn wait_for<T>(
        &mut self,
        waiting: Waiting,
        mut poll: impl FnMut(&mut Runtime) -> Option<T>,
    ) -> Result<T, CutShort> {
        self.job.waiting = waiting;
        loop {
            self.begin_turn()?;
            let value = poll(self);
            self.go_on()?;
            match value {
                Some(value) => return Ok(value),
                None if self.has_signalled => {}
                None => self.sleep(),
            }
        }
    }

    /// Puts a fresh job with no targets in the place of the present one, and returns that.
    pub fn begin_anew(&mut self, plan: Plan) -> Job {
        self.show_all_notices();
        self.generation += 1;
        self.reads_under_way = 0;
        self.control.unwatch_all();
        let observer = Arc::clone(&self.observer);
        self.in_background(move || lock(&observer).begin_anew(), |_, ()| {});
        // What gracestop has started itself is still its own.
        let before = std::mem::take(&mut self.situation);
        self.situation.witness = before.witness;
        if before.runner.is_none() {
            self.situation.launched = before.launched;
        }
        (self.command, self.client) = (None, None);
        self.reaped.clear();
        self.kept.clear();
        self.polling = Polling::default();
        let earlier = std::mem::replace(self.job, Job::new(plan, &self.query));
        self.job.out.began = self.now();
        earlier
    }

    /// Fails if the job has been cut short, or if a new release that was ready has lapsed while there
    /// is still a way back to the old one. A `run` that has to end also leaves the stop of a loser.
    pub fn go_on(&mut self) -> Result<(), CutShort> {
        let command = &self.job.command;
        if self.job.journal().is_cut_short || command.is_stopping_loser && command.is_ending() {
            return Err(CutShort);
        }
        if self.job.ready.is_ready() && self.job.may_go_back(true) {
            if let Some(failure) = self.job.ready.lapse() {
                self.job.ready.note_failure(failure);
                return Err(CutShort);
            }
        }
        Ok(())
    }

    pub fn abort(&mut self, problem: Problem) -> CutShort {
        self.job.out.journal.abort(problem);
        CutShort
    }

    /// Ends the job with an error.
    pub fn fail(&mut self, note: Note) -> CutShort {
        self.abort(note.means(Outcome::Error))
    }

    /// Reads the clock. The job goes by that reading until the next one.
    pub fn now(&mut self) -> Duration {
        self.job.out.now = self.control.now();
        self.job.out.now
    }

    /// Whether this time has come. If not, the loop wakes when it does.
    pub fn is_past(&mut self, time: Duration) -> bool {
        self.job.out.poll_deadline(time)
    }

    pub fn targets(&self) -> &Targets {
        self.job.targets()
    }

    pub fn announce(&mut self, notice: Notice) {
        self.job.out.announce(notice);
        self.show_notices();
    }

    pub fn warn(&mut self, note: Note) {
        self.job.out.warn(note);
    }

    /// Ends the command, once its verb has returned. From now on a signal acts as it did at the start.
    pub fn finish(mut self) {
        self.now();
        self.show_all_notices();
        // The signals of `run` are its command's, and never end gracestop.
        if !self.job.plan.is_run() {
            for wake in self.control.stop_catching() {
                self.note(wake);
            }
        }
    }

    fn begin_turn(&mut self) -> Result<(), CutShort> {
        self.now();
        self.show_notices();
        self.job.out.take_wake_time();
        self.has_signalled = false;
        self.go_on()
    }

    /// The signals that the log has been gathering are shown too.
    pub fn show_all_notices(&mut self) {
        self.job.out.flush_log();
        self.show_notices();
    }

    fn show_notices(&mut self) {
        for notice in self.job.out.take_notices() {
            self.progress.notice(self.job, &notice);
        }
    }

    /// Begins the reads that are due, sleeps until there is an event, and takes that in.
    fn sleep(&mut self) {
        self.keep_up();
        self.show_notices();
        let has_hook =
            matches!(self.job.waiting, Waiting::Hook(..)) || self.stop_cmd.leader.is_some();
        self.progress.idle(self.job, has_hook);
        if std::mem::take(&mut self.has_seen_an_exit) && self.situation.targets.len() > CROWD {
            self.reader.at_once(|system| system.sleep(PAUSE_IN_A_CROWD));
        }

        let until = self.job.out.take_wake_time();
        let timeout = until.saturating_sub(self.control.now());
        let wants_a_line = matches!(self.job.waiting, Waiting::Consent);
        let wakes = self.control.wait(timeout, wants_a_line);
        self.now();
        match wakes {
            Ok(wakes) => wakes.into_iter().for_each(|wake| self.note(wake)),
            Err(fault) => self.job.out.journal.abort(Problem::unknown("wait", &fault)),
        }
    }

    fn note(&mut self, wake: Wake) {
        match wake {
            Wake::Signal(received) => self.note_signal(received),
            Wake::Typed(line) => self.inbox.typed_line = Some(line),
            Wake::Exits(ids) => self.note_exits(ids),
            Wake::Fetched(answer) => self.inbox.fetched = Some(answer),
            Wake::Called(callee) => self.inbox.callees.push(callee),
            Wake::Child(pid, ChildChange::Ended(exit)) => self.note_reaped(pid, exit),
            Wake::Child(pid, ChildChange::Suspended) => {
                if self.job.command.live_pids().contains(&pid) {
                    self.control.suspend();
                }
            }
            Wake::Rang => self.note_call(),
            Wake::Said(message) => self.note_message(message),
            Wake::HungUp => self.note_hang_up(),
            Wake::WorkDone => {
                let completion = self.completed.1.try_recv();
                completion.expect("work sends its result before it is done")(self);
            }
        }
    }

    fn note_signal(&mut self, received: Received) {
        if self.job.plan.is_run() {
            self.pass_on(received);
        } else if !self.job.ignores(received.signal) {
            self.job.out.journal.interrupt(received.signal);
        }
    }
}
