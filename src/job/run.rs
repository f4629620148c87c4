//! The command of `run`, and what gracestop's own signals mean for it.

use super::{Effect, Job, Notice, StopCause, state::State};
use crate::model::{
    Code, Exit, Note, Outcome, Pid, Reach, Received, Run, Signal, Task, Verb, redact,
};
use std::{io, time::Duration};

/// A second TERM or INT within this time is taken for a copy of the first.
const ECHO: Duration = Duration::from_secs(1);

/// A restart's COMMAND has only a `pid` and an `exit`.
#[derive(Default)]
pub struct Command {
    pub pid: Option<Pid>,
    pub start_error: Option<io::ErrorKind>,
    pub exit: Option<Exit>,
    /// The signal that asked gracestop to stop it.
    request: Option<Received>,
    /// Set once gracestop has begun to stop it, or what it left.
    pub stop_cause: Option<StopCause>,
    stop_began: Option<Duration>,
    /// Whether descendants remain after its exit. `None` until that has been checked.
    pub has_leftovers: Option<bool>,
    /// A child has ended since the last check began.
    pub needs_check: bool,
}

impl Job {
    pub fn run(&self) -> Option<&Run> {
        match &self.plan.verb {
            Verb::Run(run) => Some(run),
            _ => None,
        }
    }

    pub fn start_command(&mut self) -> State {
        if let Some(Run { program, args, .. }) = self.run().cloned() {
            self.effects.push(Effect::StartCommand { program, args });
        }
        State::Supervising
    }

    pub fn note_command(&mut self, pid: Pid, adopts_orphans: bool) {
        self.command.pid = Some(pid);
        if !adopts_orphans {
            let message = "on this system only PID 1 can adopt orphans, so a process that loses \
                           its parent will not be found";
            self.warn(Note::new(Code::NoSubreaper, message));
        }
    }

    pub fn command_not_started(&mut self, error: io::Error) {
        if let Some(run) = self.run() {
            let message = redact::cannot_run(run.program.as_encoded_bytes(), &error);
            self.abort = Some(Note::new(Code::Command, message).means(Outcome::Error));
            self.command.start_error = Some(error.kind());
        }
    }

    pub fn signal_for_command(&mut self, received: Received) {
        let began = self.command.stop_began;
        let is_urgent = began.is_some_and(|began| self.now > began + ECHO);
        match received.signal {
            // The terminal has sent these to the command too, or to whoever it has put in front.
            Signal::INT | Signal::QUIT | Signal::WINCH if !received.from_process => {}
            Signal::INT | Signal::TERM if !is_urgent => {
                self.command.request.get_or_insert(received);
            }
            signal => {
                if !received.reach.has_command() {
                    self.effects.push(Effect::Forward(signal));
                }
                self.note_signal_to_command(signal);
            }
        }
    }

    /// So that dying of it is no crash.
    fn note_signal_to_command(&mut self, signal: Signal) {
        let mut live = self.targets.live();
        let command = live.find(|(_, target)| Some(target.process.pid) == self.command.pid);
        drop(live);
        if let Some((id, _)) = command {
            self.targets[id].signals.push(signal);
        }
    }

    pub fn cause_to_stop_command(&mut self) -> Option<StopCause> {
        let limit = self.run()?.limit;
        self.requested_stop()
            .or_else(|| self.has_come(limit).then_some(StopCause::Limit(limit)))
    }

    /// Whether the command has left no descendant. Each time a child ends, that is checked again.
    pub fn nothing_is_left(&mut self) -> bool {
        if self.command.has_leftovers == Some(false) {
            return true;
        }
        if self.command.needs_check && self.reads.is_idle() {
            self.command.needs_check = false;
            self.read(Task::CheckForLeftovers);
        }
        false
    }

    pub fn cause_to_stop_leftovers(&mut self, linger_ends: Duration) -> Option<StopCause> {
        self.requested_stop()
            .or_else(|| self.has_come(linger_ends).then_some(StopCause::Leftovers))
    }

    fn requested_stop(&self) -> Option<StopCause> {
        Some(StopCause::Signal(self.command.request?.signal))
    }

    pub fn begin_stop(&mut self, cause: StopCause) {
        self.command.stop_cause = Some(cause);
        self.command.stop_began = Some(self.now);
        self.traffic.is_possible = true;
        if cause == StopCause::Signal(Signal::INT)
            && self.run().is_some_and(|run| run.passes_int_on)
        {
            self.plan.stopping.schedule.steps[0].signal = Signal::INT;
            self.plan.stopping.falls_back_on_term = true;
        }
    }

    /// Once the first look has shown what there is to stop.
    pub fn note_takeover(&mut self, cause: StopCause) {
        self.announce(Notice::Stopping(cause));
        let Some(Received {
            signal,
            reach: Reach::Group { id: group, .. },
            ..
        }) = self.command.request
        else {
            return;
        };
        for id in Vec::from_iter(self.targets.live().map(|(id, _)| id)) {
            let target = &mut self.targets[id];
            if target.process.stat.group == group {
                target.had_with_group = Some(signal);
                target.signals.push(signal);
            }
        }
    }
}
