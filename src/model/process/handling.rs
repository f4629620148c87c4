//! How a target takes signals, and how its descendants are told from others.

use crate::model::{Inode, Masks, Signal};

/// A target's place in the list of targets. A PID would not do, since it can come up twice in
/// one stop. A target always comes after those above it.
pub type TargetId = usize;

/// What decides when a target gets a graceful signal. It can change while the target lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalHandling {
    pub kind: ProcessKind,
    /// The masks are `None` where the system does not show them.
    pub masks: Option<Masks>,
    pub suspended: bool,
    pub controls_terminal: bool,
    /// The pipe on its stdin.
    pub reads: Option<Inode>,
    /// The pipes on its stdout and stderr.
    pub writes: [Option<Inode>; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProcessKind {
    /// A service is trusted to stop its own workers.
    #[default]
    Service,
    /// A shell passes no signal on, unless it has a trap.
    Shell,
    /// A shell that waits for a person. It ends when its terminal hangs up.
    InteractiveShell,
    /// `su` or `runuser` with a live child. It would kill that child 2 s after a signal.
    Su,
    /// `screen` with more than interactive shells below it. It would hang up on them.
    Screen,
}

impl ProcessKind {
    /// Whether a graceful signal would make it harm what runs below it.
    pub fn harms_children(self) -> bool {
        matches!(self, ProcessKind::Su | ProcessKind::Screen)
    }
}

impl SignalHandling {
    /// Whether the target catches the signal. In doubt, it does.
    pub fn may_catch(&self, signal: Signal) -> bool {
        self.masks.is_none_or(|masks| masks.caught.has(signal))
    }

    /// Whether the target catches the signal, or blocks it to wait for it. True also if that is not known.
    pub fn may_handle(&self, signal: Signal) -> bool {
        self.masks
            .is_none_or(|masks| masks.caught.has(signal) || masks.blocked.has(signal))
    }

    pub fn ignores(&self, signal: Signal) -> bool {
        self.masks.is_some_and(|masks| masks.ignored.has(signal))
    }
}

/// A number that is put on a process, has no effect on it, and passes to all that it starts.
/// It proves whose descendant an orphan is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Mark(pub u64);

impl Mark {
    /// A mark lies far from the values that people and defaults give a limit.
    pub fn from_random(random: u64) -> Mark {
        Mark((1 << 62) | (random >> 2))
    }
}
