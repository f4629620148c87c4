//! `gracestop list`.

use crate::{
    observe::diagnose::explain,
    phases::select,
    runtime::{CutShort, Runtime},
};

pub fn list(rt: &mut Runtime, explains: bool) -> Result<(), CutShort> {
    select::targets(rt)?;
    if !explains || rt.targets().is_empty() {
        return Ok(());
    }
    for (id, (explanation, diagnosis)) in rt.read(|it| explain(&it.patiently()))? {
        let target = &mut rt.job.tracker.targets[id];
        target.explanation = Some(explanation);
        target.diagnosis = diagnosis;
    }
    Ok(())
}
