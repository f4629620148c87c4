//! What the system can say about a process.

use crate::model::{Pid, SignalSet};
use std::{
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::PathBuf,
    sync::OnceLock,
    time::Duration,
};

/// A fact, or the reason that it is not known. Only `Fault::Gone` says that a process is gone.
pub type Fact<T> = Result<T, Fault>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Gone,
    /// This user may not see it.
    Hidden,
    /// This system cannot do the named thing.
    Unsupported(&'static str),
    /// A call failed; the text says which, and why.
    Failed(String),
    /// Reading the named thing did not return in time.
    Stalled(&'static str),
    /// Nobody has asked for it.
    NotRead,
}

impl Fault {
    /// Whether something went wrong, as opposed to the system's usual refusals.
    pub fn is_failure(&self) -> bool {
        matches!(self, Fault::Failed(_) | Fault::Stalled(_))
    }
}

/// Returns `None` for what this system or user cannot tell. Only a failure stays an error.
pub fn if_known<T>(fact: Fact<T>) -> Fact<Option<T>> {
    match fact {
        Err(fault) if fault.is_failure() => Err(fault),
        fact => Ok(fact.ok()),
    }
}

pub fn unless_gone<T>(fact: Fact<T>) -> Fact<Option<T>> {
    match fact {
        Err(Fault::Gone) => Ok(None),
        fact => fact.map(Some),
    }
}

/// Keeps what `read` gives the first time that it succeeds. The read is not made inside the cell, where
/// a stall would block every other thread.
pub fn remembered<T>(cell: &OnceLock<T>, read: impl FnOnce() -> Fact<T>) -> Fact<&T> {
    if let Some(known) = cell.get() {
        return Ok(known);
    }
    let value = read()?;
    Ok(cell.get_or_init(|| value))
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::Gone => f.write_str("the process is gone"),
            Fault::Hidden => f.write_str("permission denied"),
            Fault::Unsupported(what) => write!(f, "{what} is not supported on this system"),
            Fault::Failed(cause) => f.write_str(cause),
            Fault::Stalled(what) => write!(f, "reading {what} stalls"),
            Fault::NotRead => f.write_str("it was not read"),
        }
    }
}

impl std::error::Error for Fault {}

/// Identifies a pipe or a socket.
pub type Inode = u64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    /// The kernel's name for it, cut to 15 bytes.
    pub comm: Vec<u8>,
    /// The letter that `ps` shows.
    pub state: char,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    pub session: Option<Pid>,
    /// The process leads a session with a terminal. When it exits, the kernel hangs up on the foreground.
    pub controls_terminal: bool,
    pub threads: u32,
    /// When the process started, by `Procs::clock`.
    pub start: Duration,
    pub cpu: Duration,
    pub kernel_thread: bool,
    pub exiting: bool,
    /// The process has not run a program of its own since it was forked.
    pub is_fork: bool,
    /// The layout is `None` where the addresses are hidden from this user, or are not random.
    pub layout: Option<Layout>,
}

/// The random addresses that a program got when it started. Only its forks have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub code: u64,
    pub stack: u64,
}

impl Stat {
    pub fn main_thread_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }

    /// A JVM shows Z while its other threads still keep its ports open.
    pub fn gone(&self) -> bool {
        self.main_thread_ended() && self.threads <= 1
    }
}

/// What a thread is doing. A process is as active as its most active thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Suspended,
    Asleep,
    /// The thread is on a CPU, waits for one, or is busy in the kernel. It may be in the middle of a fork.
    Running,
}

impl Activity {
    /// `state` is the letter that `ps` shows.
    pub fn of(state: char) -> Activity {
        match state {
            'T' | 't' | 'Z' | 'X' => Activity::Suspended,
            'S' | 'I' => Activity::Asleep,
            _ => Activity::Running,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The process that this id belongs to: another one, if the id is a thread's.
    pub process: Pid,
    /// The effective user and group.
    pub uid: u32,
    pub gid: u32,
    /// Whether the process lives in another PID namespace.
    pub contained: bool,
    /// The PID by which the process goes in its own namespace.
    pub inner_pid: Pid,
    pub masks: Option<Masks>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Masks {
    pub caught: SignalSet,
    pub ignored: SignalSet,
    /// The signals that the main thread blocks.
    pub blocked: SignalSet,
}

/// What the jars show that a JVM has open.
#[derive(Clone, Debug, Default)]
pub struct Jars {
    /// One that has been written over since the JVM started.
    pub rewritten: Option<PathBuf>,
    pub is_spring_boot: bool,
}

/// A process's arguments: any bytes, of any length.
#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    raw: Vec<u8>,
    /// A hash of the whole, once only its start is kept.
    whole: Option<u64>,
}

impl PartialEq for CommandLine {
    fn eq(&self, other: &CommandLine) -> bool {
        match (self.whole, other.whole) {
            (None, None) => self.raw == other.raw,
            _ => self.hash() == other.hash(),
        }
    }
}

impl CommandLine {
    const KEPT: usize = 16 * 1024;

    /// Arguments can take megabytes. The start says what kind of program a process runs, and whoever
    /// needs the rest reads it again.
    pub fn shorten(&mut self) {
        if self.raw.len() > CommandLine::KEPT {
            self.whole = Some(self.hash());
            self.raw = self.raw[..CommandLine::KEPT].to_vec();
        }
    }

    pub fn is_whole(&self) -> bool {
        self.whole.is_none()
    }

    fn hash(&self) -> u64 {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        self.whole.unwrap_or_else(|| hasher.hash_one(&self.raw))
    }

    /// Each argument in `raw` ends in NUL.
    pub fn new(mut raw: Vec<u8>) -> CommandLine {
        while raw.last() == Some(&0) {
            raw.pop();
        }
        CommandLine { raw, whole: None }
    }

    pub fn args(&self) -> impl Iterator<Item = &[u8]> {
        self.raw.split(|&byte| byte == 0)
    }

    /// The arguments joined by spaces, which is what patterns are matched against.
    pub fn joined(&self) -> Vec<u8> {
        let nul_as_space = |&byte: &u8| if byte == 0 { b' ' } else { byte };
        self.raw.iter().map(nul_as_space).collect()
    }
}

/// The variables that a process was started with. They are as secret as arguments.
pub struct Environment(Vec<u8>);

impl Environment {
    /// Each entry in `raw` ends in NUL.
    pub fn new(raw: Vec<u8>) -> Environment {
        Environment(raw)
    }

    /// Each entry is `KEY=VALUE`.
    pub fn entries(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == 0)
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.entries()
            .find_map(|entry| entry.strip_prefix(key.as_bytes())?.strip_prefix(b"="))
    }
}
