//! A pinned process, and what was read about it.

use super::programs::{self, LAUNCHERS, MULTI_CALL, SHELLS, is_among};
use crate::{
    model::{CommandLine, Escaped, Fact, Fault, Inode, Pid, Stat, Status, file_name},
    os::{PidRef, Sys},
};
use std::{fmt, sync::Arc};

pub struct Process {
    pub pin: Arc<PidRef>,
    pub stat: Stat,
    pub status: Status,
    /// The file name of its executable, if that can be seen.
    pub exe: Option<Box<[u8]>>,
    /// Reading this is the most likely to stall, so it is left unread unless it is needed.
    pub command: Fact<CommandLine>,
    /// The pipe on its stdin.
    pub reads: Option<Inode>,
}

impl Process {
    /// Pins a process and then reads it. Zombies, threads and kernel threads are `Gone`.
    pub fn inspect(system: Sys, pid: Pid, with_command: bool) -> Fact<Process> {
        let (pin, stat) = PidRef::new(system, pid)?;
        if stat.gone() || stat.kernel_thread {
            return Err(Fault::Gone);
        }
        Process::read(system, Arc::new(pin), stat, with_command)
    }

    /// The same process as it is now.
    pub fn again(&self, system: Sys) -> Fact<Process> {
        Process::read(system, Arc::clone(&self.pin), self.pin.stat()?, false)
    }

    fn read(system: Sys, pin: Arc<PidRef>, stat: Stat, with_command: bool) -> Fact<Process> {
        let pid = pin.pid();
        let status = system.status(pid)?;
        if status.process != pid {
            return Err(Fault::Gone);
        }
        let exe: Option<Box<[u8]>> = match system.exe(pid) {
            Ok(path) => Some(file_name(path.as_os_str().as_encoded_bytes()).into()),
            Err(fault @ Fault::Failed(_)) => return Err(fault),
            Err(_) => None,
        };
        let needed = with_command || exe.as_ref().is_none_or(|exe| is_among(MULTI_CALL, exe));
        let command = if needed { system.command(pid) } else { Err(Fault::Hidden) };
        if command == Err(Fault::Gone) {
            return Err(Fault::Gone);
        }
        Ok(Process { pin, stat, status, exe, command, reads: system.pipe(pid, 0) })
    }

    pub fn pid(&self) -> Pid {
        self.pin.pid()
    }

    /// The name to show. It never comes from the arguments, which may hold secrets.
    pub fn name(&self) -> Escaped<'_> {
        Escaped(self.exe.as_deref().unwrap_or(&self.stat.comm))
    }

    /// The name that it was started under.
    pub fn called(&self) -> Option<&[u8]> {
        let first = self.command.as_ref().ok()?.args().next()?;
        // A path with a space in it is not a title with several words.
        let is_path = self.exe.as_deref() == Some(file_name(first));
        Some(if is_path { file_name(first) } else { programs::first_word(first) })
            .filter(|name| !name.is_empty())
    }

    /// The program that it runs: `sh` for busybox's shell.
    pub fn program(&self) -> &[u8] {
        let applet = || self.command.as_ref().ok()?.args().nth(1);
        let names = self
            .exe
            .as_deref()
            .into_iter()
            .chain(self.called())
            .chain(applet().filter(|_| self.called().is_some()));
        { names }.find(|name| !is_among(MULTI_CALL, name)).unwrap_or(&self.stat.comm)
    }

    pub fn is_shell(&self) -> bool {
        is_among(SHELLS, self.program())
    }

    pub fn is_shell_or_launcher(&self) -> bool {
        self.is_shell() || is_among(LAUNCHERS, self.program())
    }

    /// The test of `--name`.
    pub fn is_named(&self, name: &[u8]) -> Fact<bool> {
        if self.exe.as_deref() == Some(name) {
            return Ok(true);
        }
        let (command, comm) = (self.command.as_ref().map_err(Fault::clone)?, &self.stat.comm[..]);
        let names = [self.called(), programs::script(self.program(), comm, command)];
        if names.contains(&Some(name)) {
            Ok(true)
        } else if self.exe.is_some() || !programs::is_comm_of(name, comm) {
            Ok(false)
        } else if name.len() < 15 {
            Ok(true)
        } else if names.iter().flatten().any(|other| programs::is_comm_of(other, comm)) {
            Ok(false)
        } else {
            // Only the hidden executable could tell it from a name that starts the same.
            Err(Fault::Hidden)
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.pid())
    }
}
