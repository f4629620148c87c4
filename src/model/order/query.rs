//! The selectors: which processes are wanted.

use crate::model::{ClientCommand, Endpoint, Pattern, Pid, Port, ServiceName};
use std::{path::PathBuf, time::Duration};

/// One kind of selector, with all its values. It holds if any of them does.
#[derive(Clone, Debug)]
pub enum Selector {
    Pattern(Pattern),
    Pids(Vec<Pid>),
    Pidfiles(Vec<PathBuf>),
    Ports(Vec<Endpoint>),
    Parents(Vec<Pid>),
    Service(ServiceName),
    Names(Vec<Vec<u8>>),
    /// `resolve` adds each path with its links resolved.
    Exes(Vec<PathBuf>),
    /// Each variable is `KEY=VALUE`.
    Variables(Vec<Vec<u8>>),
    Users(Vec<User>),
    Dirs(Vec<PathBuf>),
    /// `resolve` sets the time `at` which ages count, so that nothing grows into a match.
    Older {
        age: Duration,
        at: Duration,
    },
}

/// `resolve` turns each name into an id.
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

/// What the targets are wanted for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    Show,
    Wait,
    #[default]
    Stop,
    /// The targets are gracestop's own descendants, and there are no selectors.
    Run,
}

/// What is to take the place of the targets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Successor {
    #[default]
    None,
    /// COMMAND runs as the caller, and writes these files.
    AsCaller(Vec<PathBuf>),
    AsChosenUser,
    /// The topmost target is started once more, as it was.
    AsStarted,
    /// Whatever their manager starts, with the COMMAND that asks it to.
    Manager(Option<ClientCommand>),
}

/// Which processes are wanted. All the selectors must hold.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub selectors: Vec<Selector>,
    pub purpose: Purpose,
    pub successor: Successor,
    /// Whether the targets' manager is to stop them, and gracestop sends no signal.
    pub asks_manager: bool,
    /// Whether their successor is to start while they still run.
    pub overlaps: bool,
    /// The ports on which their successor is to be checked.
    pub checked_ports: Vec<Port>,
    pub containers: Containers,
    pub most_roots: Option<usize>,
    /// Whether descendants are targets.
    pub children: bool,
    pub exclude: Vec<Vec<u8>>,
    /// Whether command lines will be shown.
    pub shows_commands: bool,
}

/// How a selector says which processes are meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The selector picks particular processes, which are then no bystanders or copies.
    Picks,
    /// The selector tells a service from most other processes, but may catch one that only looks alike.
    Describes,
    /// The selector holds for a great many processes.
    Narrows,
}

impl Selector {
    pub const PIDFILE_SIZE_LIMIT: u64 = 4096;

    pub fn role(&self) -> Role {
        use Selector::*;
        match self {
            Pids(_) | Pidfiles(_) | Ports(_) | Parents(_) | Service(_) => Role::Picks,
            Pattern(_) | Names(_) | Exes(_) | Variables(_) => Role::Describes,
            Users(_) | Dirs(_) | Older { .. } => Role::Narrows,
        }
    }

    /// Whether the selector says which program is meant, so that it may mean a manager.
    fn names_a_program(&self) -> bool {
        use Selector::*;
        matches!(
            self,
            Pattern(_) | Names(_) | Exes(_) | Pids(_) | Pidfiles(_) | Service(_)
        )
    }

    /// The owner of a port may be a manager, a child may be a subshell of the caller, and a main
    /// process may be npm.
    fn needs_command(&self) -> bool {
        use Selector::*;
        matches!(
            self,
            Pattern(_) | Names(_) | Ports(_) | Parents(_) | Service(_)
        )
    }
}

impl Query {
    pub fn has(&self, is_wanted: impl Fn(&Selector) -> bool) -> bool {
        self.selectors.iter().any(is_wanted)
    }

    pub fn is_exact(&self) -> bool {
        self.has(|selector| selector.role() == Role::Picks)
    }

    /// Whether a manager could match only because it keeps a port open.
    pub fn may_catch_a_manager(&self) -> bool {
        !self.endpoints().is_empty() && !self.has(Selector::names_a_program)
    }

    /// Whether a selector would reject a process that a pid file names by mistake.
    pub fn can_confirm_a_pidfile(&self) -> bool {
        use Selector::*;
        self.has(|selector| matches!(selector, Pattern(_) | Names(_) | Exes(_) | Ports(_)))
    }

    /// Whether every process with a hidden environment would be in doubt.
    pub fn has_only_variables(&self) -> bool {
        !self.has(|selector| !matches!(selector, Selector::Variables(_) | Selector::Older { .. }))
    }

    /// Whether a successor of a target could match. A PID names one process for good.
    pub fn may_match_successor(&self) -> bool {
        !self.has(|selector| matches!(selector, Selector::Pids(_)))
    }

    pub fn needs_commands(&self) -> bool {
        let is_copied = self.successor == Successor::AsStarted;
        let needs_names =
            self.shows_commands || self.overlaps || is_copied || !self.exclude.is_empty();
        needs_names || self.has(Selector::needs_command)
    }

    pub fn pattern(&self) -> Option<&Pattern> {
        self.selectors.iter().find_map(|selector| match selector {
            Selector::Pattern(pattern) => Some(pattern),
            _ => None,
        })
    }

    pub fn service(&self) -> Option<&ServiceName> {
        self.selectors.iter().find_map(|selector| match selector {
            Selector::Service(name) => Some(name),
            _ => None,
        })
    }

    pub fn client_command(&self) -> Option<&ClientCommand> {
        match &self.successor {
            Successor::Manager(command) => command.as_ref(),
            _ => None,
        }
    }

    /// Whether a manager is to restart the service, and no COMMAND changes its set-up first.
    pub fn restarts_as_set_up(&self) -> bool {
        matches!(&self.successor, Successor::Manager(it) if it.iter().all(ClientCommand::is_a_restart))
    }

    /// The values of `--port`.
    pub fn endpoints(&self) -> &[Endpoint] {
        let endpoints = self.selectors.iter().find_map(|selector| match selector {
            Selector::Ports(endpoints) => Some(endpoints),
            _ => None,
        });
        endpoints.map_or(&[], Vec::as_slice)
    }

    pub fn pidfiles(&self) -> &[PathBuf] {
        let paths = self.selectors.iter().find_map(|selector| match selector {
            Selector::Pidfiles(paths) => Some(paths),
            _ => None,
        });
        paths.map_or(&[], Vec::as_slice)
    }

    /// The same query with one selector left out, or replaced by `other`.
    pub fn replacing(&self, index: usize, other: Option<Selector>) -> Query {
        let mut query = self.clone();
        query.selectors.splice(index..=index, other);
        query
    }

    /// The user of `--user`, if that names just one.
    pub fn only_user(&self) -> Option<u32> {
        self.selectors.iter().find_map(|selector| match selector {
            Selector::Users(users) => match users[..] {
                [User::Id(uid)] => Some(uid),
                _ => None,
            },
            _ => None,
        })
    }
}
