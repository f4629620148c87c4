//! `--pre-stop` and `--before-kill`. A hook that fails is a warning: a hung service is just when
//! hooks fail, and it must still be stopped.

use super::Engine;
use crate::{
    ladder::{Event, Task},
    model::{Exit, Note, Pid, duration},
    os::child::Child,
};
use std::{ffi::OsString, time::Duration};

#[derive(Clone, Debug, Default)]
pub struct Hooks {
    pub pre_stop: Option<OsString>,
    pub before_kill: Option<OsString>,
    pub timeout: Duration,
}

pub struct Running {
    name: &'static str,
    child: Child,
    pub deadline: Duration,
}

impl Engine<'_> {
    pub(super) fn start_hook(&mut self, errand: Task) {
        let (name, script) = match errand {
            Task::PreStop => ("pre-stop", &self.hooks.pre_stop),
            _ => ("before-kill", &self.hooks.before_kill),
        };
        self.report.hook_starts(name);
        match Child::hook(script.as_ref().expect("only a given hook is planned"), &self.live_roots()) {
            Ok(child) => {
                self.scope.hooks.push(child.pid());
                self.hook =
                    Some(Running { name, child, deadline: self.report.elapsed() + self.hooks.timeout });
            }
            Err(error) => self.hook_over(Some(Note::new(
                "hook_failed",
                format!("the {name} hook could not start: {error}"),
            ))),
        }
    }

    /// The live targets that have no live target above them.
    fn live_roots(&self) -> Vec<Pid> {
        let (mut covers, mut roots) = (Vec::new(), Vec::new());
        for record in &self.report.targets {
            let (live, covered) = (record.ended.is_none(), record.above.is_some_and(|above| covers[above]));
            covers.push(live || covered);
            roots.extend((live && !covered).then(|| record.process.pid()));
        }
        roots
    }

    pub(super) fn hook_ended(&mut self, pid: Pid, exit: Exit) {
        if let Some(Running { name, .. }) = self.hook.take_if(|hook| hook.child.pid() == pid) {
            let failure = || Note::new("hook_failed", format!("the {name} hook {exit}; going on"));
            self.hook_over((exit != Exit::Code(0)).then(failure));
        }
    }

    pub(super) fn time_out_hook(&mut self) {
        if let Some(name) = self.end_hook() {
            let message = format!(
                "the {name} hook was killed after {} (--hook-timeout); going on",
                duration::show(self.hooks.timeout)
            );
            self.hook_over(Some(Note::new("hook_timeout", message)));
        }
    }

    /// Kills the running hook, if there is one, and names it.
    pub(super) fn end_hook(&mut self) -> Option<&'static str> {
        let hook = self.hook.take()?;
        hook.child.kill_group();
        Some(hook.name)
    }

    fn hook_over(&mut self, warning: Option<Note>) {
        warning.into_iter().for_each(|note| self.report.warn(note));
        self.pending.push(Event::Done);
    }
}
