//! `--stop-cmd`: the user's script that takes the place of the first signal.

use super::hooks::{failure_of, script_for};
use crate::{
    job::{
        outbox::Outbox,
        protocol::{Asker, Effect, Notice},
        track::targets::Targets,
    },
    model::{Code, Exit, Note, Passage, Stopping, duration},
};
use std::{ffi::OsString, io, time::Duration};

/// One that waits for the service gets this long to notice its exit, and to clear up after it.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);

pub struct StopCmd {
    /// It is taken when it starts.
    script: Option<OsString>,
    timeout: Duration,
    /// Its deadline, while it runs.
    ends: Option<Duration>,
    failure: Option<(Code, String)>,
}

impl StopCmd {
    pub fn new(stopping: &Stopping) -> StopCmd {
        StopCmd {
            script: stopping.stop_cmd.clone(),
            timeout: stopping.hook_timeout,
            ends: None,
            failure: None,
        }
    }

    /// For a stop of the new release. Nothing says that the script would not reach the old one.
    pub fn cancel(&mut self) {
        self.script = None;
    }

    pub fn is_running(&self) -> bool {
        self.ends.is_some()
    }

    /// False if the user has given none.
    pub fn start(&mut self, targets: &Targets, passage: Option<Passage>, out: &mut Outbox) -> bool {
        let Some(text) = self.script.take() else {
            return false;
        };
        out.announce(Notice::StopCmdStarts);
        let script = script_for(text, targets, passage);
        out.emit(Effect::StartAsker(Asker::Script(script)));
        self.ends = Some(out.now().saturating_add(self.timeout));
        true
    }

    pub fn note_end(&mut self, exit: io::Result<Exit>) {
        self.ends = None;
        self.failure = failure_of(exit).map(|failure| (Code::HookFailed, failure));
    }

    /// Whether it has failed since the last call. That is a warning.
    pub fn poll_failure(&mut self, out: &mut Outbox) -> bool {
        if self.ends.is_some_and(|ends| out.poll_deadline(ends)) {
            self.kill(out);
            let timeout = duration::show(self.timeout);
            self.failure = Some((
                Code::HookTimeout,
                format!("was killed after {timeout} (--hook-timeout)"),
            ));
        }
        let Some((code, failure)) = self.failure.take() else {
            return false;
        };
        out.warn(Note::new(code, format!("--stop-cmd {failure}; going on")));
        true
    }

    /// For when the wait for the targets has ended at `since`: whether it is over too. It must not
    /// be left to act on a new release.
    pub fn poll_end(&mut self, since: Duration, out: &mut Outbox) -> bool {
        self.poll_failure(out);
        if self.ends.is_some() && out.poll_deadline(since + TIME_TO_FINISH) {
            self.kill(out);
            out.warn(Note::new(
                Code::HookTimeout,
                "--stop-cmd has outlasted the stop, and was killed",
            ));
        }
        self.ends.is_none()
    }

    pub fn kill(&mut self, out: &mut Outbox) {
        if self.ends.take().is_some() {
            out.emit(Effect::KillAsker);
        }
    }
}
