//! What the other end of the line does on its cues, and when it is called.

use super::{Cue, Fake, Machine};
use crate::{
    model::{Exit, Greeting, Mark, Message, Pid, Side, Signal},
    os::{Wake, control::LineToRunner},
};
use std::time::Duration;

impl Machine {
    pub(super) fn next_cue(&self) -> Option<(Duration, Cue)> {
        let &(pause, cue) = self.line.cues.front()?;
        let last = self.line.done.last().map_or(Duration::ZERO, |it| it.0);
        (cue != Cue::Call || !self.line.is_busy).then_some((last + pause, cue))
    }

    pub(super) fn take_line_wakes(&mut self) -> Vec<Wake> {
        let mut wakes = Vec::from_iter(self.line.unheard.drain(..).map(Wake::Said));
        if let Some((_, cue)) = self.next_cue().filter(|&(at, _)| at <= self.now) {
            self.line.cues.pop_front();
            let done = (self.now, cue, self.line.commands.clone());
            if let Some(wake) = self.follow_cue(cue) {
                self.line.done.push(done);
                wakes.push(wake);
            }
        }
        wakes
    }

    /// `None` for a signal that is not sent after all.
    fn follow_cue(&mut self, cue: Cue) -> Option<Wake> {
        let message = match cue {
            Cue::Call => {
                self.line.is_busy = true;
                return Some(Wake::Rang);
            }
            Cue::HangUp => return Some(Wake::HungUp),
            Cue::Start => {
                self.mark_old_release();
                Message::Start
            }
            Cue::Serve(side) => Message::Serve(side),
            Cue::Signal(side) => {
                let pid = *self.line.commands.get(side as usize)?;
                if !self[pid].is_live() || self.line.said.contains(&Message::Stopping) {
                    return None;
                }
                self.deliver(pid, Signal::TERM);
                Message::Signalled(Signal::TERM, vec![pid])
            }
        };
        Some(Wake::Said(message))
    }

    fn mark_old_release(&mut self) {
        for message in &self.line.said {
            if let Message::Greeting(greeting) = message {
                let old = self.processes.iter_mut().filter(|it| it.of_service);
                old.for_each(|it| it.mark = Some(greeting.mark));
            }
        }
    }

    /// The invented `run` tells of the new command's exit, and exits once it has no command.
    pub(super) fn tell_runner_of_exit(&mut self, pid: Pid, exit: Exit) {
        let Some(runner) = self.line.runner else {
            return;
        };
        if self.line.commands.get(Side::New as usize) == Some(&pid) {
            self.line.unheard.push(Message::Exited(exit));
        }
        if self.line.commands.iter().all(|&it| !self[it].is_live()) {
            self[runner].exits_with_last_child = true;
        }
    }
}

impl LineToRunner for Fake {
    fn call(&mut self, runner: Pid) -> Result<(), String> {
        let mut machine = self.machine();
        assert_eq!(Some(runner), machine.line.runner);
        let mut commands = machine.line.commands.clone();
        commands.retain(|&pid| machine[pid].is_live());
        let greeting = Greeting {
            command: *commands.first().ok_or("has exited")?,
            name: "shop".into(),
            others: Vec::new(),
            mark: Mark::from_random(0),
            schedule: "QUIT/2s/KILL/1s".into(),
            signal_all: false,
            has_scripts: false,
            has_absolute_chdir: true,
        };
        machine.line.commands = vec![greeting.command];
        machine.line.unheard.push(Message::Greeting(greeting));
        Ok(())
    }

    fn say(&mut self, message: &Message) {
        let line = &mut self.machine().line;
        if let Message::Greeting(greeting) = message {
            line.commands = vec![greeting.command];
        }
        line.said.push(message.clone());
    }

    fn take_next_call(&mut self) {
        self.machine().line.is_busy = false;
    }
}
