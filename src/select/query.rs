//! The selectors, and whether they hold for one process.

use super::{Pattern, Process};
use crate::{
    model::{Fact, Fault, Pid, Port},
    os::Sys,
};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Containers {
    #[default]
    Spare,
    Match,
    Ignore,
}

/// All the selectors given must hold. An empty list is one that was not given.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    pub pattern: Option<Pattern>,
    pub pids: Vec<Pid>,
    pub pidfiles: Vec<PathBuf>,
    pub ports: Vec<Port>,
    pub names: Vec<Vec<u8>>,
    pub users: Vec<u32>,
    pub dirs: Vec<PathBuf>,
    pub containers: Containers,
    pub most_roots: Option<usize>,
}

impl Criteria {
    /// Whether the user picked processes, rather than described them.
    pub fn is_exact(&self) -> bool {
        !(self.pids.is_empty() && self.pidfiles.is_empty() && self.ports.is_empty())
    }

    pub fn needs_commands(&self) -> bool {
        self.pattern.is_some() || !self.names.is_empty()
    }

    /// Whether the selectors that describe a process hold. One that does not hold settles it, even
    /// if another cannot be checked.
    pub fn describe(&self, system: Sys, process: &Process) -> Fact<bool> {
        let pattern = || match (&self.pattern, &process.command) {
            (None, _) => Ok(true),
            (Some(pattern), Ok(command)) => Ok(pattern.is_match(&command.joined())),
            (Some(_), Err(fault)) => Err(fault.clone()),
        };
        let checks: [&dyn Fn() -> Fact<bool>; 5] = [
            &|| Ok(!(self.containers == Containers::Ignore && process.status.contained)),
            &|| any(&self.users, |&uid| Ok(uid == process.status.uid)),
            &pattern,
            &|| any(&self.names, |name| process.is_named(name)),
            &|| any(&self.dirs, |dir| Ok(system.cwd(process.pid())?.starts_with(dir))),
        ];
        settled_by(false, checks.iter().map(|check| check()))
    }
}

fn any<T>(values: &[T], holds: impl Fn(&T) -> Fact<bool>) -> Fact<bool> {
    if values.is_empty() { Ok(true) } else { settled_by(true, values.iter().map(holds)) }
}

/// `any` or `all` in three-valued logic: one `decisive` answer outweighs those that are unknown.
fn settled_by(decisive: bool, answers: impl Iterator<Item = Fact<bool>>) -> Fact<bool> {
    let mut unknown: Option<Fault> = None;
    for answer in answers {
        match answer {
            Ok(answer) if answer == decisive => return Ok(decisive),
            answer => unknown = unknown.or(answer.err()),
        }
    }
    unknown.map_or(Ok(!decisive), Err)
}
