//! What must be known so that no fork escapes KILL. `job::stop::fence` has the rules.

use crate::{
    model::{Activity, Fact, Fault, ForkRisk, Mark, Pid, if_known},
    observe::pinned::{Pinned, STATE, parents_of},
    os::{About, Reader},
    programs::kinds::{MIRROR_STOP, is_among},
};
use std::collections::HashMap;

/// What each target is doing, or `None` where that could not be read.
pub fn activities(reader: &Reader, targets: &[Pinned]) -> Vec<Option<Activity>> {
    let read = reader.each("its threads", targets, |system, target| {
        match target.stat.threads {
            1 => Ok(Activity::of(target.stat.state)),
            _ => system.activity(target.pid),
        }
    });
    read.into_iter().map(Result::ok).collect()
}

/// Each target's risk, with `activity` left for the caller to fill in.
pub fn risks(reader: &Reader, targets: &[Pinned], mark: Mark) -> Vec<ForkRisk> {
    let parents = parents_of(targets);
    let read = reader.each(STATE, &parents, |system, &parent| {
        match system.stat(parent) {
            Ok(stat) => Ok(is_among(MIRROR_STOP, &stat.comm)),
            Err(Fault::Gone) => Ok(false),
            // A parent of another user is most likely su or sudo.
            Err(Fault::Hidden) => Ok(true),
            Err(fault) => Err(fault),
        }
    });
    let mirrors = HashMap::<Pid, Fact<bool>>::from_iter(parents.into_iter().zip(read));
    // A parent outside the PID namespace may be nsenter.
    let mirrors = |parent: Option<Pid>| parent.map_or(Some(true), |it| mirrors[&it].clone().ok());
    let risk = |(target, marked): (&Pinned, Fact<bool>)| ForkRisk {
        activity: None,
        marked: marked == Ok(true),
        parent_mirrors_stop: mirrors(target.stat.parent),
    };
    let marks = have_mark(reader, targets, mark);
    targets.iter().zip(marks).map(risk).collect()
}

pub fn have_mark(reader: &Reader, processes: &[impl About], mark: Mark) -> Vec<Fact<bool>> {
    reader.each("its limits", processes, move |system, process| {
        Ok(if_known(system.has_mark(process.pid(), mark))? == Some(true))
    })
}
