//! Finding the targets.

use crate::{
    job::{Drain, Traffic},
    model::{Problem, Process, Selection},
    observe::{Observer, Pinned},
    runtime::{CutShort, Runtime},
};
use std::sync::Arc;

type SelectionAndPins = Result<(Selection, Vec<Pinned>), Problem>;

pub fn targets(rt: &mut Runtime) -> Result<(), CutShort> {
    search(rt, Observer::search)
}

/// One release becomes the targets, by its descent. The `known` processes belong to it too.
pub fn release(rt: &mut Runtime, known: Vec<Arc<Process>>) -> Result<(), CutShort> {
    search(rt, move |it| Ok(it.select_release(&known)))
}

/// What is left of a release that has failed becomes the targets of a second try.
pub fn failed_release(rt: &mut Runtime, known: Vec<Arc<Process>>) -> Result<(), CutShort> {
    if rt.job.plan.launch().is_none() {
        return search(rt, Observer::search_for_service);
    }
    rt.turn_to_release();
    release(rt, known)
}

fn search(
    rt: &mut Runtime,
    read: impl FnOnce(&mut Observer) -> SelectionAndPins + Send + 'static,
) -> Result<(), CutShort> {
    // A result that comes together with an interruption still belongs in the report.
    rt.begin_read(read, |rt, result| match result {
        Ok(found) => rt.note_selection(found),
        Err(problem) => rt.job.out.journal.abort(problem),
    });
    rt.await_reads()?;
    if rt.targets().is_empty() {
        rt.job.tracker.is_closed = true;
    }
    Ok(())
}

/// The new release takes the place of the old one as the targets, since the restart goes back.
pub fn new_release(rt: &mut Runtime) -> Result<(), CutShort> {
    // The reads that are under way are still about the old release.
    rt.await_reads()?;
    rt.job.drain = Drain::new(rt.job.plan.stop());
    rt.job.traffic = Traffic::default();
    rt.turn_to_release();
    release(rt, Vec::new())
}
