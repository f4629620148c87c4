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

    /// Each outcome has its code, name and meaning here, in the order in which the help and the manual
    /// list them.
    #[rustfmt::skip]
    pub const TABLE: [(Outcome, u8, &str, &str); 13] = [
        (Stopped, 0, "stopped", "every target is gone, without KILL"),
        (Matched, 0, "matched", "there are targets (list, --dry-run)"),
        (Ready, 0, "ready", "every check holds"),
        (Error, 1, "error", "gracestop could not do its work"),
        (Absent, 3, "absent", "nothing matched"),
        (Forced, 4, "forced", "every target is gone, but it took KILL"),
        (Survived, 5, "survived", "a target is still running"),
        (Denied, 6, "denied", "a target may not be signalled or seen"),
        (Refused, 7, "refused", "a safety rule applied; nothing was signalled"),
        (Respawned, 8, "respawned", "the targets are gone, but a new process matches"),
        (Unclean, 9, "unclean", "gone, but with a concern (--require-graceful)"),
        (NotReady, 10, "not_ready", "the service exited, or a check did not hold in time"),
        (Interrupted, 128, "interrupted", "gracestop got signal N"),
    ];

    pub fn code(self) -> u8 {
        self.row().1
    }

    pub fn name(self) -> &'static str {
        self.row().2
    }

    pub fn meaning(self) -> &'static str {
        self.row().3
    }

    fn row(self) -> &'static (Outcome, u8, &'static str, &'static str) {
        let row = Outcome::TABLE.iter().find(|row| row.0 == self);
        row.expect("each outcome has a row")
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    Code(u8),
    Signal(Signal),
}

impl Exit {
    /// `status` is the number that `wait` gives for a process that has ended.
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
