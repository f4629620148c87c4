//! gracestop's own children: hooks, and the command of `run`.

use super::raw;
use crate::model::{Exit, Pid, Signal};
use rustix::process::{self, WaitId, WaitIdOptions, WaitOptions};
use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

/// A child that `reap` has not reported yet. Until then its PID cannot be reused, so the owner
/// must drop this when it is reported.
pub struct Child(Pid);

impl Child {
    /// Starts a program as if gracestop were not in between.
    pub fn command(program: &OsStr, args: &[OsString]) -> io::Result<Child> {
        raw::spawn(Command::new(program).args(args), true).map(Child::of)
    }

    pub fn hook(script: &OsStr, pids: &[Pid]) -> io::Result<Child> {
        let pids: Vec<String> = pids.iter().map(Pid::to_string).collect();
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(script).env("GRACESTOP_PIDS", pids.join(" "));
        raw::spawn(shell.stdin(Stdio::null()).stdout(io::stderr()).process_group(0), false).map(Child::of)
    }

    fn of(child: std::process::Child) -> Child {
        Child(Pid::new(child.id()).expect("a child has a PID"))
    }

    pub fn pid(&self) -> Pid {
        self.0
    }

    pub fn forward(&self, signal: Signal) {
        let _ = raw::kill(self.0, Some(signal));
    }

    /// Kills a hook, which leads a process group of its own.
    pub fn kill_group(self) {
        if let Some(group) = process::Pid::from_raw(self.0.get()) {
            let _ = process::kill_process_group(group, process::Signal::KILL);
        }
    }
}

pub enum Change {
    Ended(Exit),
    /// By TSTP, as on Ctrl-Z.
    Suspended,
}

/// Collects every child that has ended, adopted ones too.
pub fn reap() -> Vec<(Pid, Change)> {
    let next = || process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED).ok().flatten();
    let changes = std::iter::from_fn(next).filter_map(|(pid, status)| {
        let change = match (status.exit_status(), status.terminating_signal(), status.stopping_signal()) {
            (Some(code), ..) => Change::Ended(Exit::Code(code as u8)),
            (_, Some(signal), _) => Change::Ended(Exit::Signal(Signal::reported(signal))),
            (.., Some(libc::SIGTSTP)) => Change::Suspended,
            _ => return None,
        };
        Some((Pid::new(pid.as_raw_nonzero().get())?, change))
    });
    changes.collect()
}

pub fn any() -> bool {
    process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
        .is_ok()
}
