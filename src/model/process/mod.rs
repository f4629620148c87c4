//! What was read about one process, and what follows from it.

pub mod diagnosis;
pub mod facts;
pub mod handling;
mod label;
pub mod pid;
pub mod signal;
pub mod spared;
pub mod surroundings;

use super::{CommandLine, Escaped, Fact, Fault, Inode, Pid, Stat, Status};
use crate::programs::{
    interpreters::{self, Operand},
    kinds::{
        self, BYSTANDERS, COMM_LENGTH, LAUNCHERS, MULTI_CALL, SHELLS, WRAPPERS, file_name,
        first_word, is_among,
    },
    managers::{MANAGERS, Manager},
};
use std::{fmt, path::PathBuf, time::Duration};

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: Pid,
    pub stat: Stat,
    pub status: Status,
    pub age: Duration,
    pub suspended: bool,
    pub may_signal: bool,
    /// The process's executable, if that can be seen. The file may have been replaced since.
    pub exe: Option<PathBuf>,
    /// Reading this is the most likely to stall, so it is `Fault::NotRead` unless it is needed.
    pub command: Fact<CommandLine>,
    /// `note_command` sets the label, if the arguments could be read.
    pub label: Option<Vec<u8>>,
    pub stdin: Stdin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stdin {
    Pipe(Inode),
    Terminal,
    Other,
    /// This user or this system cannot see it.
    Unseen,
}

impl Process {
    /// Whether both were read from the same process, and not only under the same PID.
    pub fn is_same(&self, other: &Process) -> bool {
        self.pid == other.pid && self.stat.start == other.stat.start
    }

    /// Within one tick of the clock, the order of the PIDs decides.
    pub fn is_older_than(&self, other: &Process) -> bool {
        self.stat.start < other.stat.start
            || self.stat.start == other.stat.start && other.pid.came_after(self.pid)
    }

    pub fn exe_name(&self) -> Option<&[u8]> {
        Some(file_name(self.exe.as_ref()?.as_os_str().as_encoded_bytes()))
    }

