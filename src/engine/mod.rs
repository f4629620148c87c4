//! The only loop: wait for an event, step the ladder, carry out its actions.

mod command;
mod errands;
mod hook;

pub use command::Supervised;
pub use hook::Hooks;

use crate::{
    ladder::{Action, Event, Ladder, SendReason, Task},
    model::{Fault, Id, Outcome, Pid, Problem, Signal, duration::FOREVER},
    os::{
        Events, Wake,
        child::{self, Change},
        threads::with_stall_guard,
    },
    report::{Record, Report},
    select::{self, Family, Process, Scope},
};
use std::{os::fd::BorrowedFd, sync::Arc, time::Duration};

/// How long one read in /proc may take while a deadline is running.
const READ_TIMEOUT: Duration = Duration::from_millis(100);

/// All times are by `Report::elapsed`. The targets are `Report::targets`.
pub struct Engine<'a> {
    pub scope: Scope,
    pub report: &'a mut Report,
    /// What could not be read, and so may be a target.
    pub unknowns: Vec<Problem>,
    pub poll_interval: Duration,
    pub hooks: Hooks,
    /// In `run`, where gracestop's own signals are meant for this.
    pub command: Option<Supervised>,
    events: &'a mut Events,
    pending: Vec<Event>,
    hook: Option<hook::Running>,
    /// The targets whose exit the kernel will not report.
    polled: Vec<Id>,
    last_look: Duration,
    /// When a signal was last sent or a target last exited.
    last_change: Duration,
}

