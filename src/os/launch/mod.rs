//! Starting the new release, and the files that go with it.

mod account;
mod files;
mod program;

use super::{back_end, raw};
use crate::model::{Escaped, Launch, Note, Pid};
use account::Account;
use std::{
    io,
    path::Path,
    process::{Command, Stdio},
};

/// A release that has been started.
pub struct Release {
    pub pid: Pid,
    launch: Launch,
    account: Account,
    /// Where its part of the log begins.
    log_start: u64,
}

/// Tries all that `start` will do, and leaves no trace.
pub fn rehearse(launch: &Launch) -> Result<(), Note> {
    let account = Account::find(launch.user.as_deref())?;
    for words in launch.commands() {
        account
            .act(|| program::find(&words))
            .and_then(|path| program::try_to_load(&path, account.ids()))
            .map_err(|error| cannot_run(words[0], error))?;
    }
    account
        .act(|| files::try_log(&launch.log))
        .map_err(|error| cannot_write("log", &launch.log, error))?;
    if let Some(path) = &launch.pidfile {
        account
            .act(|| files::try_pidfile(path))
            .map_err(|error| cannot_write("write-pidfile", path, error))?;
    }
    Ok(())
}

pub fn start(launch: &Launch) -> Result<Release, Note> {
    let account = Account::find(launch.user.as_deref())?;
    let log = account
        .act(|| files::open_log(&launch.log))
        .map_err(|error| cannot_write("log", &launch.log, error))?;
    let log_start = log.metadata().map_or(0, |metadata| metadata.len());

    // Where orphans cannot be adopted, a daemon is found only if it matches.
    let _ = back_end::adopt_orphans();
    let spawn = || {
        let mut command = Command::new(&launch.program);
        command.args(&launch.args).envs(account.variables());
        command.stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        raw::spawn_detached(&mut command, account.ids())
    };
    Ok(Release {
        pid: spawn().map_err(|error| cannot_run(launch.program.as_encoded_bytes(), error))?,
        launch: launch.clone(),
        account,
        log_start,
    })
}

impl Release {
    pub fn write_pidfile(&self, pid: Pid) -> Result<(), Note> {
        let Some(path) = &self.launch.pidfile else {
            return Ok(());
        };
        self.account
            .act(|| files::write_pidfile(path, pid))
            .map_err(|error| cannot_write("write-pidfile", path, error))
    }

    /// What cannot be read here only costs a hint.
    pub fn end_of_log(&self) -> Vec<u8> {
        let read = || files::read_end(&self.launch.log, self.log_start);
        self.account.act(read).unwrap_or_default()
    }
}

fn cannot_run(program: &[u8], error: io::Error) -> Note {
    let program = Escaped(program);
    Note::new("command", format!("cannot run {program}: {error}"))
}

fn cannot_write(option: &str, path: &Path, error: io::Error) -> Note {
    let path = Escaped::of(path);
    let error = error.to_string();
    let message = format!("cannot write --{option} {path}: {}", Escaped::of(&error));
    Note::new("file", message)
}
