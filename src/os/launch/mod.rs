//! Starting the new release, and the files that go with it.

pub mod account;
pub mod client;
mod links;
mod log;
pub mod log_search;
mod pidfile;
pub mod program;
mod saved;
mod start_script;

use super::{back_end, child::working_directory, control::Release, null_input, raw, users};
use crate::{
    model::{Code, Escaped, Launch, Note, OverlapPlan, Pid, Side, Socket, Surroundings, redact},
    programs::variables::LINK_OF_CHDIR,
};
use account::Account;
use log::LogFile;
use program::Place;
use saved::Saved;
use std::{
    collections::BTreeMap,
    ffi::{CString, OsString},
    fs::File,
    io,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

/// The new release. All that its start needs is found and opened before the old one is signalled.
pub struct Prepared {
    launch: Launch,
    account: Account,
    variables: BTreeMap<OsString, OsString>,
    /// The directory in which COMMAND starts, without links, as the latest rehearsal has found it.
    directory: PathBuf,
    stdin: File,
    /// The file of stdout is the first, and that of stderr the last. Mostly there is just one.
    logs: Vec<Arc<LogFile>>,
    /// Where its part of each log begins, once it has been started.
    log_starts: Vec<u64>,
    /// The pid files as they were before an overlap, and those that have named this release since.
    saved: [Vec<Saved>; 2],
    /// Only `--overlap` has a steering and a sharing.
    pub steering: Option<back_end::Steering>,
    sharing: Option<back_end::Sharing>,
}

impl Prepared {
    pub fn new(launch: &Launch) -> Result<Prepared, Note> {
        let account = match (&launch.runner, &launch.heritage) {
            (Some(runner), _) => {
                Account::nearest_to(runner.process.status.uid, runner.process.status.gid)
            }
            (None, Some(heritage)) => Account::with_ids(heritage.ids.clone()),
            (None, None) => Account::find(launch.user.as_deref())?,
        };
        let variables = match &launch.heritage {
            Some(heritage) => heritage.variables.clone(),
            None => account.variables(&launch.kept_variables),
        };
        let program = launch.program.as_encoded_bytes();
        Ok(Prepared {
            launch: launch.clone(),
            variables,
            account,
            directory: PathBuf::new(),
            stdin: null_input().map_err(|error| cannot_run(program, error))?,
            logs: Vec::new(),
            log_starts: Vec::new(),
            saved: Default::default(),
            steering: None,
            sharing: None,
        })
    }

    /// Tries all that `start` will do, and opens the log. Returns what COMMAND will start with, unless
    /// a `run` starts it.
    pub fn rehearse(&mut self) -> Result<Option<Surroundings>, Note> {
        // A second try has a steering of its own, or none.
        self.steering = None;
        if self.launch.runner.is_some() {
            // The log is only read, to show why a release is not ready.
            let _ = self.open_logs();
            self.with_pidfile(pidfile::rehearse)?;
            return Ok(None);
        }
        let given = self.launch.start_directory().cloned();
        let directory = self
            .account
            .act(move || working_directory(given.as_deref()));
        self.directory = directory.map_err(|error| {
            let message = format!("cannot start in the working directory: {error}");
            Note::new(Code::Command, message)
        })?;
        for words in self.launch.commands() {
            self.rehearse_command(&words)
                .map_err(|error| cannot_run(words[0], error))?;
        }
        self.open_logs().map_err(|mut note| {
            if self.launch.heritage.is_some() {
                note.message += "; let it write there, or name another file with --log FILE";
            }
            note
        })?;
        self.with_pidfile(pidfile::rehearse)?;

        let names = self.variables.keys().map(|name| name.as_encoded_bytes());
        let names = names.chain(self.launch.assigned_variables());
        Ok(Some(Surroundings {
            limits: back_end::inherited_limits(),
            variables: names.map(Vec::from).collect(),
            directory: Some(self.directory.clone()),
        }))
    }

    fn place(&self) -> Place {
        Place::new(&self.directory, &self.variables)
    }

    fn setup(&self) -> io::Result<raw::Setup> {
        let mut setup = self.account.setup();
        if self.launch.start_directory().is_some() {
            setup.directory = Some(CString::new(self.directory.as_os_str().as_encoded_bytes())?);
        }
        setup.settings = self.launch.heritage.as_ref().map(|it| it.settings.clone());
        Ok(setup)
    }

    fn is_privileged(&self) -> bool {
        self.launch.commands().iter().any(|words| {
            let (name, place) = (words[0].to_vec(), self.place());
            let result = self
                .account
                .act(move || program::is_privileged(&name, &place));
            result.unwrap_or(false)
        })
    }

    fn read_pidfiles(&self) -> Vec<Saved> {
        let paths = self.launch.saved_files.clone();
        let read = || Ok(paths.into_iter().flat_map(Saved::read).collect());
        self.account.act(read).unwrap_or_default()
    }

    fn rehearse_command(&self, words: &[&[u8]]) -> io::Result<()> {
        let words = Vec::from_iter(words.iter().map(|word| word.to_vec()));
        let place = self.place();
        let find = move || {
            let words = Vec::from_iter(words.iter().map(Vec::as_slice));
            program::find(&words, &place)
        };
        program::try_to_load(&self.account.act(find)?, self.setup()?)
    }

    fn open_logs(&mut self) -> Result<(), Note> {
        let mut logs = Vec::new();
        for path in self.launch.logs() {
            let (owned, earlier) = (path.clone(), self.logs.get(logs.len()).cloned());
            let log = self.account.act(move || LogFile::open(&owned, earlier));
            logs.push(log.map_err(|error| cannot_write("the log", path, error))?);
        }
        self.logs = logs;
        for (index, path) in self.launch.logs().enumerate() {
            let room = self.with_log(index, LogFile::check_room);
            room.map_err(|error| cannot_write("the log", path, error))?;
        }
        Ok(())
    }

    /// The `line` leads to the runner, if there is one.
    pub fn start(&mut self, line: &mut back_end::Line) -> Result<Pid, Note> {
        let size = |index| self.with_log(index, LogFile::size).unwrap_or(0);
        let log_starts = (0..self.logs.len()).map(size).collect();
        let program = self.launch.program.clone();
        let failed = |error| cannot_run(program.as_encoded_bytes(), error);
        let shared = self.steering.as_ref().map_or(Vec::new(), |it| it.sockets());
        if !shared.is_empty() {
            self.sharing = Some(back_end::Sharing::start(&shared).map_err(failed)?);
        }
        let pid = if self.launch.runner.is_some() {
            line.ask_for_start(|pid| {
                self.sharing
                    .iter()
                    .try_for_each(|it| it.follow_process(pid))
            })?
        } else {
            self.spawn().map_err(failed)?
        };
        self.log_starts = log_starts;
        Ok(pid)
    }

    fn spawn(&self) -> io::Result<Pid> {
        let writer =
            |log: Option<&Arc<LogFile>>| log.ok_or(io::ErrorKind::NotFound)?.writer.try_clone();
        let mut command = Command::new(&self.launch.program);
        command.args(&self.launch.args);
        command.env_clear().envs(&self.variables);
        if let Some(given) = &self.launch.directory {
            command
                .env("PWD", &self.directory)
                .env_remove(LINK_OF_CHDIR);
            let link = std::path::absolute(given)?;
            if link != self.directory {
                command.env(LINK_OF_CHDIR, link);
            }
        }
        command.stdin(self.stdin.try_clone()?);
        command.stdout(writer(self.logs.first())?);
        command.stderr(writer(self.logs.last())?);

        if let Some(sharing) = &self.sharing {
            sharing.follow_command(&mut command);
        }
        // Where orphans cannot be adopted, a daemon is found only if it matches.
        let _ = back_end::adopt_orphans();
        raw::spawn_detached(&mut command, self.setup()?)
    }

    fn with_log<T: Send + 'static>(
        &self,
        index: usize,
        work: impl FnOnce(&LogFile) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let log = Arc::clone(&self.logs[index]);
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
        result.map_err(|error| cannot_write("--write-pidfile", path, error))
    }
}

