//! What was not read is not known. While an `Unknown` stands, the outcome is no success.

use super::{Code, Fault, Note, Outcome, Pid, Problem, Process, TargetId};
use std::{fmt::Display, sync::Arc};

#[derive(Clone, Debug)]
pub struct Unknown {
    pub subject: Subject,
    /// What the verdict says if it is never cleared up.
    pub problem: Problem,
    /// The process, if it matches as far as this user may see.
    pub partly_seen: Option<Arc<Process>>,
}

/// `job::track::unknowns` has the rule for when each of these stops mattering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A process that failed to be read. It may belong to the service, and have children.
    Process(Pid),
    /// A process that may belong to the service, and that this user may not see.
    HiddenProcess(Pid),
    /// The children of a target.
    Children(TargetId),
    /// The descendants that have no target above them any more.
    Orphans,
    /// Who has taken a port.
    Port,
    /// Whether the search saw every process.
    Search,
}

impl Unknown {
    pub fn new(subject: Subject, problem: Problem) -> Unknown {
        Unknown {
            subject,
            problem,
            partly_seen: None,
        }
    }

    pub fn process(pid: Pid, fault: &Fault) -> Unknown {
        Unknown::about(pid, format_args!("read process {pid}"), fault)
    }

    /// `what` completes "cannot ...".
    pub fn about(pid: Pid, what: impl Display, fault: &Fault) -> Unknown {
        let subject = match fault {
            Fault::Hidden => Subject::HiddenProcess(pid),
            _ => Subject::Process(pid),
        };
        Unknown::new(subject, Problem::unknown(what, fault).about(pid))
    }

    pub fn children(id: TargetId, parent: &Process, fault: &Fault) -> Unknown {
        let message = format!("cannot list the children of {parent}: {fault}");
        let note = Note::new(Code::System, message).about(parent.pid);
        Unknown::new(Subject::Children(id), note.means(Outcome::Error))
    }

    pub fn orphans(fault: &Fault) -> Unknown {
        let what = "find the descendants that have lost their parent";
        Unknown::new(Subject::Orphans, Problem::unknown(what, fault))
    }
}