    /// The name never comes from the arguments.
    pub fn name(&self) -> Escaped<'_> {
        Escaped(self.exe_name().unwrap_or(&self.stat.comm))
    }

    /// What messages call it.
    pub fn label(&self) -> Escaped<'_> {
        self.label.as_deref().map_or(self.name(), Escaped)
    }

    /// Whether only the start of its arguments is kept.
    pub fn is_shortened(&self) -> bool {
        matches!(&self.command, Ok(command) if !command.is_whole())
    }

    /// The pipe on its stdin.
    pub fn reads(&self) -> Option<Inode> {
        match self.stdin {
            Stdin::Pipe(pipe) => Some(pipe),
            _ => None,
        }
    }

    /// The name that it was started under.
    pub fn called(&self) -> Option<&[u8]> {
        let first = self.command.as_ref().ok()?.args().next()?;
        // A path with a space in it is not a title with several words.
        let is_path = self.exe_name() == Some(file_name(first));
        let name = if is_path {
            file_name(first)
        } else {
            kinds::first_word(first)
        };
        (!name.is_empty()).then_some(name)
    }

    /// The program that it runs: `sh` for busybox's shell.
    pub fn program(&self) -> &[u8] {
        let applet = || self.command.as_ref().ok()?.args().nth(1);
        let own_name = |name: &&[u8]| !is_among(MULTI_CALL, name);
        (self.exe_name().filter(own_name))
            .or_else(|| self.called().filter(own_name))
            .or_else(|| self.called().and_then(|_| applet()).filter(own_name))
            .unwrap_or(&self.stat.comm)
    }

    /// Whether only the arguments can tell what kind of program this is.
    pub fn kind_needs_command(&self) -> bool {
        match self.exe_name() {
            Some(exe) => is_among(MULTI_CALL, exe) || self.is_shell() && self.may_read_terminal(),
            None => true,
        }
    }

    fn may_read_terminal(&self) -> bool {
        matches!(self.stdin, Stdin::Terminal | Stdin::Unseen)
    }

    pub fn is_shell(&self) -> bool {
        is_among(SHELLS, self.program())
    }

    pub fn is_interactive_shell(&self) -> bool {
        self.is_shell() && self.may_read_terminal() && self.operand() == Ok(Some(Operand::Nothing))
    }

    pub fn is_launcher(&self) -> bool {
        is_among(LAUNCHERS, self.program())
    }

    pub fn is_shell_or_launcher(&self) -> bool {
        self.is_shell() || self.is_launcher()
    }

    /// Whether the process only starts the real program, and exits with that.
    pub fn is_wrapper(&self) -> bool {
        self.is_shell_or_launcher() || self.is_one_of(WRAPPERS)
    }

    /// Whether `--name` would select it under one of these names.
    pub fn is_one_of(&self, names: &[&str]) -> bool {
        names
            .iter()
            .any(|name| self.is_named(name.as_bytes()) == Ok(true))
    }

    pub fn is_bystander(&self) -> bool {
        self.goes_by_one_of(BYSTANDERS)
    }

    /// Whether its program, or the name that it was started under, is one of these.
    pub fn goes_by_one_of(&self, programs: &[&str]) -> bool {
        let names = [Some(self.program()), self.called()];
        programs
            .iter()
            .any(|known| names.contains(&Some(known.as_bytes())))
    }

    /// What the process runs, if it is an interpreter.
    pub fn operand(&self) -> Fact<Option<Operand<'_>>> {
        let program = self.program();
        let command = self.command.as_ref().map_err(Fault::clone)?;
        // busybox is given the name of its applet.
        let args = || command.args().skip(1).skip_while(|&arg| arg == program);
        // After a `#!` line, the kernel names the process for its script.
        let comm = &self.stat.comm;
        let is_its_name = |path: &[u8]| comm != program && kinds::is_comm_of(file_name(path), comm);

        Ok(match interpreters::operand(program, args()) {
            Some(Operand::Guess(path)) if is_its_name(path) => Some(Operand::Script(path)),
            Some(operand) => Some(operand),
            None => {
                let first = args().find(|arg| !arg.starts_with(b"-"));
                first.filter(|path| is_its_name(path)).map(Operand::Script)
            }
        })
    }

    /// The file name of its script or jar, if it is an interpreter. It may be a guess.
    pub fn script(&self) -> Fact<Option<&[u8]>> {
        Ok(match self.operand()? {
            Some(Operand::Script(path) | Operand::Guess(path)) => Some(file_name(path)),
            Some(Operand::Code | Operand::Nothing) | None => None,
        })
    }

    /// Whether the two may be copies of one service. The other's arguments need not have been kept.
    pub fn runs_the_same_as(&self, other: &Process) -> bool {
        let has_same_label = self.label().0 == other.label().0;
        match self.operand() {
            // The label of such a process is only that of the interpreter.
            Ok(Some(Operand::Code)) if other.command.is_ok() => self.command == other.command,
            Ok(Some(_)) => has_same_label,
            Ok(None) | Err(_) => has_same_label || self.program() == other.program(),
        }
    }

    pub fn is_jvm(&self) -> bool {
        self.program() == b"java"
    }

    /// The test of `--name`.
    pub fn is_named(&self, name: &[u8]) -> Fact<bool> {
        let comm = &self.stat.comm[..];
        if self.exe_name() == Some(name) || name == comm && name.len() < COMM_LENGTH {
            return Ok(true);
        }
        let names = [self.called(), self.script()?, self.label.as_deref()];
        if names.contains(&Some(name)) || self.called() == Some(kinds::unbracketed(name)) {
            return Ok(true);
        }
        let is_cut_from = |name: &[u8]| kinds::is_comm_of(name, comm);
        let is_explained = self.exe.is_some() || names.into_iter().flatten().any(is_cut_from);
        if is_cut_from(name) && !is_explained {
            // Only the hidden executable could tell it from a name that starts the same.
            return Err(Fault::Hidden);
        }
        Ok(false)
    }
}

impl Manager {
    /// The manager that this process is, if it is one.
    pub fn of(process: &Process) -> Fact<Option<&'static Manager>> {
        for manager in MANAGERS {
            if manager.is(process)? {
                return Ok(Some(manager));
            }
        }
        Ok(None)
    }

    fn is(&self, process: &Process) -> Fact<bool> {
        let mut names = vec![
            process.exe_name(),
            process.called(),
            Some(first_word(&process.stat.comm)),
        ];
        if is_among(self.interpreters, process.program()) {
            names.push(process.script()?);
        }
        let is_known = |name: &[u8]| self.programs.iter().any(|known| known.as_bytes() == name);
        Ok(names.into_iter().flatten().any(is_known))
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.label(), self.pid)
    }
}
