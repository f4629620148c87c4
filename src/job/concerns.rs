//! The signs that a stop has lost work.

use super::{
    outbox::Outbox,
    track::targets::{SendReason, Target, Targets},
};
use crate::model::{Code, Concern, Escaped, Exit, Jars, Note, Signal, TargetId};

/// Returns each concern with the target that it is about, the most telling first. `cutter` is the server
/// whose requests were cut, and `has_drained` says that it had finished with all its connections.
pub fn all(
    targets: &Targets,
    cutter: Option<TargetId>,
    has_drained: bool,
) -> Vec<(Concern, TargetId)> {
    let mut concerns = Vec::from_iter(cutter.map(|id| (Concern::RequestsCut, id)));
    for (id, target) in targets.iter() {
        if target.was_killed_by_another() {
            concerns.push((Concern::Killed, id));
        } else if has_crashed(target) {
            concerns.push((Concern::Crashed, id));
        }
        if target.jars.rewritten.is_some() && target.is_touched() {
            concerns.push((Concern::CodeRewritten, id));
        }
        if ended_by_last_call(target) {
            concerns.push((Concern::LastCall, id));
        }
        if had_no_handler(target) && !has_drained {
            concerns.push((Concern::NoHandler, id));
        }
    }
    concerns.sort_unstable();
    concerns
}

pub fn note_jars(jars: Vec<(TargetId, Jars)>, targets: &mut Targets, out: &mut Outbox) {
    for (id, found) in jars {
        let target = &mut targets[id];
        target.jars.is_spring_boot |= found.is_spring_boot;
        let (Some(jar), None) = (found.rewritten, &target.jars.rewritten) else {
            continue;
        };
        let message = format!(
            "{} was written over while {} ran, so its shutdown may fail to load classes",
            Escaped::of(&jar),
            target.process
        );
        let code = Code::Concern(Concern::CodeRewritten);
        out.warn(Note::new(code, message).about(target.process.pid));
        target.jars.rewritten = Some(jar);
    }
}

fn has_crashed(target: &Target) -> bool {
    let Some(exit) = target.exit else {
        return false;
    };
    // A program may die of its signal, or exit with the status that a shell would show for that.
    let mut sent = target.signals.iter();
    if exit == Exit::Code(0) || sent.any(|&signal| Exit::Signal(signal).code() == exit.code()) {
        return false;
    }
    // A shell or launcher only passes on the status of what it ran.
    let was_asked = target.last_graceful_signal().is_some()
        || target.was_asked_without_a_signal() && !is_from_a_signal(exit);
    matches!(exit, Exit::Signal(signal) if signal.means_a_crash())
        || was_asked && !target.process.is_shell_or_launcher()
}

/// Whoever has asked in gracestop's place may have sent any signal.
fn is_from_a_signal(exit: Exit) -> bool {
    let mut usual = [Signal::TERM, Signal::INT, Signal::QUIT, Signal::HUP].into_iter();
    usual.any(|signal| Exit::Signal(signal).code() == exit.code())
}

fn ended_by_last_call(target: &Target) -> bool {
    let was_called = target.asked.map(|asked| asked.reason) == Some(SendReason::LastCall)
        && target.last_graceful_signal().is_some();
    was_called && !target.is_live() && !target.was_killed()
}

fn had_no_handler(target: &Target) -> bool {
    let process = &target.process;
    let has_no_work = || {
        process.is_shell_or_launcher()
            || process.is_bystander()
            || process.goes_by_one_of(&["sleep"])
    };
    let (Some(asked), Some(Exit::Signal(signal))) = (target.asked, target.exit) else {
        return false;
    };
    let is_what_asked = if asked.is_sent {
        target.last_graceful_signal() == Some(signal)
    } else {
        is_from_a_signal(Exit::Signal(signal))
    };
    asked.reason == SendReason::Step
        && is_what_asked
        && !asked.handling.may_handle(signal)
        && !has_no_work()
}
