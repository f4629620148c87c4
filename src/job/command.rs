//! The command of `run`, and what gracestop's own signals mean for it.

use super::{Effect, Job, StopCause, Task, state::State};
use crate::model::{Escaped, Exit, Note, Outcome, Signal, Verb};
use std::{io, time::Duration};

#[derive(Default)]
pub struct Command {
    pub start_error: Option<io::ErrorKind>,
    pub exit: Option<Exit>,
    /// The signal that asked gracestop to stop it.
    pub request: Option<Signal>,
    /// Set once gracestop has begun to stop it, or what it left.
    pub stop_cause: Option<StopCause>,
    /// Whether descendants remain after its exit. `None` until that has been checked.
    pub has_leftovers: Option<bool>,
    /// A child has ended since the last check began.
    pub needs_check: bool,
}

impl Job {
    pub(super) fn start_command(&mut self) -> State {
        if let Verb::Run { program, args, .. } = &self.plan.verb {
            self.effects.push(Effect::StartCommand {
                program: program.clone(),
                args: args.clone(),
            });
        }
        State::Supervising
    }

    pub(super) fn command_not_started(&mut self, error: io::Error) {
        if let Verb::Run { program, .. } = &self.plan.verb {
            let message = format!("cannot run {}: {error}", Escaped::of(program));
            self.abort = Some(Note::new("command", message).means(Outcome::Error));
            self.command.start_error = Some(error.kind());
        }
    }

    pub(super) fn signal_for_command(&mut self, signal: Signal, from_process: bool) {
        match signal {
            // The terminal has sent these to the command too.
            Signal::INT | Signal::QUIT if !from_process => {}
            Signal::INT | Signal::TERM => {
                self.command.request.get_or_insert(signal);
            }
            _ => self.effects.push(Effect::Forward(signal)),
        }
    }

    pub(super) fn cause_to_stop_command(&mut self) -> Option<StopCause> {
        match (self.command.request, &self.plan.verb) {
            (Some(signal), _) => Some(StopCause::Signal(signal)),
            (None, &Verb::Run { limit, .. }) => {
                self.has_come(limit).then_some(StopCause::Limit(limit))
            }
            (None, _) => None,
        }
    }

    /// Whether the command has left no descendant. Each time a child ends, that is checked again.
    pub(super) fn nothing_is_left(&mut self) -> bool {
        if self.command.has_leftovers == Some(false) {
            return true;
        }
        if self.command.needs_check && self.reads.is_idle() {
            self.command.needs_check = false;
            self.read(Task::CheckForLeftovers);
        }
        false
    }

    pub(super) fn cause_to_stop_leftovers(&mut self, linger_ends: Duration) -> Option<StopCause> {
        match self.command.request {
            Some(signal) => Some(StopCause::Signal(signal)),
            None => self.has_come(linger_ends).then_some(StopCause::Leftovers),
        }
    }
}