impl Release for Prepared {
    fn write_pidfile(&mut self, pid: Pid) -> Result<(), Note> {
        self.with_pidfile(move |path| pidfile::write(path, format!("{pid}\n").as_bytes()))
    }

    /// What cannot be read here only costs a hint.
    fn end_of_log(&mut self) -> Vec<u8> {
        let tail = |(index, &start)| self.with_log(index, move |log| log.tail(start));
        let tails = self.log_starts.iter().enumerate().flat_map(tail);
        tails.flatten().collect()
    }

    fn save_start(&mut self) -> Option<PathBuf> {
        let (launch, heritage) = (self.launch.clone(), self.launch.heritage.clone()?);
        let save = move || start_script::save(&launch, &heritage);
        self.account.act(save).ok()
    }

    fn rehearse_overlap(&mut self, plan: &OverlapPlan) -> Result<(), String> {
        let is_traced_by_a_user = !plan.listeners.is_empty() && users::own() != 0;
        if is_traced_by_a_user && self.is_privileged() {
            return Err("COMMAND is setuid or has capabilities, and would lose them under a tracer that is not root".into());
        }
        let user = self.launch.runner.is_none().then(|| self.account.uid());
        self.steering = Some(back_end::Steering::new(plan, user)?);
        self.saved[Side::Old as usize] = self.read_pidfiles();
        Ok(())
    }

    fn save_pidfiles(&mut self, pids: &[Pid]) {
        let mut files = self.read_pidfiles();
        files.retain(|file| file.names_one_of(pids));
        self.saved[Side::New as usize].extend(files);
    }

    fn restore_pidfiles(&mut self, side: Side) -> Result<(), Note> {
        let restore = |saved: &Saved| {
            let owned = saved.clone();
            let result = self.account.act(move || match side {
                Side::Old => owned.restore(),
                Side::New => owned.restore_if_removed(),
            });
            result.map_err(|error| cannot_write("--pidfile", &saved.path, error))
        };
        self.saved[side as usize].iter().rev().try_for_each(restore)
    }

    fn steer(&mut self, side: Option<Side>) -> Result<(), String> {
        self.steering.as_mut().map_or(Ok(()), |it| it.steer(side))
    }

    fn stop_tracing(&mut self) -> Vec<Socket> {
        let sharing = self.sharing.take();
        sharing.map_or(Vec::new(), |it| it.stray_binds())
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        for index in self.log_starts.len()..self.logs.len() {
            let _ = self.with_log(index, LogFile::remove_if_unused);
        }
    }
}

fn cannot_run(program: &[u8], error: io::Error) -> Note {
    Note::new(Code::Command, redact::cannot_run(program, error))
}

fn cannot_write(option: &str, path: &Path, error: io::Error) -> Note {
    let path = Escaped::of(path);
    let message = format!("cannot write {option} {path}: {error}");
    Note::new(Code::File, message)
}
