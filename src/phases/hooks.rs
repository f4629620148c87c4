//! The user's scripts around a stop: the two hooks, and `--stop-cmd`.

use super::targets;
use crate::{
    job::{Notice, Stage, Waiting},
    model::{
        Code, Hook, Note, Outcome, Passage, Script, ScriptRole, Stopping, duration, failure_of,
    },
    runtime::{CutShort, Runtime, ScriptSlot},
};
use std::{ffi::OsString, time::Duration};

/// A `--stop-cmd` that waits for the service gets this long to notice its exit, and to clear up after it.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);

/// Returns whether a hook has run. The reads that make up for what it may have changed have then begun.
pub fn pre_stop(rt: &mut Runtime, plan: &Stopping) -> Result<bool, CutShort> {
    if rt.job.tracker.is_closed {
        return Ok(false);
    }
    rt.job.reach(Stage::Begun);
    let Some(text) = &plan.pre_stop else {
        return Ok(false);
    };
    run(rt, Hook::PreStop, text, plan.hook_timeout)?;
    targets::begin_check_of_jars(rt);
    targets::begin_survey(rt);
    Ok(true)
}

/// A failure is usually a warning: a hung service is just when hooks fail, and it must still be stopped.
pub fn run(
    rt: &mut Runtime,
    hook: Hook,
    text: &OsString,
    timeout: Duration,
) -> Result<(), CutShort> {
    rt.announce(Notice::HookStarts(hook));
    let ends = rt.now() + timeout;
    let rt = &mut rt.guard(|rt| rt.script.kill(rt.control));
    let passage = rt.job.overlap.passage();
    rt.script = start(rt, text, passage);
    let result = rt.wait_for(Waiting::Hook(hook, ends), |rt| {
        let is_late = rt.is_past(ends);
        result_of(&mut rt.script, is_late, timeout)
    })?;

    let Err((code, failure)) = result else {
        return Ok(());
    };
    let failure = format!("the {} hook {failure}", hook.name());
    if hook == Hook::PreStop && rt.job.plan.stop().is_some_and(|stop| stop.requires_grace) {
        let message = format!(
            "{failure}; nothing was sent; to go on all the same, leave out --require-graceful"
        );
        return Err(rt.abort(Note::new(code, message).means(Outcome::Refused)));
    }
    rt.warn(Note::new(code, format!("{failure}; going on")));
    Ok(())
}

/// The script that takes the place of the first signal, once it has been started.
#[derive(Clone, Copy)]
pub struct StopCmd {
    ends: Duration,
    timeout: Duration,
}

impl StopCmd {
    /// `None` if the user has given none.
    pub fn start(rt: &mut Runtime, plan: &Stopping) -> Option<StopCmd> {
        let text = plan.stop_cmd.as_ref()?;
        rt.announce(Notice::StopCmdStarts);
        rt.job.reach(Stage::StopCmd);
        let timeout = plan.hook_timeout;
        let ends = rt.now().saturating_add(timeout);
        // The script may call the service, as on an actuator's URL or Tomcat's shutdown port.
        let passage = rt.job.overlap.passage().or(rt.job.gate.passage());
        rt.stop_cmd = start(rt, text, passage);
        Some(StopCmd { ends, timeout })
    }

    /// Whether the script has failed since the last call. That is a warning.
    pub fn poll_failure(self, rt: &mut Runtime) -> bool {
        let is_late = rt.stop_cmd.is_running() && rt.is_past(self.ends);
        let Some(Err((code, failure))) = result_of(&mut rt.stop_cmd, is_late, self.timeout) else {
            return false;
        };
        rt.stop_cmd.kill(rt.control);
        rt.warn(Note::new(code, format!("--stop-cmd {failure}; going on")));
        true
    }

    /// The script must not be left to act on a new release, so it is waited for once the targets are gone.
    pub fn await_end(self, rt: &mut Runtime) -> Result<(), CutShort> {
        let ends = rt.now() + TIME_TO_FINISH;
        rt.wait_for(Waiting::Asker, |rt| {
            self.poll_failure(rt);
            (!rt.stop_cmd.is_running() || rt.is_past(ends)).then_some(())
        })?;
        if rt.stop_cmd.is_running() {
            rt.stop_cmd.kill(rt.control);
            let message = "--stop-cmd has outlasted the stop, and was killed";
            rt.warn(Note::new(Code::HookTimeout, message));
        }
        Ok(())
    }
}

/// The failure of a script whose time is up, in words that complete its name.
pub fn killed_after(timeout: Duration) -> String {
    format!(
        "was killed after {} (--hook-timeout)",
        duration::show(timeout)
    )
}

/// The script is told of the targets, and writes to gracestop's stderr.
fn start(rt: &mut Runtime, text: &OsString, passage: Option<Passage>) -> ScriptSlot {
    rt.start_script(&Script {
        text: text.clone(),
        role: ScriptRole::Hook,
        pids: rt.targets().topmost_live(),
        passage,
    })
}

/// `None` while the script runs and has time.
fn result_of(
    script: &mut ScriptSlot,
    is_late: bool,
    timeout: Duration,
) -> Option<Result<(), (Code, String)>> {
    match script.take_end().map(failure_of) {
        Some(None) => Some(Ok(())),
        Some(Some(failure)) => Some(Err((Code::HookFailed, failure))),
        None if is_late => Some(Err((Code::HookTimeout, killed_after(timeout)))),
        None => None,
    }
}
