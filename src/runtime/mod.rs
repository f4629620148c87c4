//! The only loop: wait for an event, step the job, carry out its effects. The runtime owns what a
//! pure job cannot: references to processes, children, and the reads that run beside the loop.
//! It decides nothing.

mod delivery;
mod polling;
#[cfg(test)]
mod tests;

use crate::{
    job::{Asker, Effect, Event, Job, Notice, Reply, Request, SendReason},
    model::{
        Exit, Finding, Mark, Pid, Problem, Query, Script, ScriptRole, TargetId, Task, Written,
    },
    observe::{self, LOOK_READ_TIMEOUT, Moment, Observer, Pinned, Situation},
    os::{ChildChange, Control, Reader, Wake, random},
};
use polling::Polling;
use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ffi::{OsStr, OsString},
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

/// Each step looks at every live target. So with more than this many, exits are left to gather.
const CROWD: usize = 100;
const PAUSE_IN_A_CROWD: Duration = Duration::from_millis(2);

/// Whoever shows the job to the user.
pub trait Progress {
    fn notice(&mut self, job: &Job, notice: &Notice);

    /// The loop is about to sleep.
    fn idle(&mut self, job: &Job);
}

/// The one read before a job: whether the manager that a restart's COMMAND calls runs the matches.
pub fn is_for_its_manager(reader: &Reader, query: &Query) -> bool {
    observe::is_for_its_manager(reader, query)
}

pub struct Runtime<'a> {
    control: &'a mut dyn Control,
    reader: Reader,
    /// Only work in the background uses it.
    observer: Arc<Mutex<Observer>>,
    situation: Situation,
    /// The old release that a restart has gone back to. Its handles still report an exit.
    kept: BTreeMap<TargetId, Pinned>,
    polling: Polling,
    mark: Mark,

    /// These have not been reaped, so their PIDs are still theirs. A script is a hook or a check.
    command: Option<Pid>,
    script: Option<Pid>,
    asker: Option<Pid>,
    /// Whether `run` had a child before its command.
    had_children: bool,
    /// Since the loop has last slept.
    has_seen_an_exit: bool,
    /// The statuses of the children that have been reaped, which may be targets.
    reaped: HashMap<Pid, Exit>,

    events: VecDeque<Event>,
    completed: (Sender<Completed>, Receiver<Completed>),
}

/// The result of some work in the background.
enum Completed {
    /// With the new targets, in the order of their ids.
    Task(Box<Finding>, Vec<Pinned>),
    Failed(Problem),
    /// These polled targets are gone.
    Poll(Vec<TargetId>),
}

