//! What the job is told, and what it asks for.

use crate::model::{
    Claim, Cuts, Diagnosis, Endpoint, Exit, Explanation, Fact, FinalLook, FinalQuestions, Gate,
    GatePlan, Hook, Id, Jvm, Launch, Load, Look, LookKind, Note, Pid, Port, Problem, Readiness,
    Received, Selection, ServiceLook, Signal, Socket, Surroundings, Survey,
};
use std::{ffi::OsString, io, path::PathBuf, time::Duration};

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
    Exited(Vec<Id>),
    /// The reply to `Effect::Signal`.
    Delivered(Delivery, Vec<Fact<()>>),
    /// The reply to `Effect::Mark`.
    Marked(Vec<(Id, Fact<()>)>),
    /// The reply to `Effect::RehearseGate` and `Effect::SetGate`.
    Gated(Result<(), String>),
    /// The replies to the effects of a restart.
    Claimed(Result<(), Pid>),
    Rehearsed(Result<Surroundings, Note>),
    Launched(Result<Pid, Note>),
    PidfileWritten(Result<(), Note>),
    EndOfLog(Vec<u8>),
    /// A `Task` is done.
    Read(Finding),
    HookEnded(io::Result<Exit>),
    /// With the end of what it wrote.
    CheckEnded(io::Result<Exit>, Vec<u8>),
    /// The status of the answer, or why there was none.
    Fetched(Result<u16, String>),
    CommandStarted {
        pid: Pid,
        adopts_orphans: bool,
    },
    CommandNotStarted(io::Error),
    CommandEnded(Exit),
    CommandSuspended,
    /// An adopted child has ended.
    OrphanReaped,
}

impl Event {
    pub fn is_reply(&self) -> bool {
        use Event::*;
        matches!(
            self,
            Delivered(..)
                | Marked(_)
                | Gated(_)
                | Claimed(_)
                | Rehearsed(_)
                | Launched(_)
                | PidfileWritten(_)
                | EndOfLog(_)
        )
    }
}

#[derive(Debug)]
pub enum Effect {
    /// Tasks are done in order, while the job goes on.
    Read(Task),
    /// From this to `ReadLog`, each is answered before any other event.
    Signal(Delivery),
    Mark(Vec<Id>),
    RehearseGate(Gate),
    SetGate(Gate),
    Claim(Claim),
    Rehearse(Launch),
    Launch,
    WritePidfile(Pid),
    ReadLog,
    /// The target is gone, and will not be named in an effect again.
    Release(Id),
    StartHook {
        script: OsString,
        targets: Vec<Pid>,
    },
    /// Or the check that runs.
    KillHook,
    StartCheck {
        script: OsString,
        targets: Vec<Pid>,
    },
    Fetch {
        url: String,
        timeout: Duration,
    },
    StartCommand {
        program: OsString,
        args: Vec<OsString>,
    },
    /// To the command.
    Forward(Signal),
    SuspendSelf,
    Notify(Notice),
}

#[derive(Debug)]
pub enum Task {
    Search,
    /// Checks the selectors' values, and searches for nothing.
    Resolve,
    /// Before the command of `run` starts.
    NotePresentDescendants,
    /// After it has exited.
    CheckForLeftovers,
    /// New targets are numbered from `next`.
    Look {
        live: Vec<Id>,
        next: Id,
        kind: LookKind,
    },
    /// Each target comes with its last graceful signal. What is not read within `budget` is left
    /// out.
    Diagnose {
        targets: Vec<(Id, Option<Signal>)>,
        budget: Duration,
    },
    Explain(Vec<Id>),
    FindJvms(Vec<Id>),
    FindRewrittenJars(Vec<Id>),
    Surroundings(Id),
    /// Whether a process that is no target would keep the new release from its ports.
    CheckPorts {
        targets: Vec<Id>,
        checks: Vec<Endpoint>,
    },
    /// Of the targets that have been released since the last such task.
    Statuses,
    /// Counts the requests in flight, and begins to watch the connections.
    Survey(Vec<Id>),
    /// Another reading of the connections, unless it takes longer than `budget`.
    Sample {
        budget: Duration,
    },
    CountCuts,
    /// `earlier` are the places of the last such plan.
    PlanGate {
        targets: Vec<Id>,
        earlier: Vec<Socket>,
    },
    Load {
        targets: Vec<Id>,
        shared: Vec<Port>,
    },
    FinalLook(FinalQuestions),
    /// A look at the service that is to become ready, and at its ports.
    Service(Readiness),
    Listeners(Vec<Port>),
    /// Whether these listeners have accepted a connection of gracestop's.
    Knock(Vec<Socket>),
    TimeWait(Vec<Port>),
}

#[derive(Debug)]
pub enum Finding {
    Selection(Selection),
    Noted,
    Leftovers(bool),
    Look(Look),
    Diagnoses(Vec<(Id, Diagnosis)>),
    Explanations(Vec<(Id, (Explanation, Option<Diagnosis>))>),
    Jvms(Vec<(Id, Fact<Jvm>)>),
    RewrittenJars(Vec<(Id, PathBuf)>),
    Surroundings(Surroundings),
    Ports(Result<(), Problem>),
    /// Those that could be seen.
    Statuses(Vec<(Id, Exit)>),
    Survey(Option<Survey>),
    Sampled,
    Cuts(Option<Cuts>),
    GatePlan(GatePlan),
    Load(Fact<Load>),
    FinalLook(FinalLook),
    Service(ServiceLook),
    Listeners(Fact<Vec<Socket>>),
    Knocks(Vec<(Socket, Fact<bool>)>),
    /// The ports that only closed connections hold.
    TimeWait(Vec<Port>),
}

/// One signal for some targets, in this order.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub signal: Signal,
    pub to: Vec<Id>,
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
    Found(Id),
    /// By its index in `Job::spared`.
    Spared(usize),
    Gone(Id),
    /// Each delivery, at once.
    Delivered(Signal, Vec<Id>),
    /// The same, grouped for a log.
    Sent {
        signal: Signal,
        to: Vec<Id>,
        countdown: Option<Countdown>,
    },
    /// By its index in `Job::warnings`.
    Warning(usize),
    HookStarts(Hook),
    Gated,
    /// For this long at most.
    Draining(Duration),
    Question,
    /// `first` would get the first signal.
    DryRun {
        signal: Signal,
        first: Vec<Id>,
    },
    /// `run` begins to stop what is left.
    Stopping(StopCause),
    /// A step begins whose first targets have had its signal with the process group.
    SentByOther(Signal, Option<Countdown>),
    /// `restart` has ended its stop, and goes on.
    OldReleaseGone,
    Launched,
    /// Why the service is not ready, each time that changes.
    NotYet(String),
}

/// A wait that has an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Countdown {
    pub length: Duration,
    pub ends: Duration,
    /// The signal that follows. With none, gracestop gives up.
    pub next: Option<Signal>,
}

/// What the job is waiting out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub after: Option<Signal>,
    pub countdown: Option<Countdown>,
}

/// Why `run` stops its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    Limit(Duration),
    Signal(Signal),
    Leftovers,
}
