//! How to talk to a manager through its own command-line client. Each manager's `ManagerClient` stands in
//! its row of `MANAGERS`.

pub mod command;
pub mod complaints;
pub mod replies;
pub mod routes;
pub mod supervisorctl;

use std::{path::PathBuf, time::Duration};

/// A program and its first arguments.
pub type Words = &'static [&'static str];

#[derive(Debug)]
pub struct ManagerClient {
    /// The MANAGER of `--service MANAGER:NAME`.
    pub key: &'static str,
    /// The route is `None` for a process that only looks like the manager.
    pub route: fn(&Clues) -> Option<Route>,
    pub services: Services,
    /// The ids of the services follow these words, and those of `stop` and `restart`.
    pub pids: Words,
    /// Whether `pids` replies for all services, and takes no id.
    pub lists_all_pids: bool,
    /// The PIDs of the main processes of these entries. `None` if the text is no such reply.
    pub read_pids: fn(&str, &[ServiceEntry]) -> Option<Vec<i32>>,
    /// The exit statuses beside 0 with which it replies to a question. With any other, it has failed.
    pub also_replies_with: &'static [u8],

    /// The commands of a request are run in turn, and only the last has to succeed.
    pub stop: &'static [Words],
    /// Where the start is asked for apart from the stop, all but its last command come before the stop.
    pub start: &'static [Words],
    pub restart: &'static [Words],
    /// Whether those calls return only once the main processes have exited.
    pub waits: bool,
    /// Whether the manager stops the instances one after another, each with a time limit of its own.
    pub stops_in_turn: bool,
    /// A COMMAND that is the last program of `restart` with one of these asks for a restart.
    pub restart_verbs: Words,
    /// The command that loads changed settings, for a `ServiceEntry` that can be outdated.
    pub reload: &'static str,
    /// The setting that starts a service through `run`, up to its options. It is given the path of gracestop.
    pub under_run: fn(&str) -> String,
    /// Where the output of a service can be read.
    pub log: fn(&LogClues) -> String,
    /// The commands that print the end of that output, since so many seconds ago where that can be said.
    pub tails: fn(&Route, &str, u64) -> Vec<Vec<String>>,
}

/// How to learn which services there are.
#[derive(Debug)]
pub enum Services {
    /// The manager's process has a single one, and works in its directory.
    OneInItsDirectory,
    Listed {
        /// The command that lists at least the service of this name, or all.
        words: fn(Option<&str>) -> Vec<String>,
        /// The entries are `None` if the text is no such list.
        read: fn(&str) -> Option<Vec<ServiceEntry>>,
    },
}

/// What can be seen of a manager's process.
pub struct Clues {
    pub args: Vec<String>,
    pub directory: Option<PathBuf>,
    /// The names that its Unix listeners were bound to.
    pub sockets: Vec<PathBuf>,
    pub user: u32,
    pub is_init: bool,
}

/// What is known of the output of a service. The texts are words for a shell.
pub struct LogClues {
    /// The client, with the variables and options of its route.
    pub client: String,
    pub id: String,
    pub is_of_a_user: bool,
    /// Whether the manager has shown a stderr apart from stdout.
    pub has_stderr: bool,
}

/// What points a client at one running manager.
#[derive(Clone, Debug, Default)]
pub struct Route {
    /// The options follow the name of the program.
    pub options: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    /// A file that the client is to read, with the option that names it, if that file exists.
    pub settings: Option<(&'static str, PathBuf)>,
    /// The user, for a user's own systemd.
    pub user: Option<u32>,
    /// The only service of a manager that has `Services::OneInItsDirectory`.
    pub service: Option<ServiceEntry>,
}

/// One service, or one instance of it, with one main process at most.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServiceEntry {
    /// What the client is given. It can be taken for no option and no pattern.
    pub id: String,
    /// What a user may call it. Several entries may share a name.
    pub names: Vec<String>,
    /// What the client is given for all the entries that share a name with it.
    pub group: Option<String>,
    /// The file that the manager runs, if that has to exist before a start.
    pub program: Option<PathBuf>,
    /// The directory in which the manager starts it, with any links.
    pub directory: Option<PathBuf>,
    /// Why the manager would not start it.
    pub cannot_start: Option<String>,
    /// Why the client could not be told which one is meant.
    pub cannot_be_named: Option<String>,
    /// The service's settings have changed, and the manager has not loaded them.
    pub is_outdated: bool,
    /// What will start it again after a stop.
    pub trigger: Option<String>,
    /// Only supervisord's entries say whether they run.
    pub is_running: bool,
    /// The manager stops all the service's processes, and not only the main one.
    pub stops_all: bool,
    /// The manager's signal goes to the service's whole process group.
    pub signals_group: bool,
    /// Other services stop with it, and would come back after a restart alone.
    pub has_dependents: bool,
    /// The manager runs a command of the service's own before the signal.
    pub has_stop_step: bool,
    /// The service counts as running, although the manager knows of no process.
    pub has_no_main_process: bool,
    /// The manager listens for the service, and hands it each connection.
    pub has_no_listener: bool,
    /// How long the manager waits before it sends KILL.
    pub kills_after: Option<Duration>,
    /// How long the manager may wait for it to start before it turns to the next instance.
    pub starts_within: Duration,
}

impl ManagerClient {
    /// The program that restarts a service.
    pub fn program(&self) -> &'static str {
        self.restart[self.restart.len() - 1][0]
    }
}
