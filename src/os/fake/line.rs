//! The other end of the line: an invented `restart` for the real `run`, or an invented `run` for the real `restart`.

use crate::model::{Message, Pid, Side};
use std::{collections::VecDeque, time::Duration};

/// What the invented `restart` does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue {
    Call,
    Start,
    Serve(Side),
    /// It sends TERM to the command of this release.
    Signal(Side),
    /// It exits, or is killed.
    HangUp,
}

#[derive(Clone, Debug, Default)]
pub struct FakeLine {
    /// Each cue comes this long after the one before it.
    pub cues: VecDeque<(Duration, Cue)>,
    /// The cues that have come, each with its time and the commands by `Side`.
    pub done: Vec<(Duration, Cue, Vec<Pid>)>,
    pub(super) is_busy: bool,
    /// The invented `run`.
    pub runner: Option<Pid>,
    /// The commands by `Side`, once each has been started.
    pub commands: Vec<Pid>,
    /// All that gracestop has said, and what it has yet to hear.
    pub said: Vec<Message>,
    pub(super) unheard: Vec<Message>,
}
