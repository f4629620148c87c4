//! Finding the targets.

use crate::{
    job::{Drain, Traffic},
    observe::Observer,
    runtime::{CutShort, Runtime},
};

pub fn targets(rt: &mut Runtime) -> Result<(), CutShort> {
    // A result that comes together with an interruption still belongs in the report.
    rt.begin_read(Observer::search, |rt, result| match result {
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
    rt.begin_read(Observer::select_release, |rt, found| {
        rt.note_selection(found)
    });
    rt.await_reads()
}
