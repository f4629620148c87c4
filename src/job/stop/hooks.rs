//! The user's scripts that run before the first signal and before KILL.

use crate::{
    job::{
        outbox::Outbox,
        protocol::{Effect, Notice},
        track::targets::Targets,
    },
    model::{Code, Exit, Hook, Note, Outcome, Passage, Script, ScriptRole, Stopping, duration},
};
use std::{ffi::OsString, io, time::Duration};

pub struct Hooks {
    plan: Stopping,
    requires_grace: bool,
    is_running: bool,
}

impl Hooks {
    pub fn new(stopping: &Stopping, requires_grace: bool) -> Hooks {
        Hooks {
            plan: stopping.clone(),
            requires_grace,
            is_running: false,
        }
    }

    pub fn script(&self, hook: Hook) -> Option<&OsString> {
        match hook {
            Hook::PreStop => self.plan.pre_stop.as_ref(),
            Hook::BeforeKill => self.plan.before_kill.as_ref(),
        }
    }

    /// Returns its deadline, or `None` if the user has given no such hook.
    pub fn start(
        &mut self,
        hook: Hook,
        targets: &Targets,
        passage: Option<Passage>,
        out: &mut Outbox,
    ) -> Option<Duration> {
        let text = self.script(hook)?.clone();
        out.announce(Notice::HookStarts(hook));
        out.emit(Effect::StartScript(script_for(text, targets, passage)));
        self.is_running = true;
        Some(out.now() + self.plan.hook_timeout)
    }

    /// Whether it is over.
    pub fn poll(&mut self, hook: Hook, ends: Duration, out: &mut Outbox) -> bool {
        if self.is_running && out.poll_deadline(ends) {
            self.is_running = false;
            let failure = kill_script(self.plan.hook_timeout, out);
            self.note_failure(hook, Code::HookTimeout, &failure, out);
        }
        !self.is_running
    }

    pub fn note_end(&mut self, hook: Hook, exit: io::Result<Exit>, out: &mut Outbox) {
        self.is_running = false;
        if let Some(failure) = failure_of(exit) {
            self.note_failure(hook, Code::HookFailed, &failure, out);
        }
    }

    /// It is usually a warning: a hung service is just when hooks fail, and it must still be stopped.
    fn note_failure(&self, hook: Hook, code: Code, failure: &str, out: &mut Outbox) {
        let failure = format!("the {} hook {failure}", hook.name());
        if hook == Hook::PreStop && self.requires_grace {
            let message = format!(
                "{failure}; nothing was sent; to go on all the same, leave out --require-graceful"
            );
            out.journal
                .abort(Note::new(code, message).means(Outcome::Refused));
        } else {
            out.warn(Note::new(code, format!("{failure}; going on")));
        }
    }
}

/// One that is told of the targets, and writes to gracestop's stderr.
pub fn script_for(text: OsString, targets: &Targets, passage: Option<Passage>) -> Script {
    Script {
        text,
        role: ScriptRole::Hook,
        pids: targets.topmost_live(),
        passage,
    }
}

/// It completes the name of a hook or a check. `None` if the script has succeeded.
pub fn failure_of(exit: io::Result<Exit>) -> Option<String> {
    match exit {
        Ok(Exit::Code(0)) => None,
        Ok(exit) => Some(exit.to_string()),
        Err(error) => Some(format!("could not start: {error}")),
    }
}

/// For a script whose time is up. Returns its failure.
pub fn kill_script(timeout: Duration, out: &mut Outbox) -> String {
    out.emit(Effect::KillScript);
    let timeout = duration::show(timeout);
    format!("was killed after {timeout} (--hook-timeout)")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    fn started(requires_grace: bool) -> (Hooks, Duration) {
        let stopping = Stopping {
            pre_stop: Some("true".into()),
            hook_timeout: millis(500),
            ..Stopping::default()
        };
        let mut hooks = Hooks::new(&stopping, requires_grace);
        let tracker = master_with(0);
        assert_eq!(
            hooks.start(Hook::BeforeKill, tracker.targets(), None, &mut at(0)),
            None
        );
        let ends = hooks.start(Hook::PreStop, tracker.targets(), None, &mut at(0));
        (hooks, ends.unwrap())
    }

    #[test]
    fn one_that_hangs_is_killed_and_the_stop_goes_on() {
        let (mut hooks, ends) = started(false);
        assert!(!hooks.poll(Hook::PreStop, ends, &mut at(499)));
        let mut out = at(500);
        assert!(hooks.poll(Hook::PreStop, ends, &mut out));
        assert!(matches!(effects(&mut out)[0], Effect::KillScript));
        assert_eq!(
            (warnings(&out), problems(&out)),
            (vec![Code::HookTimeout], vec![])
        );
    }

    #[test]
    fn one_that_fails_refuses_a_stop_that_must_be_graceful() {
        let mut out = at(10);
        started(true)
            .0
            .note_end(Hook::PreStop, Ok(Exit::Code(1)), &mut out);
        assert_eq!(problems(&out), [(Outcome::Refused, Code::HookFailed)]);
    }
}
