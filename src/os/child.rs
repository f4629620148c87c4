//! gracestop's own children: hooks, checks, and the command of `run`.

use super::{ChildChange, TAIL_SIZE, null_input, pipe, raw, witness::Witness};
use crate::model::{Exit, Pid, Reach, ScriptRole};
use nix::unistd;
use rustix::process::{
    WaitId, WaitIdOptions, WaitOptions, {self},
};
use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{
        Read, {self},
    },
    os::unix::process::CommandExt,
    process::Command,
    sync::{Arc, Mutex},
};

/// Another thread holds this while it spawns a child. If the program cannot be run, the standard
/// library waits for the child, and panics if that has been reaped already.
pub static SPAWNING: Mutex<()> = Mutex::new(());

pub fn start_command(
    program: &OsStr,
    args: &[OsString],
    witness: Option<&Witness>,
) -> io::Result<Pid> {
    raw::spawn(
        Command::new(program).args(args),
        raw::ClosedStreams::CloseAgain,
        witness.map(|witness| Arc::clone(&witness.link)),
    )
}

pub fn start_script(
    script: &OsStr,
    targets: &[Pid],
    role: ScriptRole,
) -> io::Result<(Pid, Option<Captured>)> {
    let targets: Vec<String> = targets.iter().map(Pid::to_string).collect();
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(script);
    shell.env("GRACESTOP_PIDS", targets.join(" "));
    shell.stdin(null_input()?).stdout(io::stderr());
    shell.process_group(0);

    let mut captured = None;
    if role == ScriptRole::Check {
        let (pipe, writing) = pipe()?;
        shell.stdout(writing.try_clone()?).stderr(writing);
        captured = Some(Captured {
            pipe,
            end: Vec::new(),
        });
    }
    let pid = raw::spawn(&mut shell, raw::ClosedStreams::LeaveOpen, None)?;
    Ok((pid, captured))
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
        // It ends in "would block" once the pipe is empty.
        let _ = (&self.pipe).take(AT_ONCE).read_to_end(&mut self.end);
        self.end.drain(..self.end.len().saturating_sub(TAIL_SIZE));
    }
}

pub fn kill_group(leader: Pid) {
    if let Some(group) = process::Pid::from_raw(leader.get()) {
        let _ = process::kill_process_group(group, process::Signal::KILL);
    }
}

/// For another thread than that of the main loop, which may come first.
pub fn wait_for(child: Pid) {
    let _ = process::waitpid(process::Pid::from_raw(child.get()), WaitOptions::empty());
}

/// A signal to gracestop's process group has had this reach.
pub fn own_group(command: Option<Pid>) -> Reach {
    // Not rustix here: it takes a group for granted, and one outside the PID namespace is 0.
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
    let Ok(_no_spawn) = SPAWNING.try_lock() else {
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
        changes.push((pid, change));
    }
    changes
}

/// In doubt, gracestop has a child.
pub fn any() -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::All, options).err() != Some(rustix::io::Errno::CHILD)
}
