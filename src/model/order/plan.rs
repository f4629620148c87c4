//! What a command is to do with its targets.

use crate::{
    model::{
        Concern, Escaped, Heritage, Identity, Outcome, Pid, Readiness, Runner, Schedule,
        ScheduleOptions,
    },
    programs::{interpreters, kinds::file_name, variables},
};
use std::{ffi::OsString, iter, path::PathBuf, sync::Arc, time::Duration};

/// There is one kind of plan for each verb.
#[derive(Clone, Debug)]
pub enum Plan {
    List {
        explain: bool,
    },
    Wait {
        timeout: Duration,
        poll_interval: Duration,
    },
    /// `wait` with a check.
    WaitUntilReady(Readiness),
    Stop(Stop),
    Restart(Box<Restart>),
    Run(Run),
}

#[derive(Clone, Debug, Default)]
pub struct Stop {
    pub stopping: Stopping,
    pub consent: Consent,
    /// With 0 there is a gate, and nothing else of a drain.
    pub drain: Option<Duration>,
    /// How long an open connection must be quiet to count as finished.
    pub drain_idle: Duration,
    /// `None` leaves it to whether a manager has been seen.
    pub settle: Option<Duration>,
    pub ok: Vec<Accepted>,
    /// Whether a concern that is not accepted is a failure.
    pub requires_grace: bool,
}

impl Stop {
    /// `None` if there is no drain.
    pub fn drain_limit(&self) -> Option<Duration> {
        self.drain.filter(|limit| !limit.is_zero())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Restart {
    pub stop: Stop,
    pub holds_connections: bool,
    pub overlaps: bool,
    /// `None` if a manager starts the new release.
    pub launch: Option<Launch>,
    /// The file of `--log`.
    pub log: Option<PathBuf>,
    /// The file of `--write-pidfile`.
    pub pidfile: Option<PathBuf>,
    pub readiness: Readiness,
    /// The script that puts the old code back.
    pub rollback: Option<OsString>,
    /// What the command line says about which service this is.
    pub identities: Vec<Identity>,
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub stopping: Stopping,
    pub program: OsString,
    pub args: Vec<OsString>,
    /// The value of `--chdir`.
    pub directory: Option<PathBuf>,
    pub limit: Duration,
    /// The statuses of the command that become 0.
    pub ok_statuses: Vec<u8>,
    /// Whether the command's status stands in for that of the limit.
    pub preserves_status: bool,
    /// Whether an INT is a container's STOPSIGNAL, and so the first signal of the stop.
    pub passes_int_on: bool,
}

/// How to start the new release. With no COMMAND, the program and the log are empty until the old release
/// has shown them.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// The value of `--chdir`.
    pub directory: Option<PathBuf>,
    pub log: PathBuf,
    pub pidfile: Option<PathBuf>,
    /// The files of `--write-pidfile` and `--pidfile`, if the restart may have to put them back as they
    /// were.
    pub saved_files: Vec<PathBuf>,
    /// A name or a number.
    pub user: Option<String>,
    /// The names of `--keep-env`.
    pub kept_variables: Vec<String>,
    /// The `run` that starts the release in gracestop's place. `program` is then only a name.
    pub runner: Option<Arc<Runner>>,
    /// What it gets from the old release, if it is started as that was.
    pub heritage: Option<Arc<Heritage>>,
}

/// A value of `--ok`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepted {
    Outcome(Outcome),
    Concern(Concern),
}

/// Whether `stop` may go on once it has its targets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Consent {
    #[default]
    Given,
    Ask,
    DryRun,
}

/// How to stop targets, for `stop`, `restart` and `run` alike.
#[derive(Clone, Debug, Default)]
pub struct Stopping {
    pub schedule: Schedule,
    /// The schedule has been made from these.
    pub options: ScheduleOptions,
    pub signal_all: bool,
    pub thread_dump: bool,
    pub pre_stop: Option<OsString>,
    pub stop_cmd: Option<OsString>,
    pub before_kill: Option<OsString>,
    pub hook_timeout: Duration,
    pub poll_interval: Duration,
}

impl Stopping {
    /// This suits a release that has lost an overlap, since `--stop-cmd` could reach the other one.
    pub fn by_signals_alone(&self) -> Stopping {
        Stopping {
            stop_cmd: None,
            ..self.clone()
        }
    }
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
    Rollback,
}

impl Plan {
    /// The plan of a stop, or of the stop within a restart.
    pub fn stop(&self) -> Option<&Stop> {
        match self {
            Plan::Stop(stop) => Some(stop),
            _ => Some(&self.restart()?.stop),
        }
    }

    pub fn restart(&self) -> Option<&Restart> {
        match self {
            Plan::Restart(restart) => Some(restart),
            _ => None,
        }
    }

    /// `None` for the verbs that send nothing.
    pub fn stopping(&self) -> Option<&Stopping> {
        match self {
            Plan::Run(run) => Some(&run.stopping),
            _ => Some(&self.stop()?.stopping),
        }
    }

    pub fn poll_interval(&self) -> Duration {
        match (self, self.stopping()) {
            (Plan::Wait { poll_interval, .. }, _) => *poll_interval,
            (_, Some(stopping)) => stopping.poll_interval,
            (_, None) => Duration::from_secs(1),
        }
    }

    /// `None` unless a restart starts a COMMAND.
    pub fn launch(&self) -> Option<&Launch> {
        self.restart()?.launch.as_ref()
    }

    /// `None` unless a restart has a `run` start the new release.
    pub fn runner(&self) -> Option<&Runner> {
        self.launch()?.runner.as_deref()
    }

    /// `None` unless a restart starts the service as it was started.
    pub fn heritage(&self) -> Option<&Heritage> {
        self.launch()?.heritage.as_deref()
    }

    pub fn rolls_back(&self) -> bool {
        self.restart().is_some_and(|it| it.rollback.is_some())
    }

    pub fn writes_pidfile(&self) -> bool {
        self.launch().is_some_and(|it| it.pidfile.is_some())
    }

    pub fn is_restart(&self) -> bool {
        matches!(self, Plan::Restart(_))
    }

    pub fn is_run(&self) -> bool {
        matches!(self, Plan::Run(_))
    }

    pub fn is_dry_run(&self) -> bool {
        self.stop()
            .is_some_and(|stop| stop.consent == Consent::DryRun)
    }
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Hook::PreStop => "pre-stop",
            Hook::BeforeKill => "before-kill",
            Hook::Rollback => "rollback",
        }
    }
}

impl Launch {
    /// `None` is gracestop's own directory.
    pub fn start_directory(&self) -> Option<&PathBuf> {
        let inherited = self.heritage.as_ref().map(|it| &it.directory);
        self.directory.as_ref().or(inherited)
    }

    /// The log, and then the file of stderr if that is another.
    pub fn logs(&self) -> impl Iterator<Item = &PathBuf> {
        let error_log = self.heritage.iter().flat_map(|it| &it.error_log);
        iter::once(&self.log).chain(error_log)
    }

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
