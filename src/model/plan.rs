//! What a command is to do with its targets.

use super::{Concern, Escaped, Identity, Outcome, Pid, Readiness, Schedule};
use crate::programs::{interpreters, kinds::file_name, variables};
use std::{ffi::OsString, iter, path::PathBuf, time::Duration};

#[derive(Clone, Debug)]
pub struct Plan {
    pub verb: Verb,
    /// Empty for the verbs that send nothing.
    pub stopping: Stopping,
    /// Empty for the verbs that wait for no service.
    pub readiness: Readiness,
    /// It makes a stop a restart.
    pub launch: Option<Launch>,
    pub poll_interval: Duration,
    /// The outcomes that exit 0.
    pub ok: Vec<Outcome>,
    pub grace: Grace,
    /// Whether descendants are targets.
    pub children: bool,
    /// Whether some descendants may be excluded all the same.
    pub has_exclusions: bool,
    /// Whether the selectors could match a successor. A PID has none.
    pub may_respawn: bool,
}

#[derive(Clone, Debug)]
pub enum Verb {
    List {
        explain: bool,
    },
    Wait {
        timeout: Duration,
    },
    /// `wait` with a check.
    WaitUntilReady,
    Stop {
        consent: Consent,
        /// `None` leaves it to whether a manager has been seen.
        settle: Option<Duration>,
    },
    Run(Run),
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub limit: Duration,
    /// The statuses of the command that become 0.
    pub ok_statuses: Vec<u8>,
    /// Whether the command's status stands in for that of the limit.
    pub preserves_status: bool,
    /// Whether an INT is a container's STOPSIGNAL, and so the first signal of the stop.
    pub passes_int_on: bool,
}

/// How to start the new release.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub log: PathBuf,
    pub pidfile: Option<PathBuf>,
    /// A name or a number.
    pub user: Option<String>,
    /// The names of `--keep-env`.
    pub kept_variables: Vec<String>,
    pub holds_connections: bool,
    /// What the command line says about which service this is.
    pub identities: Vec<Identity>,
}

/// Whether a stop that was not graceful is a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grace {
    Optional,
    Required { except: Vec<Concern> },
}

/// Whether `stop` may go on once it has its targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    Given,
    Ask,
    DryRun,
}

/// How to stop targets, for `stop` and `run` alike.
#[derive(Clone, Debug, Default)]
pub struct Stopping {
    pub schedule: Schedule,
    /// Whether a target that ignores a step's signal gets TERM in its place.
    pub falls_back_on_term: bool,
    pub signal_all: bool,
    pub thread_dump: bool,
    pub drain: Option<Duration>,
    pub pre_stop: Option<OsString>,
    pub before_kill: Option<OsString>,
    pub hook_timeout: Duration,
}

/// What a shell command of the user's is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScriptRole {
    /// It writes to gracestop's stderr.
    Hook,
    /// What it writes is kept, and shown only if it is the last to fail.
    Check,
}

/// The command of `run`, once it runs.
#[derive(Debug)]
pub struct Started {
    pub command: Pid,
    /// A child of gracestop that only watches for signals.
    pub witness: Option<Pid>,
    /// Whether gracestop will become the parent of the command's orphans.
    pub adopts_orphans: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    PreStop,
    BeforeKill,
}

impl Plan {
    pub fn is_restart(&self) -> bool {
        self.launch.is_some()
    }

    pub fn holds_connections(&self) -> bool {
        let launch = self.launch.as_ref();
        launch.is_some_and(|launch| launch.holds_connections)
    }

    pub fn has_gate(&self) -> bool {
        self.stopping.drain.is_some() || self.holds_connections()
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(self.verb, Verb::Stop { consent, .. } if consent == Consent::DryRun)
    }

    pub fn is_run(&self) -> bool {
        matches!(self.verb, Verb::Run(_))
    }
}

impl Stopping {
    pub fn script(&self, hook: Hook) -> Option<&OsString> {
        match hook {
            Hook::PreStop => self.pre_stop.as_ref(),
            Hook::BeforeKill => self.before_kill.as_ref(),
        }
    }
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Hook::PreStop => "pre-stop",
            Hook::BeforeKill => "before-kill",
        }
    }
}

impl Launch {
    /// The words of COMMAND, and then those of each command that `nohup` or the like will run.
    pub fn commands(&self) -> Vec<Vec<&[u8]>> {
        let words = iter::once(&self.program).chain(&self.args);
        let words = Vec::from_iter(words.map(|word| word.as_encoded_bytes()));
        let commands =
            iter::successors(Some(&words[..]), |words| interpreters::after_prefix(words));
        commands.map(<[_]>::to_vec).collect()
    }

    /// The names of the variables that `env` sets on the way to the innermost command.
    pub fn assigned_variables(&self) -> Vec<&[u8]> {
        let commands = self.commands();
        let prefixes = commands[0].len() - commands[commands.len() - 1].len();
        let words = commands[0][..prefixes].iter();
        words.filter_map(|word| variables::name_in(word)).collect()
    }

    /// What messages call COMMAND. Its arguments may hold passwords.
    pub fn name(&self) -> Escaped<'_> {
        let innermost = self.commands().pop().expect("COMMAND is the first");
        Escaped(file_name(innermost[0]))
    }
}
