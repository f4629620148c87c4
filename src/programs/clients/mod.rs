//! How to talk to a manager through its own command-line client. Each manager's `Client` stands in
//! its row of `MANAGERS`.

pub mod answers;
pub mod routes;

use std::{path::PathBuf, time::Duration};

/// A program and its first arguments.
pub type Words = &'static [&'static str];

#[derive(Debug)]
pub struct Client {
    /// The MANAGER of `--service MANAGER:NAME`.
    pub key: &'static str,
    /// `None` for a process that only looks like the manager.
    pub route: fn(&Clues) -> Option<Route>,
    pub services: Services,
    /// The ids of the services follow these words, and those of `stop` and `restart`.
    pub pids: Words,
    /// Whether `pids` answers for all services, and takes no id.
    pub lists_all_pids: bool,
    /// The PIDs of the main processes of these ids. `None` if the text is no such answer.
    pub read_pids: fn(&str, &[&str]) -> Option<Vec<i32>>,
    /// Each is run in turn, and only the last has to succeed.
    pub stop: &'static [Words],
    pub restart: &'static [Words],
    /// A COMMAND that is the last program of `restart` with one of these asks for a restart.
    pub restart_verbs: Words,
    /// Where the output of the service with this id can be read.
    pub log: fn(&Route, &str) -> String,
}

/// How to learn which services there are.
#[derive(Debug)]
pub enum Services {
    /// The manager's process has a single one, and works in its directory.
    OneInItsDirectory,
    Listed {
        /// The command that lists at least the service of this name, or all.
        words: fn(Option<&str>) -> Vec<String>,
        /// `None` if the text is no such list.
        read: fn(&str) -> Option<Vec<Entry>>,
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

/// What points a client at one running manager.
#[derive(Clone, Debug, Default)]
pub struct Route {
    /// They follow the name of the program.
    pub options: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    /// A file that the client is to read, with the option that names it, if that file exists.
    pub settings: Option<(&'static str, PathBuf)>,
    /// For `Services::OneInItsDirectory`.
    pub service: Option<Entry>,
}

/// One service, or one instance of it, with one main process at most.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// What the client is given. It can be taken for no option and no pattern.
    pub id: String,
    /// What a user may call it. Several entries may share a name.
    pub names: Vec<String>,
    /// The file that the manager runs, if that has to exist before a start.
    pub program: Option<PathBuf>,
    /// Why the manager would not start it.
    pub cannot_start: Option<String>,
    /// It counts as running, although the manager knows of no process.
    pub has_no_main_process: bool,
    /// Its manager listens for it, and hands it each connection.
    pub has_no_listener: bool,
    /// How long the manager waits before it sends KILL.
    pub kills_after: Option<Duration>,
}

impl Client {
    /// The program that restarts a service.
    pub fn program(&self) -> &'static str {
        self.restart[self.restart.len() - 1][0]
    }
}
