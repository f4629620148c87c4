//! After the targets: waiting for a respawn, and the final look. `job/ending.rs` decides how long.

use crate::{
    job::Waiting,
    runtime::{CutShort, Runtime},
};

pub fn settle(rt: &mut Runtime) -> Result<(), CutShort> {
    let now = rt.now();
    let mut next_look = Some(rt.job.ending.begin(&rt.job.tracker.targets, now));
    while let Some(time) = next_look {
        rt.wait_for(Waiting::Settling, |rt| rt.is_past(time).then_some(()))?;
        let Some(questions) = rt.job.ending.questions(&rt.job.tracker) else {
            break;
        };
        // A slow look is stale when it ends, so it is its start that counts against each deadline.
        let began = rt.now();
        let mut look = rt.read(move |it| it.final_look(&questions))?;

        let job = &mut *rt.job;
        let release = job.ready.candidate.pids();
        look.newcomers
            .retain(|new| !release.contains(&new.process.pid));
        job.ending
            .note_final_look(look, began, &mut job.tracker, &mut job.out);
        next_look = job.ending.next_look(&job.tracker, began);
    }
    Ok(())
}
