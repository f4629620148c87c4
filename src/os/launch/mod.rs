//! Starting the new release, and the files that go with it.

mod account;
mod links;
mod log;
mod pidfile;
mod program;

use super::{back_end, null_input, raw};
use crate::model::{Code, Escaped, Launch, Note, Pid, Surroundings, redact};
use account::Account;
use log::Log;
use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs::{
        File, {self},
    },
    io,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

/// The new release. All that its start needs is found and opened before the old one is signalled.
pub struct Release {
    launch: Launch,
    account: Account,
    variables: BTreeMap<OsString, OsString>,
    stdin: File,
    log: Option<Arc<Log>>,
    /// Where its part of the log begins, once it has been started.
    log_start: Option<u64>,
}

impl Release {
    pub fn new(launch: &Launch) -> Result<Release, Note> {
        let account = Account::find(launch.user.as_deref())?;
        let program = launch.program.as_encoded_bytes();
        Ok(Release {
            launch: launch.clone(),
            variables: account.variables(&launch.kept_variables),
            account,
            stdin: null_input().map_err(|error| cannot_run(program, error))?,
            log: None,
            log_start: None,
        })
    }

    /// Tries all that `start` will do, and opens the log. Returns what COMMAND will start with.
    pub fn rehearse(&mut self) -> Result<Surroundings, Note> {
        let directory = self.account.act(working_directory).map_err(|error| {
            let message = format!("cannot start COMMAND in the working directory: {error}");
            Note::new(Code::Command, message)
        })?;
        for words in self.launch.commands() {
            self.rehearse_command(&words)
                .map_err(|error| cannot_run(words[0], error))?;
        }
        self.open_log()
            .map_err(|error| cannot_write("log", &self.launch.log, error))?;
        self.with_pidfile(pidfile::rehearse)?;

        let names = self.variables.keys().map(|name| name.as_encoded_bytes());
        Ok(Surroundings {
            limits: back_end::inherited_limits(),
            variables: names
                .chain(self.launch.assigned_variables())
                .map(Vec::from)
                .collect(),
            directory: Some(directory),
        })
    }

    fn rehearse_command(&self, words: &[&[u8]]) -> io::Result<()> {
        let words = Vec::from_iter(words.iter().map(|word| word.to_vec()));
        let find = move || program::find(&Vec::from_iter(words.iter().map(Vec::as_slice)));
        program::try_to_load(&self.account.act(find)?, self.account.ids())
    }

    fn open_log(&mut self) -> io::Result<()> {
        let path = self.launch.log.clone();
        let earlier = self.log.clone();
        let log = self.account.act(move || Log::open(&path, earlier))?;
        self.log = Some(log);
        self.with_log(Log::check_room)
    }

    pub fn start(&mut self) -> Result<Pid, Note> {
        let log_start = self.with_log(Log::size).unwrap_or(0);
        // Where orphans cannot be adopted, a daemon is found only if it matches.
        let _ = back_end::adopt_orphans();
        let program = self.launch.program.as_encoded_bytes();
        let pid = self.spawn().map_err(|error| cannot_run(program, error))?;
        self.log_start = Some(log_start);
        Ok(pid)
    }

    fn spawn(&self) -> io::Result<Pid> {
        let log = &self.log.as_ref().ok_or(io::ErrorKind::NotFound)?.writer;
        let mut command = Command::new(&self.launch.program);
        command.args(&self.launch.args);
        command.env_clear().envs(&self.variables);
        command.stdin(self.stdin.try_clone()?);
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        raw::spawn_detached(&mut command, self.account.ids())
    }

    pub fn write_pidfile(&self, pid: Pid) -> Result<(), Note> {
        self.with_pidfile(move |path| pidfile::write(path, pid))
    }

    /// What cannot be read here only costs a hint.
    pub fn end_of_log(&self) -> Vec<u8> {
        let start = self.log_start.unwrap_or(u64::MAX);
        self.with_log(move |log| log.tail(start))
            .unwrap_or_default()
    }

    fn with_log<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Log) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let log = self.log.clone().ok_or(io::ErrorKind::NotFound)?;
        self.account.act(move || work(&log))
    }

    fn with_pidfile(
        &self,
        work: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Note> {
        let Some(path) = &self.launch.pidfile else {
            return Ok(());
        };
        let owned = path.clone();
        let result = self.account.act(move || work(&owned));
        result.map_err(|error| cannot_write("write-pidfile", path, error))
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        if self.log_start.is_none() {
            let _ = self.with_log(Log::remove_if_unused);
        }
    }
}

/// Most programs use their directory by its whole path, so that must be open to them too.
fn working_directory() -> io::Result<PathBuf> {
    let path = env::current_dir().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("it has been deleted"),
        _ => error,
    })?;
    match fs::metadata(path.join(".")) {
        Ok(_) => Ok(path),
        Err(error) => Err(io::Error::other(format!("{}: {error}", Escaped::of(&path)))),
    }
}

fn cannot_run(program: &[u8], error: io::Error) -> Note {
    Note::new(Code::Command, redact::cannot_run(program, error))
}

fn cannot_write(option: &str, path: &Path, error: io::Error) -> Note {
    let path = Escaped::of(path);
    Note::new(
        Code::File,
        format!("cannot write --{option} {path}: {error}"),
    )
}
