//! How a command or a process has ended.

use super::Signal;
use Outcome::*;
use std::fmt;

/// What happened, in rising rank: the highest that applies is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Absent,
    Matched,
    Stopped,
    Ready,
    Unclean,
    Forced,
    Respawned,
    NotReady,
    Survived,
    Denied,
    Refused,
    Error,
    Interrupted,
}

impl Outcome {
    pub const USAGE_CODE: u8 = 2;

    /// In the order in which the help and the manual list them.
    pub const ALL: [Outcome; 13] = [
        Stopped,
        Matched,
        Ready,
        Error,
        Absent,
        Forced,
        Survived,
        Denied,
        Refused,
        Respawned,
        Unclean,
        NotReady,
        Interrupted,
    ];

    pub fn code(self) -> u8 {
        match self {
            Stopped | Matched | Ready => 0,
            Error => 1,
            Absent => 3,
            Forced => 4,
            Survived => 5,
            Denied => 6,
            Refused => 7,
            Respawned => 8,
            Unclean => 9,
            NotReady => 10,
            Interrupted => 128,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Stopped => "stopped",
            Matched => "matched",
            Ready => "ready",
            Error => "error",
            Absent => "absent",
            Forced => "forced",
            Survived => "survived",
            Denied => "denied",
            Refused => "refused",
            Respawned => "respawned",
            Unclean => "unclean",
            NotReady => "not_ready",
            Interrupted => "interrupted",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Stopped => "every target is gone, without KILL",
            Matched => "there are targets (list, --dry-run)",
            Ready => "every check holds",
            Error => "gracestop could not do its work",
            Absent => "nothing matched",
            Forced => "every target is gone, but it took KILL",
            Survived => "a target is still running",
            Denied => "a target may not be signalled or seen",
            Refused => "a safety rule applied; nothing was signalled",
            Respawned => "the targets are gone, but a new process matches",
            Unclean => "gone, but with a concern (--require-graceful)",
            NotReady => "the service exited, or a check did not hold in time",
            Interrupted => "gracestop got signal N",
        }
    }
}

/// The exit codes of `run`, which are those of `timeout` and of shells.
pub mod run_status {
    pub const LIMIT_PASSED: u8 = 124;
    pub const OWN_FAILURE: u8 = 125;
    pub const CANNOT_RUN: u8 = 126;
    pub const NOT_FOUND: u8 = 127;
}

/// How a process ended, or how gracestop is to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    Code(u8),
    Signal(Signal),
}

impl Exit {
    /// From the number that `wait` gives for a process that has ended.
    pub fn from_wait_status(status: i32) -> Exit {
        if libc::WIFSIGNALED(status) {
            Exit::Signal(Signal::reported(libc::WTERMSIG(status)))
        } else {
            Exit::Code(libc::WEXITSTATUS(status) as u8)
        }
    }

    /// The status as a shell shows it.
    pub fn code(self) -> u8 {
        match self {
            Exit::Code(code) => code,
            Exit::Signal(signal) => Outcome::Interrupted.code() + signal.number() as u8,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Exit::Code(code) => write!(f, "exited with status {code}"),
            Exit::Signal(signal) => write!(f, "died of {signal}"),
        }
    }
}
