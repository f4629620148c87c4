//! gracestop's own children: scripts, a manager's client, and the command of `run` or `restart`.

use super::{Runtime, ScriptEnd, ScriptSlot};
use crate::{
    model::{Exit, Message, Note, Pid, Received, Run, Script, ScriptRole, Started, Written},
    observe::Moment,
};
use std::{io, time::Duration};

impl Runtime<'_> {
    /// The script gets this much time.
    pub fn start_script(&mut self, script: &Script, time: Duration) -> ScriptSlot {
        let mut slot = ScriptSlot {
            ends: self.now().saturating_add(time),
            ..ScriptSlot::default()
        };
        match self.control.start_script(script) {
            Ok(leader) => slot.leader = Some(leader),
            Err(error) => slot.exit = Some(Err(error)),
        }
        // There may be thousands of checks, and their ids will be reused.
        if script.role == ScriptRole::Check {
            self.situation.scripts.clear();
        }
        self.situation.scripts.extend(slot.leader);
        slot
    }

    /// Says once how the hook or the check has ended. The loop wakes when its time is up.
    pub fn poll_script(&mut self) -> Option<ScriptEnd> {
        self.is_past(self.script.ends);
        self.script.take_end(self.job.elapsed(), self.control)
    }

    /// Says once how `--stop-cmd` has ended.
    pub fn poll_stop_cmd(&mut self) -> Option<ScriptEnd> {
        self.is_past(self.stop_cmd.ends);
        self.stop_cmd.take_end(self.job.elapsed(), self.control)
    }

    /// Makes the next of the manager's calls. Each further one follows when the one before has ended.
    pub fn call_manager(&mut self) {
        let Some(call) = self.job.manager.call() else {
            return;
        };
        let now = self.reader.at_once(Moment::now);
        self.situation.manager_asked.get_or_insert(now);
        let started = self.control.manager().start(call);
        self.note_client_start(started);
    }

    /// Lets the manager's queued start go ahead.
    pub fn release_queued_start(&mut self) {
        self.job.manager.begin_start();
        let started = self.control.manager().let_go();
        self.note_client_start(started);
    }

    fn note_client_start(&mut self, started: io::Result<Pid>) {
        match started {
            Ok(leader) => {
                self.client = Some(leader);
                self.situation.scripts.push(leader);
            }
            Err(error) => self.note_client_end(Err(error), Written::default()),
        }
    }

    fn note_client_end(&mut self, exit: io::Result<Exit>, written: Written) {
        self.job.manager.note_end(exit, &written, &mut self.job.out);
        self.call_manager();
    }

    /// Starts the command of `run`.
    pub fn start_command(&mut self, plan: &Run) -> io::Result<Started> {
        let started = self.control.start_command(plan)?;
        self.job.command.pid = Some(started.command);
        self.job.command.others.extend(started.witness);
        self.situation.witness = started.witness;
        Ok(started)
    }

    /// Starts the COMMAND of `restart`, as it was rehearsed.
    pub fn launch(&mut self) -> Result<Pid, Note> {
        self.mark_old_release();
        let before = self.reader.at_once(Moment::now);
        let command = self.control.launch()?;
        self.command = Some(command);
        self.situation.launched = Some((command, before));
        Ok(command)
    }

    /// Passes a signal that `run` has got on to its command, if it is meant for that.
    pub(super) fn pass_on(&mut self, received: Received) {
        let (now, targets) = (self.job.elapsed(), &mut self.job.tracker.targets);
        if !self.job.command.note_signal(received, targets, now) {
            return;
        }
        for command in self.job.command.live_pids() {
            // The command may have exited just now.
            let _ = self.control.kill(command, received.signal);
        }
    }

    pub(super) fn note_reaped(&mut self, pid: Pid, exit: Exit) {
        if !self.situation.targets.is_empty() {
            self.reaped.insert(pid, exit);
        }
        let take = |child: &mut Option<Pid>| child.take_if(|it| *it == pid).is_some();
        if take(&mut self.script.leader) {
            self.script.exit = Some(Ok(exit));
        } else if take(&mut self.stop_cmd.leader) {
            self.stop_cmd.exit = Some(Ok(exit));
        } else if take(&mut self.client) {
            let written = self.control.manager().take_output();
            self.note_client_end(Ok(exit), written);
        } else if take(&mut self.command) {
            self.job.ready.note_command_exit(exit);
        } else if self.job.plan.is_run() {
            self.inbox.has_reaped = true;
            if self.job.command.note_exit(pid, exit) {
                self.say(Message::Exited(exit));
            }
        } else {
            self.job.ready.note_orphan();
        }
    }
}
