//! What comes over the line between a `restart` and a `run`, and what each side does about it.

use super::Runtime;
use crate::{
    job::Pair,
    model::{Code, Greeting, Message, Note, Outcome, Run, Side, Signal, TargetId, redact},
    observe::{Moment, Pinned},
};

/// So many PIDs fit into one message.
const PIDS_AT_ONCE: usize = 500;

impl Runtime<'_> {
    /// Without a line, this does nothing.
    pub fn say(&mut self, message: Message) {
        self.control.line().say(&message);
    }

    /// From now on the reads are about one of the two releases below a `run`: `runner`, or else gracestop itself.
    pub fn turn_to_side(&mut self, side: Side, runner: Option<Pinned>, greeting: Greeting) {
        self.situation.is_about_release = side == Side::New;
        self.situation.runner = runner;
        self.situation.greeting = Some(greeting);
    }

    pub fn runner(&self) -> Option<Pinned> {
        self.situation.runner.clone()
    }

    /// If `restart` is killed, `run` is not to send these targets the same signal again.
    pub(super) fn tell_of_signal(&mut self, signal: Signal, ids: &[TargetId]) {
        for ids in ids.chunks(PIDS_AT_ONCE) {
            let pids = ids
                .iter()
                .map(|&id| self.targets()[id].process.status.inner_pid);
            self.say(Message::Signalled(signal, pids.collect()));
        }
    }

    pub fn greeting(&self) -> Greeting {
        self.job.command.greeting(self.mark)
    }

    pub(super) fn note_call(&mut self) {
        if self.job.command.is_ending() {
            self.say(Message::Stopping);
        } else {
            self.say(Message::Greeting(self.greeting()));
        }
    }

    pub(super) fn note_message(&mut self, message: Message) {
        if self.job.plan.is_run() {
            self.note_request(message);
        } else {
            self.note_report(message);
        }
    }

    /// `run` takes a message of `restart`'s.
    fn note_request(&mut self, message: Message) {
        let command = &mut self.job.command;
        let is_ending = command.is_ending();
        match (message, &mut command.pair) {
            (Message::Start, None) if is_ending => self.say(Message::Stopping),
            (Message::Start, None) => self.start_again(&self.job.command.plan.clone()),
            (Message::Serve(side), Some(pair)) if !pair.is_choice_final => pair.chosen = side,
            (Message::Signalled(signal, pids), Some(pair)) => {
                pair.is_choice_final = true;
                for pid in pids {
                    command.note_asked(pid, signal);
                }
            }
            _ => {}
        }
    }

    fn start_again(&mut self, plan: &Run) {
        let before = self.reader.at_once(Moment::now);
        match self.control.start_command_again(plan) {
            Ok(new) => {
                let old = self.job.command.pid.expect("it has been started");
                self.job.command.pair = Some(Pair::new(old, new));
                self.situation.launched = Some((new, before));
                self.say(Message::Started);
            }
            Err(error) => {
                let cause = redact::cannot_run(plan.program.as_encoded_bytes(), error);
                self.say(Message::NotStarted(cause));
            }
        }
    }

    /// `restart` takes a message of `run`'s.
    fn note_report(&mut self, message: Message) {
        match message {
            Message::Greeting(greeting) => self.inbox.greeting = Some(greeting),
            Message::Exited(exit) => self.job.ready.note_command_exit(exit),
            // The script of `--rollback` may restart the service itself, and must get to its end.
            Message::Stopping if self.job.release.has_old_code.is_none() => {
                self.job.overlap.is_called_off = true;
                let note = Note::new(Code::Manager, "gracestop run is stopping the service");
                self.abort(note.means(Outcome::Error));
            }
            _ => {}
        }
    }

    pub(super) fn note_hang_up(&mut self) {
        if let Some(pair) = &mut self.job.command.pair {
            pair.abandon();
        } else if self.job.plan.is_run() {
            self.control.line().take_next_call();
        } else {
            self.job.ready.candidate.life.has_lost_its_runner = true;
        }
    }
}
