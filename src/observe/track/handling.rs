//! Finding out how each target handles signals.

use super::family::{Family, NewTarget};
use crate::{
    model::{Found, Process, ProcessKind, SignalHandling},
    observe::{
        context::Context,
        pinned::{Pinned, outputs_of},
    },
    programs::kinds::{SCREEN, SU, is_among},
};
use std::sync::Arc;

/// Describes the family's members for the job, and gives their pins in the same order.
/// The last part is the handling of each of the `known` targets.
pub fn finish(family: &Family, known: &[Pinned]) -> (Vec<Found>, Vec<Pinned>, Vec<SignalHandling>) {
    let pins = Vec::from_iter(family.members.iter().map(|member| member.pinned.clone()));
    let mut of_members = read(family.context, &[&pins, known].concat());
    let of_known = of_members.split_off(pins.len());
    let step_began = family.context.situation.step_began;
    let describe = |(member, handling): (&NewTarget, _)| Found {
        process: Arc::clone(&member.pinned.process),
        above: member.above,
        matched: member.matched,
        predates_step: step_began
            .is_some_and(|it| !it.precedes(member.pinned.pid, &member.pinned.stat)),
        handling,
    };
    let found = family.members.iter().zip(of_members).map(describe);
    (found.collect(), pins, of_known)
}

fn read(context: &Context, targets: &[Pinned]) -> Vec<SignalHandling> {
    let handling = |target: &Pinned| SignalHandling {
        kind: kind(context, target),
        masks: target.status.masks,
        suspended: target.suspended,
        controls_terminal: target.stat.controls_terminal,
        reads: target.reads(),
        writes: [None; 2],
    };
    let mut all: Vec<SignalHandling> = targets.iter().map(handling).collect();
    // What a target writes to matters only if another may read it.
    if all.iter().any(|handling| handling.reads.is_some()) {
        let outputs = outputs_of(context.reader, targets);
        for (handling, outputs) in all.iter_mut().zip(outputs) {
            handling.writes = outputs.unwrap_or_default();
        }
    }
    all
}

fn kind(context: &Context, target: &Pinned) -> ProcessKind {
    // In doubt, there is such a process.
    let has_below = |is_wanted: fn(&Process) -> bool| {
        let subtree = context.lineage.subtree(target, |below| !is_wanted(below));
        subtree.fault.is_some() || subtree.processes.iter().any(|below| is_wanted(below))
    };
    if is_among(SU, target.program()) && has_below(|_| true) {
        ProcessKind::Su
    } else if is_among(SCREEN, target.program()) && has_below(|below| !below.is_interactive_shell())
    {
        ProcessKind::Screen
    } else if target.is_interactive_shell() {
        ProcessKind::InteractiveShell
    } else if target.is_shell() {
        ProcessKind::Shell
    } else {
        ProcessKind::Service
    }
}
