//! What a process inherits from whoever starts it, and how the new release's differs from the old's.

use crate::{
    model::{Escaped, Process},
    programs::{kinds::is_among, variables},
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// These runtimes raise their own limit on open files as far as they may.
const RAISE_OPEN_FILES: &[&str] = &["java", "node", "nodejs", "dotnet"];

/// What could not be read is empty.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub limits: Vec<Limit>,
    /// Only the names of the variables are kept.
    pub variables: BTreeSet<Vec<u8>>,
    pub directory: Option<PathBuf>,
}

/// A resource limit. `u64::MAX` is none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The name is as in /proc/PID/limits, without its "Max".
    pub name: String,
    pub soft: u64,
    pub hard: u64,
}

impl Limit {
    pub const OPEN_FILES: &str = "open files";
}

impl Surroundings {
    /// What a successor of `process`, whose surroundings these are, would lose in the `new` ones.
    /// Each completes "COMMAND would ...".
    pub fn losses(&self, process: &Process, new: &Surroundings) -> Vec<String> {
        let limits = self.limits.iter();
        let mut losses = Vec::from_iter(limits.filter_map(|old| lower_limit(process, old, new)));

        let mut lacking = Vec::from_iter(self.variables.difference(&new.variables));
        lacking.retain(|name| variables::would_be_missed(name));
        if !lacking.is_empty() {
            let names = Vec::from_iter(lacking.iter().map(|name| Escaped(name).to_string()));
            losses.push(format!("lack {}", names.join(", ")));
        }

        if let (Some(old), Some(new)) = (&self.directory, &new.directory) {
            let has_daemonised = process.stat.is_fork && old == Path::new("/");
            if old.parent() != new.parent() && !has_daemonised {
                let (old, new) = (Escaped::of(old), Escaped::of(new));
                losses.push(format!("start in {new} and not in {old}"));
            }
        }
        losses
    }
}

fn lower_limit(process: &Process, old: &Limit, new: &Surroundings) -> Option<String> {
    let new = new.limits.iter().find(|new| new.name == old.name)?;
    // Go raises it to one below the hard limit, which nobody else would choose.
    let raises_it_itself = old.name == Limit::OPEN_FILES
        && (is_among(RAISE_OPEN_FILES, process.program()) || old.soft == old.hard.wrapping_sub(1));
    let usable = if raises_it_itself { new.hard } else { new.soft };
    if usable >= old.soft {
        return None;
    }
    let before = match old.soft {
        u64::MAX => "unlimited".into(),
        number => number.to_string(),
    };
    Some(format!(
        "have {usable} as its limit on {} and not {before}",
        old.name
    ))
}
