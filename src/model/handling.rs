use super::{Inode, Masks};

/// A target's place in the list of targets. A PID would not do, since it can come up twice in
/// one stop. A target always comes after those above it.
pub type Id = usize;

/// What decides when a target gets a graceful signal. It can change while the target lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalHandling {
    pub kind: ProcessKind,
    pub masks: Option<Masks>,
    /// The pipe on its stdin.
    pub reads: Option<Inode>,
    /// The pipes on its stdout and stderr.
    pub writes: [Option<Inode>; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProcessKind {
    /// Trusted to stop its own workers.
    #[default]
    Service,
    /// Passes no signal on, unless it has a trap.
    Shell,
    /// `su` or `runuser` with a live child, which it would kill 2 s after a signal.
    Su,
}
