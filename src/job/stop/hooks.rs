//! How a script of the user's has ended: a hook, or a `--ready-cmd`.

use crate::{
    job::{Job, protocol::Effect, state::State},
    model::{Code, Exit, Grace, Hook, Note, Outcome, duration},
};
use std::io;

/// It completes the script's name. `None` if the script has succeeded.
pub fn failure_of(exit: io::Result<Exit>) -> Option<String> {
    match exit {
        Ok(Exit::Code(0)) => None,
        Ok(exit) => Some(exit.to_string()),
        Err(error) => Some(format!("could not start: {error}")),
    }
}

impl Job {
    /// For one whose time is up. Returns its failure.
    pub fn kill_script(&mut self) -> String {
        self.effects.push(Effect::KillScript);
        let limit = duration::show(self.plan.stopping.hook_timeout);
        format!("was killed after {limit} (--hook-timeout)")
    }

    pub fn note_hook_end(&mut self, exit: io::Result<Exit>) {
        let State::Hook { hook, is_over, .. } = &mut self.state else {
            return;
        };
        *is_over = true;
        let hook = *hook;
        if let Some(failure) = failure_of(exit) {
            self.note_hook_failure(hook, Code::HookFailed, &failure);
        }
    }

    /// It is usually a warning: a hung service is just when hooks fail, and it must still be stopped.
    pub fn note_hook_failure(&mut self, hook: Hook, code: Code, failure: &str) {
        let failure = format!("the {} hook {failure}", hook.name());
        if hook == Hook::PreStop && self.plan.grace != Grace::Optional {
            let message = format!("{failure}; nothing was sent (--require-graceful)");
            self.abort = Some(Note::new(code, message).means(Outcome::Refused));
        } else {
            self.warn(Note::new(code, format!("{failure}; going on")));
        }
    }
}
