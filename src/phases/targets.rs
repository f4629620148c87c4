//! Keeping the targets in sight, and the waits that end early when no target is left.

use crate::{
    job::{Target, Waiting, concerns},
    model::duration::FOREVER,
    observe::{Observer, diagnose},
    runtime::{CutShort, Runtime},
};
use std::time::Duration;

/// Why the work on the targets has ended before its last step.
pub enum Early {
    CutShort,
    /// No target is left that could be signalled, and none has left a child.
    Gone,
}

impl From<CutShort> for Early {
    fn from(_: CutShort) -> Early {
        Early::CutShort
    }
}

/// Does some work on the targets, unless or until they are gone.
pub fn while_any_left(
    rt: &mut Runtime,
    work: impl FnOnce(&mut Runtime) -> Result<(), Early>,
) -> Result<(), CutShort> {
    if rt.job.tracker.is_closed {
        return Ok(());
    }
    match work(rt) {
        Err(Early::CutShort) => Err(CutShort),
        Ok(()) | Err(Early::Gone) => Ok(()),
    }
}

/// This is `Runtime::wait_for`, but `poll` is called only while some target is in reach.
pub fn wait_for<T>(
    rt: &mut Runtime,
    waiting: Waiting,
    mut poll: impl FnMut(&mut Runtime) -> Option<T>,
) -> Result<T, Early> {
    rt.wait_for(waiting, |rt| {
        if rt.targets().any_in_reach() {
            return poll(rt).map(Ok);
        }
        // If the last look finds a new target, the wait goes on.
        if !rt.is_idle() || !rt.job.tracker.poll_last_exit(&mut rt.job.out) {
            return None;
        }
        rt.job.tracker.is_closed = true;
        Some(Err(Early::Gone))
    })?
}

/// Fails if the targets have gone while a read was waited for.
pub fn require_any(rt: &mut Runtime) -> Result<(), Early> {
    wait_for(rt, Waiting::Look, |_| Some(()))
}

/// Whether each look that was wanted has been taken, and no other read is under way.
pub fn is_current(rt: &Runtime) -> bool {
    rt.is_idle() && !rt.job.tracker.looks.is_wanted
}

/// Waits until what is known of the targets is current. The stall guard ends every look.
pub fn catch_up(rt: &mut Runtime) -> Result<(), Early> {
    wait_for(rt, Waiting::Look, |rt| is_current(rt).then_some(()))
}

/// Takes a look that begins now.
pub fn look(rt: &mut Runtime) -> Result<(), Early> {
    look_within(rt, FOREVER)
}

pub fn look_within(rt: &mut Runtime, limit: Duration) -> Result<(), Early> {
    let ends = rt.now().saturating_add(limit);
    rt.job.tracker.want_look();
    wait_for(rt, Waiting::Look, |rt| {
        (is_current(rt) || rt.is_past(ends)).then_some(())
    })
}

/// Takes a look, and says whether it has shown a target in reach.
pub fn any_left(rt: &mut Runtime) -> Result<bool, CutShort> {
    while_any_left(rt, look)?;
    Ok(!rt.job.tracker.is_closed)
}

/// Counts the requests in flight, for targets that have just been found. If they serve no port, the
/// search counts as the look before the first signal, unless something in it could not be read.
pub fn survey(rt: &mut Runtime) -> Result<(), CutShort> {
    while_any_left(rt, catch_up)?;
    if rt.job.traffic.is_expected {
        survey_anew(rt)?;
    }
    Ok(())
}

/// Counts the requests in flight, and takes a look.
pub fn survey_anew(rt: &mut Runtime) -> Result<(), CutShort> {
    while_any_left(rt, |rt| {
        begin_survey(rt);
        catch_up(rt)
    })
}

/// The look comes after the count, so that the lists of children are fresh when a signal follows.
pub fn begin_survey(rt: &mut Runtime) {
    if rt.job.traffic.is_expected && rt.targets().any_live() {
        rt.begin_read(Observer::survey, |rt, survey| {
            rt.job.traffic.note_survey(survey, &rt.job.out);
        });
    }
    rt.job.tracker.want_look();
}

/// Begins to find out whether a jar has been written over under its JVM.
pub fn begin_check_of_jars(rt: &mut Runtime) {
    let is_due = |it: &Target| it.jars.rewritten.is_none() && it.process.is_jvm();
    if rt.targets().live().any(|(_, target)| is_due(target)) {
        rt.begin_read(
            |it| diagnose::jars(&it.quickly()),
            |rt, jars| concerns::note_jars(jars, &mut rt.job.tracker.targets, &mut rt.job.out),
        );
    }
}

/// Begins to find out what keeps each live target. What is not read within `budget` is left out.
pub fn begin_diagnosis(rt: &mut Runtime, budget: Duration) {
    let live = rt.targets().live();
    let signals = live.filter_map(|(id, it)| Some((id, it.last_graceful_signal()?)));
    let signals = signals.collect();
    rt.begin_read(
        move |it| it.diagnose(&signals, budget),
        |rt, diagnoses| {
            for (id, diagnosis) in diagnoses {
                let target = &mut rt.job.tracker.targets[id];
                target.diagnosis = diagnosis.or(target.diagnosis.take());
            }
        },
    );
}
