//! gracestop's own children: hooks, checks, and the command of `run`.

use super::{ChildChange, TAIL_SIZE, lock, null_input, pipe, raw};
use crate::model::{Escaped, Exit, Pid, Reach, Run, Script, ScriptRole};
use nix::unistd;
use rustix::process::{self, WaitId, WaitIdOptions, WaitOptions};
use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io::{self, Read},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

/// The children that another thread than the main loop waits for, each with its status if the loop
/// has reaped it first.
static AWAITED: Mutex<BTreeMap<Pid, Option<Exit>>> = Mutex::new(BTreeMap::new());

/// The command of `run`. Its directory is looked up now.
pub fn command_for(plan: &Run) -> io::Result<Command> {
    let mut command = Command::new(&plan.program);
    command.args(&plan.args);
    if let Some(directory) = &plan.directory {
        let directory = working_directory(Some(directory))?;
        command.current_dir(&directory).env("PWD", &directory);
    }
    Ok(command)
}

/// Returns this directory, or else gracestop's own, without links. Most programs use their directory by its
/// whole path, so that must be open to them too.
pub fn working_directory(given: Option<&Path>) -> io::Result<PathBuf> {
    let path = match given {
        Some(given) => given.to_owned(),
        None => env::current_dir().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("it has been deleted"),
            _ => error,
        })?,
    };
    let real = fs::metadata(path.join(".")).and_then(|_| path.canonicalize());
    real.map_err(|error| io::Error::other(format!("{}: {error}", Escaped::of(&path))))
}

/// The command for a script. What a check writes is captured.
pub fn shell_for(script: &Script) -> io::Result<(Command, Option<Captured>)> {
    let pids = Vec::from_iter(script.pids.iter().map(Pid::to_string));
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(&script.text);
    shell.env("GRACESTOP_PIDS", pids.join(" "));
    shell.stdin(null_input()?).stdout(io::stderr());
    shell.process_group(0);
    if script.role == ScriptRole::Hook {
        return Ok((shell, None));
    }

    let (pipe, writing) = pipe()?;
    shell.stdout(writing.try_clone()?).stderr(writing);
    let end = Vec::new();
    Ok((shell, Some(Captured { pipe, end })))
}

pub fn start_shell(mut shell: Command) -> io::Result<Pid> {
    raw::spawn(&mut shell)
}

/// What a child writes.
pub struct Captured {
    pipe: File,
    pub end: Vec<u8>,
}

impl Captured {
    /// Makes room in the pipe, and keeps the end of what has come so far.
    pub fn read(&mut self) {
        const AT_ONCE: u64 = 1 << 20;
        // The read ends in "would block" once the pipe is empty.
        let _ = (&self.pipe).take(AT_ONCE).read_to_end(&mut self.end);
        self.end.drain(..self.end.len().saturating_sub(TAIL_SIZE));
    }
}

pub fn kill_group(leader: Pid) {
    if let Some(group) = process::Pid::from_raw(leader.get()) {
        let _ = process::kill_process_group(group, process::Signal::KILL);
    }
}

/// This is for a thread other than the main loop's, which must then call `wait_for`.
pub fn spawn_awaited(spawn: impl FnOnce() -> io::Result<Pid>) -> io::Result<Pid> {
    // Nothing is reaped meanwhile. If the program cannot be run, the standard library waits for the
    // child, and panics if that has been reaped already.
    let mut awaited = lock(&AWAITED);
    let spawned = spawn();
    awaited.extend(spawned.iter().map(|&child| (child, None)));
    drop(awaited);
    raw::wake();
    spawned
}

pub fn wait_for(child: Pid) -> io::Result<Exit> {
    let pid = process::Pid::from_raw(child.get()).expect("a child has a PID");
    let until_it_exits = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let _ = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(pid), until_it_exits));

    let mut awaited = lock(&AWAITED);
    let exit = match awaited.remove(&child).flatten() {
        Some(exit) => Ok(exit),
        None => process::waitpid(Some(pid), WaitOptions::empty())
            .map(|it| Exit::from_wait_status(it.expect("it has waited").1.as_raw())),
    };
    drop(awaited);
    raw::wake();
    Ok(exit?)
}

/// A signal to gracestop's process group has had this reach.
pub fn own_group(command: Option<Pid>) -> Reach {
    // rustix would not do here: it takes a group for granted, and one outside the PID namespace is 0.
    let own = unistd::getpgrp();
    let group_of = |pid: Pid| unistd::getpgid(Some(unistd::Pid::from_raw(pid.get())));
    Reach::Group {
        id: Pid::new(own.as_raw()),
        has_command: command.is_some_and(|command| group_of(command) == Ok(own)),
    }
}

/// Collects every child that has ended, adopted ones too.
pub fn reap() -> Vec<(Pid, ChildChange)> {
    let mut changes = Vec::new();
    // The thread that holds it wakes the loop afterwards.
    let Ok(mut awaited) = AWAITED.try_lock() else {
        return changes;
    };
    while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
        let change = if status.exited() || status.signaled() {
            ChildChange::Ended(Exit::from_wait_status(status.as_raw()))
        } else if status.stopping_signal() == Some(libc::SIGTSTP) {
            ChildChange::Suspended
        } else {
            continue;
        };
        let pid = Pid::new(pid.as_raw_nonzero().get()).expect("a child has a PID");
        match (awaited.get_mut(&pid), change) {
            (Some(status), ChildChange::Ended(exit)) => *status = Some(exit),
            _ => changes.push((pid, change)),
        }
    }
    changes
}

/// In doubt, gracestop has a child.
pub fn any() -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::All, options).err() != Some(rustix::io::Errno::CHILD)
}
