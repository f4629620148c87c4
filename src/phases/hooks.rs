//! The user's scripts around a stop: the two hooks, and `--stop-cmd`.

use super::targets;
use crate::{
    job::{Notice, Stage, Waiting},
    model::{Code, Hook, Note, Outcome, Passage, Script, ScriptRole, Stopping, duration},
    runtime::{CutShort, Runtime, ScriptEnd},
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
    run(rt, Hook::PreStop, text, plan)?;
    targets::begin_check_of_jars(rt);
    targets::begin_survey(rt);
    Ok(true)
}

/// A failure is usually a warning: a hung service is just when hooks fail, and it must still be stopped.
pub fn run(rt: &mut Runtime, hook: Hook, text: &OsString, plan: &Stopping) -> Result<(), CutShort> {
    let script = script(rt, text, rt.job.overlap.passage());
    let Some(note) = await_hook(rt, hook, &script, plan)? else {
        return Ok(());
    };
    let (code, failure) = (note.code, note.message);
    if hook == Hook::PreStop && rt.job.plan.stop().is_some_and(|stop| stop.requires_grace) {
        let message = format!(
            "{failure}; nothing was sent; to go on all the same, leave out --require-graceful"
        );
        return Err(rt.abort(Note::new(code, message).means(Outcome::Refused)));
    }
    rt.warn(Note::new(code, format!("{failure}; going on")));
    Ok(())
}

/// Runs the script of `--rollback`, which is told of what is left of the new release. Returns how it has failed.
pub fn rollback(
    rt: &mut Runtime,
    text: &OsString,
    plan: &Stopping,
) -> Result<Option<Note>, CutShort> {
    let mut script = script(rt, text, rt.job.gate.passage());
    if !rt.job.overlap.has_gone_back {
        script.pids = rt.job.ready.candidate.roots();
    }
    await_hook(rt, Hook::Rollback, &script, plan)
}

fn await_hook(
    rt: &mut Runtime,
    hook: Hook,
    script: &Script,
    plan: &Stopping,
) -> Result<Option<Note>, CutShort> {
    rt.announce(Notice::HookStarts(hook));
    let rt = &mut rt.guard(|rt| rt.script.kill(rt.control));
    rt.script = rt.start_script(script, plan.hook_timeout);
    let waiting = Waiting::Hook(hook, rt.script.ends);
    let end = rt.wait_for(waiting, |rt| rt.poll_script())?;
    let note = |(code, failure)| Note::new(code, format!("the {} hook {failure}", hook.name()));
    Ok(failure(end, plan.hook_timeout).map(note))
}

/// `--stop-cmd` takes the place of the first signal. Returns false if the user has given none.
pub fn start_stop_cmd(rt: &mut Runtime, plan: &Stopping) -> bool {
    let Some(text) = &plan.stop_cmd else {
        return false;
    };
    rt.announce(Notice::StopCmdStarts);
    // The script may call the service, as on an actuator's URL or Tomcat's shutdown port.
    let passage = rt.job.overlap.passage().or(rt.job.gate.passage());
    rt.stop_cmd = rt.start_script(&script(rt, text, passage), plan.hook_timeout);
    true
}

/// Whether `--stop-cmd` has failed since the last call. That is a warning.
pub fn has_stop_cmd_failed(rt: &mut Runtime, plan: &Stopping) -> bool {
    let end = rt.poll_stop_cmd();
    let Some((code, failure)) = end.and_then(|end| failure(end, plan.hook_timeout)) else {
        return false;
    };
    rt.warn(Note::new(code, format!("--stop-cmd {failure}; going on")));
    true
}

/// `--stop-cmd` must not be left to act on a new release, so it is waited for once the targets are gone.
pub fn await_stop_cmd(rt: &mut Runtime, plan: &Stopping) -> Result<(), CutShort> {
    let ends = rt.now() + TIME_TO_FINISH;
    rt.wait_for(Waiting::Asker, |rt| {
        has_stop_cmd_failed(rt, plan);
        (rt.stop_cmd.leader.is_none() || rt.is_past(ends)).then_some(())
    })?;
    if rt.stop_cmd.leader.is_some() {
        rt.stop_cmd.kill(rt.control);
        let message = "--stop-cmd has outlasted the stop, and was killed";
        rt.warn(Note::new(Code::HookTimeout, message));
    }
    Ok(())
}

/// How a script has failed, in words that complete its name. It had this much time.
pub fn failure(end: ScriptEnd, time: Duration) -> Option<(Code, String)> {
    let killed = format!("was killed after {} (--hook-timeout)", duration::show(time));
    match end {
        ScriptEnd::Passed => None,
        ScriptEnd::Failed(failure) => Some((Code::HookFailed, failure)),
        ScriptEnd::Late => Some((Code::HookTimeout, killed)),
    }
}

/// The script is told of the targets, and writes to gracestop's stderr.
fn script(rt: &Runtime, text: &OsString, passage: Option<Passage>) -> Script {
    Script {
        text: text.clone(),
        role: ScriptRole::Hook,
        pids: rt.targets().topmost_live(),
        passage,
    }
}
