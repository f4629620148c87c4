//! One round: each check in turn, and then one more look, since a check counts only while the service lives.
//!
//! While clients are kept away, a check that goes through a proxy cannot see the new release. One
//! that has connected to something, and not to the service, is taken for such a check and put off.

use super::watch;
use crate::{
    job::ready::{Admission, Failure},
    model::{Callee, Check, Escaped, Fetch, Passage, Pid, Script, ScriptRole, Url, duration},
    phases::hooks,
    runtime::{CutShort, Runtime, ScriptEnd},
};
use std::{ffi::OsString, time::Duration};

/// Behind a gate, a command that has connected to a proxy gets no answer. Clients wait this long for it.
const TIME_FOR_A_DETOUR: Duration = Duration::from_secs(1);

pub enum Round {
    Passed,
    /// Nothing has failed, but a check was put off, or the manager has not finished.
    Incomplete,
    Failed(Failure),
}

/// What has come of one check.
enum Try {
    Passed,
    PutOff,
    /// The cause completes the name of the check.
    Failed(Failure),
}

/// How the checks of one round reach the service.
struct Way {
    /// The topmost processes of the service.
    roots: Vec<Pid>,
    passage: Option<Passage>,
    admission: Admission,
    /// Each check gets this long, which is at most `--hook-timeout`.
    timeout: Duration,
}

/// What a command has connected to so far.
#[derive(Default)]
struct Connections {
    has_the_service: bool,
    /// Since when the latest connections have been to something else.
    detour: Option<Duration>,
}

pub fn take(rt: &mut Runtime) -> Result<Round, CutShort> {
    let candidate = &rt.job.ready.candidate;
    let way = Way {
        roots: candidate.roots(),
        passage: candidate.passage(),
        admission: candidate.admission(),
        timeout: rt.job.ready.check_timeout(),
    };
    let checks = rt.job.ready.checks.list.clone();
    let mut has_put_off = false;
    for (index, check) in checks.iter().enumerate() {
        rt.job.ready.checks.current = Some(index);
        let result = try_check(rt, check, &way)?;
        // No look may be under way when the next command starts.
        watch::until_deadline(rt, |rt| rt.is_idle().then_some(()))?;
        let (ready, out) = (&mut rt.job.ready, &mut rt.job.out);
        ready.checks.current = None;
        match result {
            Try::Passed => ready.checks.note_pass(index),
            Try::PutOff => {
                ready.checks.note_put_off(index, out);
                has_put_off = true;
            }
            Try::Failed(failure) => {
                ready.candidate.has_failed_a_check = true;
                return Ok(Round::Failed(
                    ready.checks.note_failure(index, failure, out.now),
                ));
            }
        }
    }

    // Without a check, the look that has shown the ports is enough, unless there are two releases.
    let ready = &mut rt.job.ready;
    ready.reads.is_look_wanted |= !checks.is_empty() || ready.candidate.is_beside_the_old();
    watch::until(rt, |rt| watch::is_current(rt).then_some(()))?;
    let candidate = &mut rt.job.ready.candidate;
    candidate.is_admitted |= candidate.can_serve();
    Ok(match candidate.unready_reason() {
        Some(cause) => Round::Failed(cause.into()),
        None if has_put_off || candidate.unfinished_start().is_some() => Round::Incomplete,
        None => Round::Passed,
    })
}

fn try_check(rt: &mut Runtime, check: &Check, way: &Way) -> Result<Try, CutShort> {
    match check {
        Check::Url(url) => fetch(rt, url, way),
        Check::Command(text) => run_command(rt, text, way),
        Check::Log(text) => Ok(search_log(rt, text)),
    }
}

fn fetch(rt: &mut Runtime, url: &Url, way: &Way) -> Result<Try, CutShort> {
    let only_at = match &way.passage {
        Some(passage) if way.admission != Admission::Admitted => Some(passage.places.clone()),
        _ => None,
    };
    rt.control.fetch(Fetch {
        url: url.text.clone(),
        timeout: way.timeout,
        only_at,
    });
    let cause = match watch::until_deadline(rt, |rt| rt.inbox.fetched.take())? {
        Ok(None) => return Ok(Try::PutOff),
        Ok(Some(status)) if url.statuses.has(status) => return Ok(Try::Passed),
        Ok(Some(status @ 300..=399)) => format!("answered {status}, and no redirect is followed"),
        Ok(Some(status)) => format!("answered {status}"),
        Err(cause) => format!("gave no answer: {}", Escaped::of(&cause)),
    };
    Ok(Try::Failed(cause.into()))
}

fn search_log(rt: &mut Runtime, text: &[u8]) -> Try {
    let cause = match rt.control.log_has(text.to_vec()) {
        Ok(true) => return Try::Passed,
        Ok(false) => "has not found its text among the new lines of the log".into(),
        Err(error) => format!("cannot read the log: {error}"),
    };
    Try::Failed(cause.into())
}

fn run_command(rt: &mut Runtime, text: &OsString, way: &Way) -> Result<Try, CutShort> {
    let rt = &mut rt.guard(|rt| rt.script.kill(rt.control));
    rt.inbox.callees.clear();
    let script = Script {
        text: text.clone(),
        role: ScriptRole::Check,
        pids: way.roots.clone(),
        passage: way.passage.clone(),
    };
    rt.script = rt.start_script(&script, way.timeout);
    let ends = rt.script.ends;
    let mut connections = Connections::default();
    let is_behind_gate = way.admission == Admission::BehindTheGate;
    let end = watch::until_deadline(rt, |rt| {
        note_callees(rt, &mut connections);
        rt.script.ends = match connections.detour {
            Some(since) if is_behind_gate => ends.min(since + TIME_FOR_A_DETOUR),
            _ => ends,
        };
        rt.poll_script()
    })?;

    let is_late = matches!(end, ScriptEnd::Late);
    let has_missed_service = !connections.has_the_service && way.admission != Admission::Admitted;
    if connections.detour.is_some() && (has_missed_service || is_late && is_behind_gate) {
        return Ok(Try::PutOff);
    }
    let hook_timeout = rt.job.ready.candidate.readiness.check_timeout;
    let Some((_, mut cause)) = hooks::failure(end, hook_timeout) else {
        return Ok(Try::Passed);
    };
    let mut output = Vec::new();
    if !is_late {
        output = rt.control.output_of_script();
    } else if way.timeout < hook_timeout {
        cause = format!("has not answered within {}", duration::show(way.timeout));
    }
    Ok(Try::Failed(Failure { cause, output }))
}

fn note_callees(rt: &mut Runtime, connections: &mut Connections) {
    let candidate = &mut rt.job.ready.candidate;
    for callee in rt.inbox.callees.drain(..) {
        match callee {
            // Before a database, though, a proxy may well have the usual port.
            Callee::Database if !candidate.is_a_data_store() => continue,
            Callee::Service => {
                connections.has_the_service = true;
                connections.detour = None;
            }
            _ => connections.detour = connections.detour.or(Some(rt.job.out.now)),
        }
        candidate.note_call(callee);
    }
}