impl<'a> Engine<'a> {
    pub fn new(scope: Scope, events: &'a mut Events, report: &'a mut Report) -> Engine<'a> {
        Engine {
            scope,
            unknowns: Vec::new(),
            poll_interval: Duration::from_secs(1),
            hooks: Hooks::default(),
            command: None,
            events,
            pending: Vec::new(),
            hook: None,
            polled: Vec::new(),
            last_look: report.elapsed(),
            last_change: report.elapsed(),
            report,
        }
    }

    pub fn admit(&mut self, family: Family) {
        for target in family.targets {
            let id = self.report.targets.len();
            if !self.events.watch(&target.process.pin, id) {
                self.polled.push(id);
            }
            let denied = target.denied && self.report.signals;
            self.pending.push(Event::Found { above: target.above, handling: target.handling, denied });
            self.report.add(Record::new(target.process, target.above, target.matched, denied));
        }
        for gap in family.unknowns {
            if !self.unknowns.contains(&gap) {
                self.unknowns.push(gap);
            }
        }
    }

    /// What the ladder has not been told yet.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.pending)
    }

    /// Runs the ladder to its end, and records what became of each target.
    pub fn drive(&mut self, mut ladder: Ladder) {
        self.sleep(Duration::ZERO, None);
        loop {
            for action in ladder.step(self.report.elapsed(), self.take_events()) {
                match action {
                    Action::Send { signal, to, occasion } => self.send(signal, &to, occasion, &ladder),
                    Action::Ignored(id, signal) => self.report.ignored(id, signal),
                    Action::Run(errand) => self.run(errand),
                }
            }
            if ladder.finished() {
                break;
            } else if self.pending.is_empty() {
                self.report.waiting(ladder.phase().filter(|_| self.hook.is_none()));
                self.wait(ladder.deadline());
            } else {
                self.sleep(Duration::ZERO, None);
            }
        }
        self.end_hook();
        self.report.waiting(None);
        for (id, record) in self.report.targets.iter_mut().enumerate() {
            record.fate = ladder.fate(id);
        }
    }

    /// Waits for the next event or chore, and does the chores that are due.
    fn wait(&mut self, deadline: Duration) {
        let now = self.report.elapsed();
        let look = self.last_look + self.poll_interval;
        // Exits follow signals closely, so polling starts fast and slows down.
        let pause = ((now - self.last_change) / 8).max(Duration::from_millis(1));
        let check = if self.polled.is_empty() { FOREVER } else { now + pause };
        let hook = self.hook.as_ref().map_or(FOREVER, |hook| hook.deadline);
        self.sleep(deadline.min(look).min(check).min(hook).saturating_sub(now), None);

        let now = self.report.elapsed();
        if now >= hook {
            self.time_out_hook();
        }
        if now >= look && now < deadline {
            self.look(false);
        } else if now >= check {
            self.check();
        }
    }

    /// Sleeps until something happens, and notes it. True if that was `input` turning readable.
    pub fn sleep(&mut self, timeout: Duration, input: Option<BorrowedFd<'_>>) -> bool {
        let wakes = self.events.wait(timeout, input).unwrap_or_else(|fault| {
            self.report.problem(Problem::unknown("wait", &fault));
            self.pending.push(Event::Interrupted);
            Vec::new()
        });
        let mut typed = false;
        for wake in wakes {
            match (wake, &mut self.command) {
                (Wake::Signal { signal: Signal::CHLD, .. }, _) => self.reap(),
                (Wake::Signal { signal, from_process }, Some(command)) => {
                    command.receive(signal, from_process)
                }
                (Wake::Signal { signal, .. }, None) => {
                    self.report.interrupt(signal);
                    self.pending.push(Event::Interrupted);
                }
                (Wake::Exit(id), _) => self.exited(id),
                (Wake::Input, _) => typed = true,
            }
        }
        typed
    }

    /// Sleeps until `end`, unless gracestop is interrupted.
    pub fn rest(&mut self, end: Duration) {
        while !self.report.interrupted() && self.report.elapsed() < end {
            self.sleep(end.saturating_sub(self.report.elapsed()), None);
        }
    }

    pub fn reap(&mut self) {
        for (pid, change) in child::reap() {
            if let Some(command) = &mut self.command {
                command.changed(pid, &change);
            }
            if let Change::Ended(exit) = change {
                self.hook_ended(pid, exit);
            }
        }
    }

    fn exited(&mut self, id: Id) {
        if self.report.exited(id) {
            self.last_change = self.report.elapsed();
            self.pending.push(Event::Exited(id));
        }
    }

    fn send(&mut self, signal: Signal, to: &[Id], occasion: SendReason, ladder: &Ladder) {
        let mut reached = Vec::new();
        for &id in to {
            let Record { process, fate, .. } = &mut self.report.targets[id];
            if *fate == Some(Outcome::Denied) {
                continue;
            }
            match process.pin.send(signal) {
                Ok(()) => reached.push(id),
                Err(Fault::Gone) => {
                    self.pending.extend((signal == Signal::KILL).then_some(Event::Missed(id)));
                    self.exited(id);
                }
                Err(fault) => {
                    *fate = Some(Outcome::Denied);
                    self.pending.push(Event::Missed(id));
                    if fault != Fault::Hidden {
                        let problem =
                            Problem::unknown(format_args!("signal {process}"), &fault).about(process.pid());
                        self.report.problem(problem);
                    }
                }
            }
        }
        self.report.sent(signal, &reached, occasion, ladder.phase());
        self.last_change = self.report.elapsed();
    }

    fn run(&mut self, errand: Task) {
        match errand {
            Task::Look => self.look(false),
            Task::LookFrozen => self.look(true),
            Task::PreStop | Task::BeforeKill => self.start_hook(errand),
            Task::Diagnose => self.diagnose(),
            Task::Dump => self.dump_threads(),
        }
    }

    fn live(&self) -> Vec<(Id, Arc<Process>)> {
        self.report.live().map(|(id, record)| (id, Arc::clone(&record.process))).collect()
    }

    /// Looks for exits, new children, and changes in how the targets behave.
    pub fn look(&mut self, frozen: bool) {
        let (scope, live, next) = (self.scope.clone(), self.live(), self.report.targets.len());
        let (still, look) = with_stall_guard(READ_TIMEOUT, move || {
            // Only a search that starts after the last thread has stopped can be complete.
            let runs = |(_, process): &(Id, Arc<Process>)| scope.system.suspended(process.pid()) == Ok(false);
            (!frozen || !live.iter().any(runs), select::look(&scope, &live, next))
        });
        look.gone.into_iter().for_each(|id| self.exited(id));
        self.pending.extend(look.handling.into_iter().map(|(id, handling)| Event::Changed(id, handling)));
        self.admit(look.new);
        self.pending.push(Event::Looked { still });
        self.last_look = self.report.elapsed();
        if !still {
            self.sleep(Duration::from_millis(1), None);
        }
    }

    /// Looks for exits alone, among the targets that need polling.
    fn check(&mut self) {
        let targets = &self.report.targets;
        self.polled.retain(|&id| targets[id].ended.is_none());
        let pins: Vec<_> = self.polled.iter().map(|&id| (id, Arc::clone(&targets[id].process.pin))).collect();
        let gone = with_stall_guard(READ_TIMEOUT, move || {
            Vec::from_iter(pins.iter().filter(|(_, pin)| pin.stat() == Err(Fault::Gone)).map(|&(id, _)| id))
        });
        gone.into_iter().for_each(|id| self.exited(id));
    }

    /// The unknowns that still matter: those about a process that is neither gone nor a target.
    pub fn open_gaps(&self) -> Vec<Problem> {
        let is_target = |pid: Pid| self.report.targets.iter().any(|record| record.process.pid() == pid);
        let unknowns: Vec<Problem> = self
            .unknowns
            .iter()
            .filter(|gap| gap.note.pid.is_some_and(|pid| !is_target(pid)))
            .cloned()
            .collect();
        let system = self.scope.system;
        if unknowns.is_empty() {
            return unknowns;
        }
        with_stall_guard(READ_TIMEOUT, move || {
            unknowns.iter().filter(|gap| gap.note.pid.is_some_and(|pid| system.lives(pid))).cloned().collect()
        })
    }
}
