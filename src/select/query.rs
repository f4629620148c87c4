//! The selectors, and whether they hold for one process.
//!
//! Each rule about selectors is a `match` that names them all, so a new one does not compile until
//! it is handled everywhere.

use super::Pattern;
use crate::{
    model::{Fact, Fault, Pid, Port, Process},
    os::Procs,
};
use std::path::PathBuf;

/// One kind of selector, with all its values. It holds if any of them does.
#[derive(Clone, Debug)]
pub enum Selector {
    Pattern(Pattern),
    Pids(Vec<Pid>),
    Pidfiles(Vec<PathBuf>),
    Ports(Vec<Port>),
    Names(Vec<Vec<u8>>),
    Users(Vec<User>),
    Dirs(Vec<PathBuf>),
}

/// `Scope::for_query` turns each name into an id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum User {
    Name(String),
    Id(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Containers {
    #[default]
    Spare,
    Match,
    Ignore,
}

/// Which processes are wanted. All the selectors must hold.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub selectors: Vec<Selector>,
    pub containers: Containers,
    pub most_roots: Option<usize>,
    /// Whether descendants are targets.
    pub children: bool,
    pub exclude: Vec<Vec<u8>>,
    /// Whether command lines will be shown.
    pub shows_commands: bool,
}

impl Selector {
    /// Whether it picks processes, as opposed to describing them.
    fn is_exact(&self) -> bool {
        match self {
            Selector::Pids(_) | Selector::Pidfiles(_) | Selector::Ports(_) => true,
            Selector::Pattern(_) | Selector::Names(_) | Selector::Users(_) | Selector::Dirs(_) => {
                false
            }
        }
    }

    fn needs_command(&self) -> bool {
        match self {
            Selector::Pattern(_) | Selector::Names(_) => true,
            Selector::Pids(_) | Selector::Pidfiles(_) | Selector::Ports(_) => false,
            Selector::Users(_) | Selector::Dirs(_) => false,
        }
    }

    fn holds(&self, procs: &dyn Procs, process: &Process) -> Fact<bool> {
        match self {
            Selector::Pattern(pattern) => {
                let command = process.command.as_ref().map_err(Fault::clone)?;
                Ok(pattern.is_match(&command.joined()))
            }
            Selector::Names(names) => {
                settled_by(true, names.iter().map(|name| process.is_named(name)))
            }
            Selector::Users(users) => Ok(users.contains(&User::Id(process.status.uid))),
            Selector::Dirs(dirs) => {
                let cwd = procs.cwd(process.pid)?;
                Ok(dirs.iter().any(|dir| cwd.starts_with(dir)))
            }
            // The search has made candidates only of the processes that these pick.
            Selector::Pids(_) | Selector::Pidfiles(_) | Selector::Ports(_) => Ok(true),
        }
    }
}

impl Query {
    pub fn is_exact(&self) -> bool {
        self.selectors.iter().any(Selector::is_exact)
    }

    /// Whether a successor of a target could match. A PID names one process for good.
    pub fn may_match_successor(&self) -> bool {
        !self
            .selectors
            .iter()
            .any(|selector| matches!(selector, Selector::Pids(_)))
    }

    pub(super) fn needs_commands(&self) -> bool {
        self.shows_commands
            || !self.exclude.is_empty()
            || self.selectors.iter().any(Selector::needs_command)
    }

    pub(super) fn pattern(&self) -> Option<&Pattern> {
        self.selectors.iter().find_map(|selector| match selector {
            Selector::Pattern(pattern) => Some(pattern),
            _ => None,
        })
    }

    /// The same query with another PATTERN.
    pub(super) fn with_pattern(&self, other: &Pattern) -> Query {
        let mut query = self.clone();
        for selector in &mut query.selectors {
            if let Selector::Pattern(pattern) = selector {
                pattern.clone_from(other);
            }
        }
        query
    }

    /// Whether only this user's processes can match.
    pub(super) fn is_limited_to(&self, uid: u32) -> bool {
        self.selectors
            .iter()
            .any(|selector| matches!(selector, Selector::Users(users) if *users == [User::Id(uid)]))
    }

    /// Whether a candidate matches. One selector that does not hold settles it, even if another
    /// cannot be checked.
    pub(super) fn holds(&self, procs: &dyn Procs, process: &Process) -> Fact<bool> {
        if self.containers == Containers::Ignore && process.status.contained {
            return Ok(false);
        }
        settled_by(
            false,
            self.selectors
                .iter()
                .map(|selector| selector.holds(procs, process)),
        )
    }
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