impl<'a> Runtime<'a> {
    pub fn new(control: &'a mut dyn Control, reader: Reader, query: Query) -> Runtime<'a> {
        let mark = Mark::from_random(random());
        Runtime {
            control,
            reader: reader.with_timeout(LOOK_READ_TIMEOUT),
            observer: Arc::new(Mutex::new(Observer::new(reader, query, mark))),
            situation: Situation::default(),
            kept: BTreeMap::new(),
            polling: Polling::default(),
            mark,
            command: None,
            script: None,
            asker: None,
            had_children: false,
            has_seen_an_exit: false,
            reaped: HashMap::new(),
            events: VecDeque::from([Event::Time]),
            completed: mpsc::channel(),
        }
    }

    /// Returns when the job is done.
    pub fn run(mut self, job: &mut Job, progress: &mut dyn Progress) {
        // The signals of `run` are its command's, and never end gracestop.
        let mut must_stop_catching = !job.plan().is_run();
        loop {
            if let Some(event) = self.events.pop_front() {
                let waiting = self.events.len();
                for effect in job.step(self.control.now(), event) {
                    let reply = self.carry_out(effect, job, progress);
                    self.events.extend(reply);
                }
                // The replies go before the events that were waiting.
                self.events.rotate_left(waiting);
            } else if !job.is_done() {
                progress.idle(job);
                self.wait(job);
            } else if std::mem::take(&mut must_stop_catching) {
                let last_signals = self.control.stop_catching();
                last_signals.into_iter().for_each(|wake| self.note(wake));
            } else {
                return;
            }
        }
    }

    /// Returns the reply, if there is one at once.
    fn carry_out(
        &mut self,
        effect: Effect,
        job: &Job,
        progress: &mut dyn Progress,
    ) -> Option<Event> {
        match effect {
            Effect::Read(task) => return self.read(task).map(Event::Read),
            Effect::Ask(request) => return Some(Event::Reply(self.answer(request, job))),
            Effect::StartScript(script) => return self.start_script(&script),
            Effect::SavePidfiles(pids) => self.control.save_pidfiles(&pids),
            Effect::KillScript => self.control.kill_group(self.script.take()?),
            Effect::StartAsker(asker) => return self.start_asker(asker),
            Effect::KillAsker => self.control.kill_group(self.asker.take()?),
            Effect::QueueClient(call) => self.control.queue_client(&call),
            Effect::Fetch(fetch) => self.control.fetch(fetch),
            Effect::StartCommand { program, args } => {
                return Some(self.start_command(&program, &args));
            }
            Effect::Forward(signal) => drop(self.control.kill(self.command?, signal)),
            Effect::HangUp(sockets) => {
                for target in self.situation.targets.values() {
                    self.control.hang_up(target.pid, &sockets);
                }
            }
            Effect::Release(id) => self.release(id),
            Effect::SuspendSelf => self.control.suspend(),
            Effect::Notify(notice) => progress.notice(job, &notice),
        }
        None
    }

    fn answer(&mut self, request: Request, job: &Job) -> Reply {
        match request {
            Request::Signal(delivery) => {
                if delivery.reason == SendReason::Step && !job.plan().is_run() {
                    let now = self.reader.at_once(Moment::now);
                    self.situation.step_began = Some(now).filter(Moment::is_exact);
                }
                let targets = self.pinned(&delivery.to);
                let results =
                    delivery::signal(self.control, &self.reader, &targets, delivery.signal);
                self.polling.note_change(self.control.now());
                Reply::Delivered(delivery, results)
            }
            Request::Mark(ids) => {
                let targets = self.pinned(&ids);
                let results = delivery::mark(self.control, &self.reader, &targets, self.mark);
                Reply::Marked(ids.into_iter().zip(results).collect())
            }
            Request::RehearseGate(gate) => Reply::Gated(self.control.rehearse_gate(&gate)),
            Request::SetGate(gate) => Reply::Gated(self.control.set_gate(&gate)),
            Request::GiveLastAnswers(flows) => {
                Reply::Sighted(self.control.give_last_answers(&flows))
            }
            Request::EndLastAnswers => Reply::Sighted(Ok(self.control.end_last_answers())),
            Request::RehearseOverlap(plan) => Reply::Steered(self.control.rehearse_overlap(&plan)),
            Request::Steer(side) => Reply::Steered(self.control.steer(side)),
            Request::StopTracing => Reply::StrayBinds(self.control.stop_tracing()),
            Request::RestorePidfiles(side) => {
                Reply::PidfilesRestored(self.control.restore_pidfiles(side))
            }
            Request::Claim(claim) => {
                let user_of = |pid| self.reader.at_once(|it| Some(it.status(pid).ok()?.uid));
                Reply::Claimed(self.control.claim(&claim, &user_of))
            }
            Request::Rehearse(launch) => Reply::Rehearsed(self.control.rehearse(&launch)),
            Request::Launch => {
                let before = self.reader.at_once(Moment::now);
                let launched = self.control.launch();
                self.command = launched.as_ref().ok().copied();
                self.situation.launched = self.command.map(|command| (command, before));
                Reply::Launched(launched)
            }
            Request::WritePidfile(pid) => Reply::PidfileWritten(self.control.write_pidfile(pid)),
            Request::MarkLog(path) => Reply::LogMarked(self.control.mark_log(&path)),
            Request::SearchLog(text) => Reply::LogSearched(self.control.log_has(text)),
            Request::ReadLog => Reply::EndOfLog(self.control.end_of_log()),
        }
    }

    fn pinned(&self, ids: &[TargetId]) -> Vec<Pinned> {
        ids.iter()
            .map(|id| self.situation.targets[id].clone())
            .collect()
    }

    /// Reads run in the background, so that the loop keeps its deadlines and answers signals however
    /// slow they are. Returns a finding that is known without one.
    fn read(&mut self, task: Task) -> Option<Finding> {
        if let Task::SelectRelease = task {
            self.kept = std::mem::take(&mut self.situation.targets);
            self.situation.is_about_release = true;
        }
        let mut situation = self.situation.clone();
        match task {
            Task::Service(_) => situation.is_about_release = situation.launched.is_some(),
            Task::NoteInheritedChildren if !self.control.has_children() => {
                return Some(Finding::Nothing);
            }
            Task::NoteInheritedChildren => self.had_children = true,
            Task::CheckForLeftovers if !self.had_children || !self.control.has_children() => {
                return Some(Finding::Leftovers(self.control.has_children()));
            }
            Task::Statuses => {
                self.situation.departed.clear();
                for (_, target, exit) in &mut situation.departed {
                    *exit = self.reaped.remove(&target.pid);
                }
            }
            _ => {}
        }

        let observer = Arc::clone(&self.observer);
        self.in_background(move || {
            let mut observer = observer.lock().expect("nothing panics under this lock");
            match observer.perform(task, &situation) {
                Ok((finding, found)) => Completed::Task(Box::new(finding), found),
                Err(problem) => Completed::Failed(problem),
            }
        });
        None
    }

    fn in_background(&mut self, work: impl FnOnce() -> Completed + Send + 'static) {
        let sender = self.completed.0.clone();
        let work = move || drop(sender.send(work()));
        self.control.in_background(Box::new(work));
    }

    fn start_script(&mut self, script: &Script) -> Option<Event> {
        let leader = match self.control.start_script(script) {
            Ok(leader) => leader,
            Err(error) => return Some(Event::ScriptEnded(Err(error), Vec::new())),
        };
        // There may be thousands of checks, and their ids will be reused.
        if script.role == ScriptRole::Check {
            self.situation.scripts.clear();
        }
        self.situation.scripts.push(leader);
        self.script = Some(leader);
        None
    }

    fn start_asker(&mut self, asker: Asker) -> Option<Event> {
        let started = match asker {
            Asker::Script(script) => self.control.start_script(&script),
            Asker::Queued => self.control.release_client(),
            Asker::Client(call) => {
                self.situation
                    .manager_asked
                    .get_or_insert(self.reader.at_once(Moment::now));
                self.control.start_client(&call)
            }
        };
        match started {
            Ok(leader) => {
                self.asker = Some(leader);
                self.situation.scripts.push(leader);
                None
            }
            Err(error) => Some(Event::AskerEnded(Err(error), Written::default())),
        }
    }

    fn start_command(&mut self, program: &OsStr, args: &[OsString]) -> Event {
        let started = self.control.start_command(program, args);
        if let Ok(started) = &started {
            self.command = Some(started.command);
            self.situation.witness = started.witness;
        }
        Event::CommandStarted(started)
    }

    fn admit(&mut self, target: Pinned) {
        let id = self.situation.next_id;
        self.situation.next_id += 1;
        self.reaped.remove(&target.pid);
        if !self.control.watch(&target.pid_ref, id) {
            self.polling.add(id, target.clone());
        }
        self.situation.targets.insert(id, target);
    }

    fn release(&mut self, id: TargetId) {
        let target = self.situation.targets.remove(&id);
        self.situation
            .departed
            .extend(target.map(|target| (id, target, None)));
        self.has_seen_an_exit = true;
        self.polling.remove(id);
        self.polling.note_change(self.control.now());
    }

    /// Sleeps until there is an event.
    fn wait(&mut self, job: &Job) {
        if std::mem::take(&mut self.has_seen_an_exit) && self.situation.targets.len() > CROWD {
            self.reader.at_once(|system| system.sleep(PAUSE_IN_A_CROWD));
        }

        let interval = job.plan().poll_interval();
        if self.polling.next_check(interval) <= self.control.now() {
            let check = self.polling.begin_check(self.reader.clone());
            self.in_background(move || Completed::Poll(check()));
        }

        let until = job.wake_at().min(self.polling.next_check(interval));
        let timeout = until.saturating_sub(self.control.now());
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
            Wake::Called(callee) => Event::Called(callee),
            Wake::WorkDone => self.take_completed(),
            Wake::Child(pid, ChildChange::Ended(exit)) => self.note_reaped(pid, exit),
            Wake::Child(pid, ChildChange::Suspended) if self.command == Some(pid) => {
                Event::CommandSuspended
            }
            Wake::Child(_, ChildChange::Suspended) => return,
        };
        self.events.push_back(event);
    }

    fn take_completed(&mut self) -> Event {
        let completed = self.completed.1.try_recv();
        match completed.expect("work sends its result before it is done") {
            Completed::Task(finding, found) => {
                found.into_iter().for_each(|target| self.admit(target));
                Event::Read(*finding)
            }
            Completed::Failed(problem) => Event::Failed(problem),
            Completed::Poll(gone) => {
                self.polling.end_check(self.control.now());
                Event::Exited(gone)
            }
        }
    }

    fn note_reaped(&mut self, pid: Pid, exit: Exit) -> Event {
        if !self.situation.targets.is_empty() {
            self.reaped.insert(pid, exit);
        }
        if self.command.take_if(|command| *command == pid).is_some() {
            Event::CommandEnded(exit)
        } else if self.script.take_if(|script| *script == pid).is_some() {
            Event::ScriptEnded(Ok(exit), self.control.output_of_script())
        } else if self.asker.take_if(|asker| *asker == pid).is_some() {
            Event::AskerEnded(Ok(exit), self.control.output_of_client())
        } else {
            Event::OrphanReaped
        }
    }
}
