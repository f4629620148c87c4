//! gracestop's own children: hooks, and the command of `run`.

use super::{ChildChange, raw};
use crate::model::{Exit, Pid};
use rustix::process::{self, WaitId, WaitIdOptions, WaitOptions};
use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

pub fn start_command(program: &OsStr, args: &[OsString]) -> io::Result<Pid> {
    raw::spawn(
        Command::new(program).args(args),
        raw::ClosedStreams::CloseAgain,
    )
}

pub fn start_hook(script: &OsStr, targets: &[Pid]) -> io::Result<Pid> {
    let targets: Vec<String> = targets.iter().map(Pid::to_string).collect();
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(script);
    shell.env("GRACESTOP_PIDS", targets.join(" "));
    shell.stdin(Stdio::null()).stdout(io::stderr());
    shell.process_group(0);
    raw::spawn(&mut shell, raw::ClosedStreams::LeaveOpen)
}

pub fn kill_group(leader: Pid) {
    if let Some(group) = process::Pid::from_raw(leader.get()) {
        let _ = process::kill_process_group(group, process::Signal::KILL);
    }
}

/// Collects every child that has ended, adopted ones too.
pub fn reap() -> Vec<(Pid, ChildChange)> {
    let mut changes = Vec::new();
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
