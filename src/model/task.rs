//! The reads that the job asks for, and what each of them finds.

use super::{
    Cuts, Diagnosis, Endpoint, Exit, Explanation, Fact, FinalLook, FinalQuestions, GatePlan, Jvm,
    Load, Look, LookKind, Port, Readiness, Selection, ServiceLook, Signal, Socket, Surroundings,
    Survey, TargetId,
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
    /// The local ports from which `--stop-cmd` is trying to connect.
    FindCallers,
    /// Fails if the new release could not run beside the targets.
    PlanOverlap,
    /// COMMAND and its descendants become the targets.
    SelectRelease,
    /// The paths of these processes' Unix listeners, as far as they exist.
    SocketPaths(Side, Vec<Pid>),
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
    Callers(Vec<u16>),
    OverlapPlan(OverlapPlan),
    SocketPaths(Side, BTreeSet<PathBuf>),
    Load(Fact<Load>),
    Survey(Option<Survey>),
    Sampled,
    Cuts(Option<Cuts>),

    Service(ServiceLook),
    Listeners(Fact<Vec<Socket>>),
    Knocks(Vec<(Socket, Fact<bool>)>),
    /// The ports that only closed connections hold.
    TimeWait(BTreeSet<Port>),
}
