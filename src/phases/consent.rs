//! `--dry-run` and `--confirm`.

use crate::{
    job::{Notice, Waiting},
    model::{Code, Consent, Note, Outcome},
    runtime::{CutShort, Runtime},
};

/// Fails unless the verb may go on to act.
pub fn seek(rt: &mut Runtime, consent: Consent) -> Result<(), CutShort> {
    let has_work = rt.targets().any_in_reach() || rt.targets().is_empty();
    match consent {
        Consent::DryRun => {
            let (signal, first) = rt.job.ladder.first_delivery(rt.targets(), rt.job.elapsed());
            rt.announce(Notice::DryRun(signal, first));
            Err(CutShort)
        }
        Consent::Ask if has_work => ask(rt),
        Consent::Ask | Consent::Given => Ok(()),
    }
}

fn ask(rt: &mut Runtime) -> Result<(), CutShort> {
    rt.announce(Notice::Question);
    let line = rt.wait_for(Waiting::Consent, |rt| rt.inbox.typed_line.take())?;
    if !["y", "yes"].contains(&line.trim().to_lowercase().as_str()) {
        let note = Note::new(Code::Declined, "not confirmed; nothing was sent");
        return Err(rt.abort(note.means(Outcome::Refused)));
    }
    // The search may be old by now.
    rt.job.tracker.want_look();
    Ok(())
}
