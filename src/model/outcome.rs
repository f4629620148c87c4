use super::{Fault, Pid, Signal};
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

    /// Each outcome's exit code, name and meaning. Help and the manual are made from it.
    pub const TABLE: [(Outcome, u8, &str, &str); 13] = [
        (
            Outcome::Stopped,
            0,
            "stopped",
            "every target is gone, without KILL",
        ),
        (
            Outcome::Matched,
            0,
            "matched",
            "there are targets (list, --dry-run)",
        ),
        (Outcome::Ready, 0, "ready", "every check holds"),
        (
            Outcome::Error,
            1,
            "error",
            "gracestop could not do its work",
        ),
        (Outcome::Absent, 3, "absent", "nothing matched"),
        (
            Outcome::Forced,
            4,
            "forced",
            "every target is gone, but it took KILL",
        ),
        (
            Outcome::Survived,
            5,
            "survived",
            "a target is still running",
        ),
        (
            Outcome::Denied,
            6,
            "denied",
            "a target may not be signalled or seen",
        ),
        (
            Outcome::Refused,
            7,
            "refused",
            "a safety rule applied; nothing was signalled",
        ),
        (
            Outcome::Respawned,
            8,
            "respawned",
            "the targets are gone, but a new process matches",
        ),
        (
            Outcome::Unclean,
            9,
            "unclean",
            "gone, but with a concern (--require-graceful)",
        ),
        (
            Outcome::NotReady,
            10,
            "not_ready",
            "the service exited, or a check did not hold in time",
        ),
        (
            Outcome::Interrupted,
            128,
            "interrupted",
            "gracestop got signal N",
        ),
    ];

    fn row(self) -> (u8, &'static str) {
        let row = Outcome::TABLE
            .iter()
            .find(|row| row.0 == self)
            .expect("every outcome has a row");
        (row.1, row.2)
    }

    pub fn code(self) -> u8 {
        self.row().0
    }

    pub fn name(self) -> &'static str {
        self.row().1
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

/// A warning or an error. The message is already escaped.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Note {
    pub code: &'static str,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<Pid>,
}

impl Note {
    pub fn new(code: &'static str, message: impl Into<String>) -> Note {
        Note {
            code,
            message: message.into(),
            pid: None,
        }
    }

    pub fn about(self, pid: Pid) -> Note {
        Note {
            pid: Some(pid),
            ..self
        }
    }

    pub fn means(self, outcome: Outcome) -> Problem {
        Problem {
            outcome,
            note: self,
        }
    }
}

/// Something that rules out success, with the outcome that it leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub outcome: Outcome,
    pub note: Note,
}

impl Problem {
    /// A fact that the work needed could not be had. `what` completes "cannot ...".
    pub fn unknown(what: impl fmt::Display, fault: &Fault) -> Problem {
        let (code, outcome) = match fault {
            Fault::Hidden => ("hidden", Outcome::Denied),
            Fault::Unsupported(_) => ("unsupported", Outcome::Error),
            Fault::Gone | Fault::Failed(_) | Fault::Stalled(_) | Fault::NotRead => {
                ("system", Outcome::Error)
            }
        };
        Note::new(code, format!("cannot {what}: {fault}")).means(outcome)
    }

    pub fn about(self, pid: Pid) -> Problem {
        self.note.about(pid).means(self.outcome)
    }
}
