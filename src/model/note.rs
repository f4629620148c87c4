//! Warnings and errors.

use super::{Concern, Fault, Outcome, Pid, Process, SpareReason};
use serde::Serialize;
use std::fmt;

/// A warning or an error. The message is already escaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    pub code: Code,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<Pid>,
}

/// The kind of a note. The JSON has its name in snake case, so a new name can break a user's script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    // What could not be read or written.
    Hidden,
    Hidepid,
    Output,
    System,
    Unsupported,

    // The selection.
    AmbiguousService,
    BroadParent,
    BroadPattern,
    Cwd,
    Declined,
    Draining,
    Env,
    Exe,
    Hint,
    NoListener,
    Pidfile,
    SparedListener,
    StalePidfile,
    Supervised,
    TooMany,
    UnknownUser,
    Unmanaged,
    UntrustedPidfile,

    // The stop.
    Denied,
    DrainTimeout,
    HookFailed,
    HookTimeout,
    Manager,
    ManagerWarning,
    Newcomer,
    NoGate,
    NoThreadDump,
    PortStillHeld,
    Respawned,
    SignalIgnored,
    ThreadDump,

    // The COMMAND of `restart` or `run`.
    AlreadyAnswered,
    Command,
    ContextChanged,
    File,
    NoOverlap,
    NoSubreaper,
    NotListening,
    NotReady,
    OtherUser,
    PortHeld,
    RestartUnderWay,
    SocketVanished,
    Unmatched,
    UnsureCheck,
    User,

    #[serde(untagged)]
    Concern(Concern),
    #[serde(untagged)]
    Spared(SpareReason),
}

impl Note {
    pub fn new(code: Code, message: impl Into<String>) -> Note {
        Note {
            code,
            message: message.into(),
            pid: None,
        }
    }

    pub fn about(mut self, pid: Pid) -> Note {
        self.pid = Some(pid);
        self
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
            Fault::Hidden => (Code::Hidden, Outcome::Denied),
            Fault::Unsupported(_) => (Code::Unsupported, Outcome::Error),
            _ => (Code::System, Outcome::Error),
        };
        Note::new(code, format!("cannot {what}: {fault}")).means(outcome)
    }

    /// Such a server cannot have its port again at once, so a hold would leave it down.
    pub const NO_REUSE: &str =
        "its connections keep the port to themselves, since it sets no SO_REUSEADDR";

    /// `cause` says why two releases cannot run side by side.
    pub fn no_overlap(cause: impl fmt::Display) -> Problem {
        let advice = if cause.to_string().ends_with(Problem::NO_REUSE) {
            "gracestop stop, and start it a minute later, when the port is free"
        } else {
            "--hold-connections, which takes root"
        };
        Problem::no_overlap_but(cause, advice)
    }

    /// `cause` rules out a hold too.
    pub fn no_overlap_or_hold(cause: impl fmt::Display) -> Problem {
        Problem::no_overlap_but(cause, "--drain 30s, which lets the open requests finish")
    }

    pub fn no_overlap_but(cause: impl fmt::Display, advice: &str) -> Problem {
        let message = format!("--overlap cannot work, since {cause}; in its place, use {advice}");
        Note::new(Code::NoOverlap, message).means(Outcome::Refused)
    }

    /// `cause` says why it would be a guess, or a gain in rights, to start the service as it was started.
    pub fn not_as_started(root: &Process, caller: u32, cause: impl fmt::Display) -> Problem {
        let user = if root.status.uid == caller {
            ""
        } else {
            " --as USER"
        };
        let message = format!(
            "{root} cannot be restarted as it was started, since {cause}; to give its start yourself, add --log FILE{user} -- COMMAND"
        );
        let note = Note::new(Code::Unmanaged, message).about(root.pid);
        note.means(Outcome::Refused)
    }

    /// `root` is a match, if there is any.
    pub fn unmanaged(root: Option<impl fmt::Display>) -> Problem {
        let cause = match root {
            Some(root) => format!("no manager runs {root}"),
            None => {
                "nothing matches, so no manager can be found; name the service with --service NAME"
                    .into()
            }
        };
        let message = format!("{cause}; to start it without a manager, add --log FILE -- COMMAND");
        Note::new(Code::Unmanaged, message).means(Outcome::Refused)
    }

    pub fn unread(pid: Pid, fault: &Fault) -> Problem {
        Problem::unknown(format_args!("read process {pid}"), fault)
    }

    pub fn about(self, pid: Pid) -> Problem {
        self.note.about(pid).means(self.outcome)
    }
}
