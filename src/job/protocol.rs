//! What the job is told, and what it asks for.

use crate::model::{
    Call, Callee, Claim, Exit, Fact, Fetch, Finding, Flow, Gate, Hook, Inode, Launch,
    NoLastAnswers, Note, OverlapPlan, Pid, Problem, Received, Script, Side, Sighting, Signal,
    Socket, Started, Surroundings, TargetId, Task, Written, duration::FOREVER,
};
use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsString,
    io,
    path::PathBuf,
    time::Duration,
};

#[derive(Debug)]
pub enum Event {
    /// Nothing has happened but that time has passed.
    Time,
    /// gracestop got a signal.
    Signal(Received),
    /// gracestop cannot go on.
    Failed(Problem),
    /// A line was typed in answer to `Notice::Question`.
    Answer(String),
    Exited(Vec<TargetId>),
    Reply(Reply),
    /// A `Task` is done.
    Read(Finding),
    /// A hook or a check, with the end of what a check has written.
    ScriptEnded(io::Result<Exit>, Vec<u8>),
    /// With the end of what a client has written.
    AskerEnded(io::Result<Exit>, Written),
    /// The check that runs has connected to this.
    Called(Callee),
    /// The status of the answer, or why there was none. `None` if the URL was passed over.
    Fetched(Result<Option<u16>, String>),
    CommandStarted(io::Result<Started>),
    CommandEnded(Exit),
    CommandSuspended,
    /// An adopted child has ended.
    OrphanReaped,
}

#[derive(Debug)]
pub enum Effect {
    /// Tasks are done in order, while the job goes on.
    Read(Task),
    Ask(Request),
    /// The target is gone, and will not be named in an effect again.
    Release(TargetId),
    StartScript(Script),
    KillScript,
    StartAsker(Asker),
    KillAsker,
    /// See `Children::queue_client`.
    QueueClient(Call),
    Fetch(Fetch),
    StartCommand {
        program: OsString,
        args: Vec<OsString>,
    },
    /// See `Firewall::hang_up`.
    HangUp(HashSet<Inode>),
    /// See `Overlapping::save_pidfiles`.
    SavePidfiles(Vec<Pid>),
    /// To the command.
    Forward(Signal),
    SuspendSelf,
    Notify(Notice),
}

/// What asks the targets to exit, in the place of a signal. It may run beside a hook or a check.
#[derive(Debug)]
pub enum Asker {
    /// That of `--stop-cmd`.
    Script(Script),
    Client(Call),
    /// The client of `Effect::QueueClient`.
    Queued,
}

/// An effect whose `Reply` comes before any other event.
#[derive(Debug)]
pub enum Request {
    Signal(Delivery),
    Mark(Vec<TargetId>),
    RehearseGate(Gate),
    SetGate(Gate),
    /// See `Firewall::give_last_answers`.
    GiveLastAnswers(BTreeMap<Flow, bool>),
    EndLastAnswers,
    RehearseOverlap(OverlapPlan),
    /// `None` ends the steering.
    Steer(Option<Side>),
    StopTracing,
    RestorePidfiles(Side),
    Claim(Claim),
    Rehearse(Launch),
    Launch,
    WritePidfile(Pid),
    ReadLog,
    /// These two are for `--ready-log`.
    MarkLog(PathBuf),
    SearchLog(Vec<u8>),
}

#[derive(Debug)]
pub enum Reply {
    Delivered(Delivery, Vec<Fact<()>>),
    Marked(Vec<(TargetId, Fact<()>)>),
    Gated(Result<(), String>),
    Sighted(Result<Vec<(Flow, Sighting)>, NoLastAnswers>),
    Steered(Result<(), String>),
    StrayBinds(Vec<Socket>),
    Claimed(Result<(), Pid>),
    Rehearsed(Result<Surroundings, Note>),
    Launched(Result<Pid, Note>),
    PidfileWritten(Result<(), Note>),
    PidfilesRestored(Result<(), Note>),
    EndOfLog(Vec<u8>),
    LogMarked(io::Result<()>),
    LogSearched(io::Result<bool>),
}

/// One signal for some targets, in this order.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub signal: Signal,
    pub to: Vec<TargetId>,
    pub reason: SendReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendReason {
    /// A step begins, or KILL's turn has come.
    Step,
    /// They are no longer held, or are new.
    Later,
    LastCall,
    ThreadDump,
    /// STOP and CONT, which only serve the other signals.
    Support,
}

/// Something to tell the user.
#[derive(Debug)]
pub enum Notice {
    Found(TargetId),
    /// By its index in `Job::spared`.
    Spared(usize),
    Gone(TargetId),
    /// Each delivery, at once.
    Delivered(Signal, Vec<TargetId>),
    /// The same, grouped for a log. A step that has an end comes with that.
    Sent(Signal, Vec<TargetId>, Option<Countdown>),
    /// By its index in `Journal::warnings`.
    Warning(usize),
    HookStarts(Hook),
    StopCmdStarts,
    AsksManager,
    /// The manager has stopped its main processes, and gracestop turns to the rest.
    StopsLeftovers,
    /// A step begins that sends nothing.
    OnlyWaiting(Option<Countdown>),
    Gated,
    /// For this long at most.
    Draining(Duration),
    /// For so many connections, with the gate still open, and for this long at most.
    AwaitingBusy(usize, Duration),
    /// So many more have gone out.
    LastAnswers(usize),
    /// New connections go to the new release, or to the old one again.
    Switched,
    GoingBack,
    Question,
    /// The first signal, and the targets that would get it.
    DryRun(Signal, Vec<TargetId>),
    /// `run` begins to stop what is left.
    Stopping(StopCause),
    /// A step begins whose first targets have had its signal with the process group.
    SentByOther(Signal, Option<Countdown>),
    /// `restart` has ended its stop, and goes on.
    OldReleaseGone,
    Launched,
    /// The check of this name cannot see the new release before that has clients.
    PutOff(String),
    /// Why the service is not ready, each time that changes.
    NotYet(String),
}

/// A wait for the targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Countdown {
    pub length: Duration,
    pub ends: Duration,
    /// The signal that follows. With none, gracestop gives up.
    pub next: Option<Signal>,
}

impl Countdown {
    pub fn starting(now: Duration, length: Duration, next: Option<Signal>) -> Countdown {
        Countdown {
            length,
            ends: now.saturating_add(length),
            next,
        }
    }

    pub fn if_it_ends(self) -> Option<Countdown> {
        (self.length != FOREVER).then_some(self)
    }
}

/// Why `run` stops its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    Limit(Duration),
    Signal(Signal),
    Leftovers,
}
