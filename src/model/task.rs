//! The reads that the job asks for, and what each of them finds.

use super::{
    Cuts, Diagnosis, Endpoint, Exit, Explanation, Fact, FinalLook, FinalQuestions, GatePlan, Jvm,
    Load, Look, LookKind, Port, Readiness, Selection, ServiceLook, Signal, Socket, Surroundings,
    Survey, TargetId, Url,
    overlap::{OverlapPlan, Side},
    pid::Pid,
};
use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    time::Duration,
};

/// One that is about the targets covers those that live when it is asked for.
#[derive(Debug)]
pub enum Task {
    Search,
    /// Checks the selectors' values, and searches for nothing.
    Resolve,
    Look(LookKind),
    /// Before the command of `run` starts.
    NoteInheritedChildren,
    /// After it has exited.
    CheckForLeftovers,
    /// Of the targets that have been released since the last such task.
    Statuses,
    FinalLook(FinalQuestions),

    /// `signals` has each target's last graceful one. What is not read within `budget` is left out.
    Diagnose {
        signals: HashMap<TargetId, Signal>,
        budget: Duration,
    },
    Explain,
    FindJvms,
    FindRewrittenJars,
    Surroundings,

    /// Fails if a process that is no target would keep the new release from these ports, or from its old ones.
    CheckPorts(Vec<Endpoint>),
    /// `earlier` are the places of the last such plan.
    PlanGate {
        earlier: Vec<Socket>,
    },
    /// Fails if one of these holds, although nothing of the service runs.
    CheckUrls(Vec<Url>),
    /// Fails if the new release could not run beside the targets.
    PlanOverlap,
    /// COMMAND and its descendants become the targets.
    SelectRelease,
    /// Where these processes of one release listen.
    ListenersOf(Side, Vec<Pid>),
    /// Whether one of these listeners accepts a connection within a moment.
    AnyAccepts(Vec<Socket>),
    Load {
        shared: Vec<Port>,
    },
    /// Counts the requests in flight, and begins to watch the connections.
    Survey,
    /// Another reading of the connections, unless it takes longer than `budget`.
    Sample {
        budget: Duration,
    },
    CountCuts,

    /// A look at the service that is to become ready, and at its ports.
    Service(Readiness),
    /// That is far cheaper than a look, and shows when one is worth it.
    Listeners(Vec<Endpoint>),
    /// Whether these listeners have accepted a connection of gracestop's.
    Knock(Vec<Socket>),
    TimeWait(Vec<Endpoint>),

    /// Whether the manager runs a command of the service's own, before its signal.
    StopStep,
    /// Whether any of these listeners is still open.
    AnyOpen(Vec<Socket>),
    /// Notes the files to which the main process writes, for `Output`.
    FindOutput,
    /// The end of what a managed service has written within `age`: to `log`, or wherever that goes.
    Output {
        log: Option<PathBuf>,
        age: Duration,
    },
}

#[derive(Debug)]
pub enum Finding {
    Nothing,
    Selection(Selection),
    Look(Look),
    Leftovers(bool),
    Statuses(Vec<(TargetId, Option<Exit>)>),
    FinalLook(FinalLook),

    Diagnoses(Vec<(TargetId, Option<Diagnosis>)>),
    Explanations(Vec<(TargetId, (Explanation, Option<Diagnosis>))>),
    Jvms(Vec<(TargetId, Fact<Jvm>)>),
    RewrittenJars(Vec<(TargetId, Option<PathBuf>)>),
    Surroundings(Surroundings),

    GatePlan(GatePlan),
    OverlapPlan(OverlapPlan),
    ListenersOf(Side, Fact<Vec<Socket>>),
    AnyAccepts(bool),
    Load(Fact<Load>),
    Survey(Option<Survey>),
    Sampled,
    Cuts(Option<Cuts>),

    Service(ServiceLook),
    Listeners(Fact<Vec<Socket>>),
    Knocks(Vec<(Socket, Fact<bool>)>),
    /// The ports that only closed connections hold.
    TimeWait(BTreeSet<Port>),

    StopStep(bool),
    AnyOpen(bool),
    Output(Vec<u8>),
}
