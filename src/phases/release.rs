//! Starting the new release, and leaving its pid files right.

use super::preflight;
use crate::{
    job::{
        Job, Notice, Stage, Target,
        ready::{Cordon, Mains},
    },
    model::{Code, Message, Note, Outcome, Side, shell_word},
    runtime::{CutShort, Guard, Runtime},
};

/// Starts COMMAND. The guard puts the pid files right, however the restart ends.
pub fn start<'r, 'a>(rt: &'r mut Runtime<'a>) -> Result<Guard<'r, 'a>, CutShort> {
    rt.job.reach(Stage::Begun);
    launch(rt)?;
    expect(rt, rt.job.gate.cordon());
    rt.write_pidfile();
    Ok(rt.guard(finish))
}

/// The guard is that of `start`. The pid file goes on naming the old release until the switch.
pub fn start_beside_the_old<'r, 'a>(rt: &'r mut Runtime<'a>) -> Result<Guard<'r, 'a>, CutShort> {
    launch(rt)?;
    let overlap = &mut rt.job.overlap;
    overlap.has_begun = true;
    overlap.is_tracing = true;
    let cordon = Cordon::by_steering(overlap.plan.as_ref().expect("it was rehearsed"));
    rt.job.ready.candidate.readiness.is_beside_a_portless = !cordon.exists();
    expect(rt, cordon);
    Ok(rt.guard(finish))
}

pub fn expect_from_manager(rt: &mut Runtime) {
    rt.job.release.started_at = rt.job.out.first_signal.unwrap_or_default();
    rt.job.ready.candidate.mains = rt.job.manager.service().cloned().map(Mains::new);
    expect(rt, rt.job.gate.cordon());
}

fn launch(rt: &mut Runtime) -> Result<(), CutShort> {
    preflight::mark_log_again(rt);
    let command = match rt.launch() {
        Ok(command) => command,
        // Nothing below a runner is rehearsed, so this is how a broken release shows there.
        Err(note) if note.code == Code::NotReady => {
            rt.job.ready.note_failure(note.message.into());
            rt.job.tracker.targets.keep_all();
            return Err(CutShort);
        }
        Err(note) => return Err(rt.fail(note)),
    };
    rt.job.release.started_at = rt.now();
    if rt.job.plan.runner().is_some() || rt.job.plan.heritage().is_some() {
        rt.job.release.directory = rt.directory_of(command);
    }
    let launch = rt.job.plan.launch().expect("it was rehearsed");
    let life = &mut rt.job.ready.candidate.life;
    life.command = Some(command);
    life.name_of_command = format!("{} ({command})", launch.name());
    rt.announce(Notice::Launched);
    Ok(())
}

/// Tells the wait for readiness what it has to know of the old release.
fn expect(rt: &mut Runtime, cordon: Cordon) {
    let old = &rt.job.tracker;
    // A second try has those of the first.
    let listeners = &mut rt.job.release.old_listeners;
    if listeners.is_none() && !old.targets.is_empty() {
        *listeners = Some(old.listeners.clone());
    }
    rt.job.ready.candidate.expect(listeners.clone(), cordon);
}

/// Warns of each port whose clients have waited, and that the new release lacks although it is ready.
pub fn warn_of_closed_ports(rt: &mut Runtime) {
    let listeners = rt.job.ready.candidate.listeners();
    rt.job.gate.warn_of_closed_ports(listeners, &mut rt.job.out);
}

/// The old release may remove its pid file as it exits. So this comes before each step that may make it
/// exit.
pub fn save_pidfiles(rt: &mut Runtime) {
    if rt.job.is_overlapping() {
        let pids = rt.job.ready.candidate.pids();
        rt.control.release().save_pidfiles(&pids);
    }
}

/// Makes the pid files name the new release.
pub fn put_pidfiles_right(rt: &mut Runtime) {
    rt.write_pidfile();
    if rt.job.overlap.has_begun {
        restore_pidfiles(rt, Side::New);
    }
}

pub fn read_log_if_failed(rt: &mut Runtime) {
    if rt.job.ready.has_failed() {
        rt.job.release.end_of_log = rt.control.release().end_of_log();
    }
}

/// Only the old release knew how it was started, so that is kept if nothing serves in the end.
pub fn keep_start_if_down(rt: &mut Runtime) {
    if rt.job.serving().is_some() || rt.targets().old_roots().any(Target::is_live) {
        return;
    }
    let Some(options) = options_for_a_start(rt.job) else {
        return;
    };
    if let Some(script) = rt.control.release().save_start() {
        let script = script.display();
        let message = format!(
            "its command and its variables are kept in {script}; once the cause is mended, \
             repeat your command, and add{options} -- env -i sh {script}"
        );
        rt.warn(Note::new(Code::Hint, message));
    }
}

/// What the old release has told this restart, and a later one has to be told. `None` if there was a COMMAND.
fn options_for_a_start(job: &Job) -> Option<String> {
    let (plan, launch) = (job.plan.restart()?, job.plan.launch()?);
    let heritage = launch.heritage.as_ref()?;
    let mut options = String::new();
    let ports = job.tracker.listeners.iter().map(|it| it.port);
    let port = ports.filter(|it| it.path().is_none()).min();
    if let Some(port) = port.filter(|_| plan.readiness.has_no_check()) {
        options += &format!(" --ready {port}");
    }
    if plan.log.is_none() {
        let log = shell_word(launch.log.as_os_str().as_encoded_bytes());
        options += &format!(" --log {log}");
    }
    if let Some(ids) = &heritage.ids {
        options += &format!(" --as {}", ids.user);
    }
    Some(options)
}

fn restore_pidfiles(rt: &mut Runtime, side: Side) {
    if let Err(note) = rt.control.release().restore_pidfiles(side) {
        rt.job.out.journal.problems.push(note.means(Outcome::Error));
    }
}

fn finish(rt: &mut Runtime) {
    if rt.job.overlap.has_gone_back {
        return restore_pidfiles(rt, Side::Old);
    }
    // There is no way back, even if the clients were never switched.
    rt.say(Message::Serve(Side::New));
    read_log_if_failed(rt);
    if !rt.job.ready.candidate.is_gone() {
        // The release may have changed the file itself.
        put_pidfiles_right(rt);
    }
    if rt.job.ready.is_ready() && !rt.job.ready.candidate.has_match() {
        let message = "the selectors do not match the new release, so the next restart would \
                       miss it; try them with gracestop list";
        let head = rt.job.started().expect("it has been launched");
        rt.warn(Note::new(Code::Unmatched, message).about(head));
    }
}
