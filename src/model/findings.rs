//! What a search or a look has found. `observe` makes these, and the job takes them in.

use super::{
    Activity, Endpoint, Managed, Note, Pid, Process, SignalHandling, Socket, Spared, TargetId,
    Unknown,
};
use std::{collections::HashSet, path::PathBuf, sync::Arc};

/// A new target. It gets the next `TargetId`.
#[derive(Debug)]
pub struct Found {
    pub process: Arc<Process>,
    /// The nearest target above it, as first seen.
    pub above: Option<TargetId>,
    /// Whether the selectors hold for it. If not, it is only a descendant.
    pub matched: bool,
    /// The process is known to have been born before the latest step began.
    pub predates_step: bool,
    pub handling: SignalHandling,
}

/// What the first search has found: the targets, or why there are none.
#[derive(Debug, Default)]
pub struct Selection {
    pub found: Vec<Found>,
    pub spared: Vec<Spared>,
    pub unknowns: Vec<Unknown>,
    pub refusal: Option<Note>,
    pub warnings: Vec<Note>,
    /// Whether a manager would restart a target.
    pub is_supervised: bool,
    /// The shell scripts that have started a topmost target, and that no manager runs.
    pub scripts: Vec<Arc<Process>>,
    /// The service that is selected, if its manager knows it.
    pub managed: Option<Arc<Managed>>,
    /// The sockets on which the targets were seen to listen.
    pub listeners: Vec<Socket>,
    /// Whether a target was seen to have a socket of any kind.
    pub has_sockets: bool,
}

/// What the targets were serving before they were stopped.
#[derive(Clone, Copy, Debug)]
pub struct Survey {
    /// The target that serves the lowest TCP port.
    pub server: Pid,
    pub in_flight: usize,
    /// The connections that are open with no request in flight.
    pub idle: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LookKind {
    /// The look is for exits, new children, and changes in how the targets handle signals.
    Plain,
    /// The look also reads each target's `ForkRisk`.
    BeforeKill,
    /// The look also searches for processes that have inherited the mark.
    AfterKill,
}

/// What has changed among the targets.
#[derive(Debug, Default)]
pub struct Look {
    pub gone: Vec<TargetId>,
    pub handling: Vec<(TargetId, SignalHandling)>,
    pub found: Vec<Found>,
    pub fork_risks: Vec<(TargetId, ForkRisk)>,
    /// The targets whose children were listed.
    pub listed: HashSet<TargetId>,
    /// The processes that were read, and are targets or are known not to be.
    pub decided: HashSet<Pid>,
    pub unknowns: Vec<Unknown>,
}

/// What decides how a target is kept from forking its way out of KILL. `None` was not read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ForkRisk {
    /// What the target was doing before its children were listed.
    pub activity: Option<Activity>,
    /// Whether the target has the mark, which its children inherit.
    pub marked: bool,
    /// Whether its parent would suspend itself if this one were suspended.
    pub parent_mirrors_stop: Option<bool>,
}

/// What to find out after the last step.
#[derive(Debug)]
pub struct FinalQuestions {
    /// Processes that may be gone now: those that were hidden, and the targets' start scripts.
    pub awaited: Vec<Pid>,
    pub search_again: bool,
    /// The sockets on which the targets listened, if they are to be checked.
    pub old_listeners: Vec<Socket>,
    /// The service's ports, if it matters whether a newcomer has taken one.
    pub service_ports: Vec<Endpoint>,
}

/// What was found after the last step.
#[derive(Debug, Default)]
pub struct FinalLook {
    /// The processes of `FinalQuestions::awaited` that are gone.
    pub gone: Vec<Pid>,
    pub newcomers: Vec<Newcomer>,
    pub kept_open: Vec<KeptOpen>,
    pub unknowns: Vec<Unknown>,
}

/// A port on which a target listened, and whose socket has outlived the targets.
#[derive(Debug)]
pub struct KeptOpen {
    pub warning: Note,
    /// Whether waiting may help. A manager that keeps the port open is not going to let go.
    pub may_close: bool,
}

/// A new match that was not seen to descend from a target.
#[derive(Debug)]
pub struct Newcomer {
    pub process: Arc<Process>,
    pub origin: Origin,
    /// Whether the newcomer listens on one of `FinalQuestions::service_ports`.
    pub has_a_port: bool,
}

/// What may have started a process.
#[derive(Debug)]
pub enum Origin {
    Manager {
        name: &'static str,
        /// The command of its own client that stops the service.
        command: String,
        /// The command of gracestop's that does the same.
        advice: String,
    },
    /// The process lives in this unit, and systemd could not be asked about that.
    SystemdUnit(Vec<u8>),
    Parent(Arc<Process>),
    Unseen,
}

/// A target that was asked about for `--thread-dump`.
#[derive(Debug)]
pub enum Jvm {
    /// QUIT makes it print its threads on this stdout.
    Dumps {
        stdout: Option<PathBuf>,
    },
    /// The JVM does not catch QUIT, as under `-Xrs`, and might die of it.
    CannotDump,
    NotOne,
}
