//! Acting on the system, and waiting for it.

use super::PidRef;
use crate::model::{
    Call, Callee, Claim, Exit, Fact, Fetch, Flow, Gate, Inode, Launch, Mark, Message,
    NoLastAnswers, Note, OverlapPlan, Pid, Process, Received, Run, Script, Side, Sighting, Signal,
    Socket, Started, Surroundings, TargetId, Written,
};
use std::{
    collections::{BTreeMap, HashSet},
    ffi::CStr,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

pub trait Control: EventLoop + Signals + Children + Launcher {
    fn firewall(&mut self) -> &mut dyn Firewall;
    fn manager(&mut self) -> &mut dyn ClientCalls;
    fn line(&mut self) -> &mut dyn LineToRunner;
    /// The new release, once it has been rehearsed.
    fn release(&mut self) -> &mut dyn Release;
}

pub trait EventLoop {
    /// The time since gracestop started.
    fn now(&self) -> Duration;

    /// Sleeps until something happens, or for `timeout`. It may wake early with nothing.
    /// Signals come first in the result.
    fn wait(&mut self, timeout: Duration, for_typed_line: bool) -> Fact<Vec<Wake>>;

    /// Whether this process's exit will be a `Wake`. If not, it has to be polled.
    fn watch(&mut self, process: &PidRef, id: TargetId) -> bool;

    /// No exit that was watched for will be a `Wake` any more.
    fn unwatch_all(&mut self);
    /// Does `work` beside the caller, after all earlier work, and then gives `Wake::WorkDone`.
    fn in_background(&mut self, work: Box<dyn FnOnce() + Send>);

    /// Suspends gracestop, if it is in the foreground of a terminal.
    fn suspend(&mut self);

    /// Lets signals act as they did at the start, and returns those that came since the last
    /// `wait`.
    fn stop_catching(&mut self) -> Vec<Wake>;
}

pub trait Signals {
    /// Signals whoever has this PID now.
    fn kill(&mut self, pid: Pid, signal: Signal) -> Fact<()>;

    /// Marks whoever has each process's PID now.
    fn mark(&mut self, processes: &[&Process], mark: Mark) -> Vec<Fact<()>>;
}

/// gracestop's own children, and the GET that runs beside them.
pub trait Children {
    /// Starts a program as if gracestop were not in between. It gets TERM if gracestop is killed.
    fn start_command(&mut self, plan: &Run) -> io::Result<Started>;
    /// Starts it once more, for the caller on the line, which has it in hand before its program runs.
    fn start_command_again(&mut self, plan: &Run) -> io::Result<Pid>;

    /// Changes the name under which the kernel lists this process.
    fn rename(&mut self, name: &CStr);

    /// Starts a shell command as the leader of a new process group.
    fn start_script(&mut self, script: &Script) -> io::Result<Pid>;

    /// The end of what the latest script has written, if it is a check.
    fn output_of_script(&mut self) -> Vec<u8>;

    /// Sends a GET beside all other work, and then gives `Wake::Fetched`.
    fn fetch(&mut self, fetch: Fetch);

    fn kill_group(&mut self, leader: Pid);

    fn has_children(&self) -> bool;
}

/// The calls of a manager's client that act on a service. Each outlives gracestop, and its end is a `Wake`.
pub trait ClientCalls {
    fn start(&mut self, call: &Call) -> io::Result<Pid>;

    /// Starts a call that waits until it is let go or gracestop is gone, and until the calls that are
    /// started meanwhile have ended. If gracestop is gone, it also waits a while for the `leftovers` to exit.
    fn queue(&mut self, call: &Call, leftovers: &[Pid]);
    fn let_go(&mut self) -> io::Result<Pid>;

    /// The end of what the latest call has written.
    fn take_output(&mut self) -> Written;
}

/// Either end of the line between a `restart` and a `run`. What comes over it is a `Wake`.
pub trait LineToRunner {
    /// Opens a line to that `run`, in the place of any earlier one. The error completes its name.
    fn call(&mut self, runner: Pid) -> Result<(), String>;
    fn say(&mut self, message: &Message);
    /// A `run` takes one call at a time, and other callers wait until this.
    fn take_next_call(&mut self);
}

pub trait Firewall {
    /// Finds out whether this gate could be made. The error says what is missing.
    fn rehearse_gate(&mut self, gate: &Gate) -> Result<(), String>;

    /// Makes the gate, or moves the one that stands and renews its lease. After an error there is
    /// none.
    fn set_gate(&mut self, gate: &Gate) -> Result<(), String>;

    /// Makes the next HTTP/1.1 answer on each of these connections its last, and leaves all others
    /// alone. Each comes with whether its client waits for the head of an answer, by a reading that
    /// began after the previous call. Returns what has been seen since that call. After an error no
    /// connection is touched.
    fn give_last_answers(
        &mut self,
        flows: &BTreeMap<Flow, bool>,
    ) -> Result<Vec<(Flow, Sighting)>, NoLastAnswers>;

    /// Ends that, and returns the rest of what has been seen.
    fn end_last_answers(&mut self) -> Vec<(Flow, Sighting)>;

    /// Sends a close on those of these connections that the process holds, if it may be traced.
    fn hang_up(&mut self, holder: Pid, sockets: &HashSet<Inode>);
}

/// The new release of a restart, and its files.
pub trait Release {
    fn write_pidfile(&mut self, pid: Pid) -> Result<(), Note>;
    fn end_of_log(&mut self) -> Vec<u8>;

    /// Writes a script that starts the release with its heritage, as its user.
    fn save_start(&mut self) -> Option<PathBuf>;

    /// Makes `Launcher::launch` trace COMMAND. The error says why that cannot run beside the old release.
    fn rehearse_overlap(&mut self, plan: &OverlapPlan) -> Result<(), String>;

    /// The first call is for the old side. `None` leaves the choice to the kernel again, wherever
    /// only one release is left.
    fn steer(&mut self, side: Option<Side>) -> Result<(), String>;

    /// Returns where the release has tried to bind an old port on another address.
    fn stop_tracing(&mut self) -> Vec<Socket>;

    /// Keeps the pid files that name one of these processes of the new release.
    fn save_pidfiles(&mut self, pids: &[Pid]);

    /// Makes the pid files name that release again.
    fn restore_pidfiles(&mut self, side: Side) -> Result<(), Note>;
}

/// What a restart does before it has a new release.
pub trait Launcher {
    /// Fails with the PID of another restart that has claimed the service.
    fn claim(&mut self, claim: &Claim, user_of: &dyn Fn(Pid) -> Option<u32>) -> Result<(), Pid>;

    /// Tries all that `launch` needs, and returns what COMMAND will start with, unless a `run` starts it.
    fn rehearse(&mut self, launch: &Launch) -> Result<Option<Surroundings>, Note>;

    /// Starts what was rehearsed so that it outlives gracestop, which adopts its orphans meanwhile.
    /// If it has a runner, that does both. The code `NotReady` says that the runner could not.
    fn launch(&mut self) -> Result<Pid, Note>;

    /// What this log holds by now does not count for `log_has`.
    fn mark_log(&mut self, path: &Path) -> io::Result<()>;

    fn log_has(&mut self, text: Vec<u8>) -> io::Result<bool>;
}

#[derive(Debug)]
pub enum Wake {
    Signal(Received),
    /// A line was typed, or the input ended.
    Typed(String),
    /// One of gracestop's own children has changed.
    Child(Pid, ChildChange),
    /// These targets are gone.
    Exits(Vec<TargetId>),
    WorkDone,
    /// The latest check has made a connection. This wake comes before the end of that check.
    Called(Callee),
    /// The status of the answer, or why there was none. `None` if the URL was passed over.
    Fetched(Result<Option<u16>, String>),
    /// A `restart` has opened a line to this `run`.
    Rang,
    Said(Message),
    HungUp,
}

#[derive(Clone, Copy, Debug)]
pub enum ChildChange {
    /// The child has been reaped, so its PID may be reused.
    Ended(Exit),
    /// The child was suspended by TSTP, as on Ctrl-Z.
    Suspended,
}
