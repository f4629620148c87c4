//! Acting on the system, and waiting for it.

use super::{PidRef, random};
use crate::model::{
    Claim, Exit, Fact, Gate, Id, Launch, Note, Pid, Process, Received, Signal, Surroundings,
};
use std::{
    ffi::{OsStr, OsString},
    io,
    time::Duration,
};

pub trait Control {
    /// The time since gracestop started.
    fn now(&self) -> Duration;

    /// Sleeps until something happens, or for `timeout`. It may wake early with nothing.
    /// Signals come first in the result.
    fn wait(&mut self, timeout: Duration, for_answer: bool) -> Fact<Vec<Wake>>;

    /// Whether this process's exit will be a `Wake`. If not, it has to be polled.
    fn watch(&mut self, process: &PidRef, id: Id) -> bool;

    /// Does `work` beside the caller, after all earlier work, and then gives `Wake::WorkDone`.
    fn in_background(&mut self, work: Box<dyn FnOnce() + Send>);

    /// Signals whoever has this PID now.
    fn kill(&mut self, pid: Pid, signal: Signal) -> Fact<()>;

    /// Marks whoever has each process's PID now.
    fn mark(&mut self, processes: &[&Process], mark: Mark) -> Vec<Fact<()>>;

    /// Starts a program as if gracestop were not in between. It gets TERM if gracestop is killed.
    fn start_command(&mut self, program: &OsStr, args: &[OsString]) -> io::Result<Started>;

    /// Finds out whether this gate could be made. The error says what is missing.
    fn rehearse_gate(&mut self, gate: &Gate) -> Result<(), String>;

    /// Makes the gate, or moves the one that stands and renews its lease. After an error there is
    /// none.
    fn set_gate(&mut self, gate: &Gate) -> Result<(), String>;

    /// Fails with the PID of another restart that has claimed the service.
    fn claim(&mut self, claim: &Claim, user_of: &dyn Fn(Pid) -> Option<u32>) -> Result<(), Pid>;

    /// Tries all that `launch` needs, and returns what COMMAND will start with.
    fn rehearse(&mut self, launch: &Launch) -> Result<Surroundings, Note>;

    /// Starts what was rehearsed so that it outlives gracestop, which adopts its orphans meanwhile.
    fn launch(&mut self) -> Result<Pid, Note>;

    /// These two are for the release that has been launched.
    fn write_pidfile(&mut self, pid: Pid) -> Result<(), Note>;

    fn end_of_log(&mut self) -> Vec<u8>;

    /// Starts a shell command as the leader of a new process group.
    fn start_hook(&mut self, script: &OsStr, targets: &[Pid]) -> io::Result<Pid>;

    /// As `start_hook`, but what it writes is kept for `output_of_check`.
    fn start_check(&mut self, script: &OsStr, targets: &[Pid]) -> io::Result<Pid>;

    /// The end of what the latest check has written.
    fn output_of_check(&mut self) -> Vec<u8>;

    /// Sends a GET beside all other work, and then gives `Wake::Fetched`.
    fn fetch(&mut self, url: &str, timeout: Duration);

    fn kill_group(&mut self, leader: Pid);

    fn has_children(&self) -> bool;

    /// Suspends gracestop, if it is in the foreground of a terminal.
    fn suspend(&mut self);

    /// Lets signals act as they did at the start, and returns those that came since the last
    /// `wait`.
    fn stop_catching(&mut self) -> Vec<Wake>;
}

pub struct Started {
    pub command: Pid,
    /// A child of gracestop that only watches for signals.
    pub witness: Option<Pid>,
    /// Whether gracestop will become the parent of the command's orphans.
    pub adopts_orphans: bool,
}

#[derive(Debug)]
pub enum Wake {
    Signal(Received),
    /// A line was typed, or the input ended.
    Answer(String),
    /// One of gracestop's own children has changed.
    Child(Pid, ChildChange),
    /// These targets are gone.
    Exits(Vec<Id>),
    WorkDone,
    /// The status of the answer, or why there was none.
    Fetched(Result<u16, String>),
}

#[derive(Clone, Copy, Debug)]
pub enum ChildChange {
    /// It has been reaped, so its PID may be reused.
    Ended(Exit),
    /// By TSTP, as on Ctrl-Z.
    Suspended,
}

/// A number that is put on a process, has no effect on it, and passes to all that it starts.
/// It proves whose descendant an orphan is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark(pub u64);

impl Mark {
    /// Far from the values that people and defaults give a limit.
    pub fn random() -> Mark {
        Mark((1 << 62) | (random() >> 2))
    }
}
