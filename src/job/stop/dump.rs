//! `--thread-dump`: asking each JVM to print its threads.

use crate::{
    job::{outbox::Outbox, protocol::SendReason, track::targets::Targets},
    model::{Code, Escaped, Fact, Fault, Jvm, Note, Signal, TargetId},
};
use std::time::Duration;

/// How long a JVM gets to print its threads.
const DUMP_WAIT: Duration = Duration::from_secs(1);

/// Returns the time at which the stop goes on.
pub fn request(jvms: Vec<(TargetId, Fact<Jvm>)>, targets: &Targets, out: &mut Outbox) -> Duration {
    let mut dumping = Vec::new();
    for (id, jvm) in jvms {
        let process = &targets[id].process;
        let no_dump = |why: &str| {
            let message = format!("cannot take a thread dump of {process}: {why}");
            Note::new(Code::NoThreadDump, message)
        };
        let note = match jvm {
            _ if !targets[id].is_in_reach() => continue,
            Ok(Jvm::NotOne) | Err(Fault::Gone) => continue,
            Ok(Jvm::Dumps { stdout }) => {
                dumping.push(id);
                let path = stdout.map_or(String::new(), |it| format!(", {}", Escaped::of(&it)));
                let message = format!(
                    "sent QUIT to {process}: its thread dump goes to its stdout{path} \
                     (on OpenJ9, to a javacore file)"
                );
                Note::new(Code::ThreadDump, message)
            }
            Ok(Jvm::CannotDump) => no_dump("it does not catch QUIT, as under -Xrs"),
            Err(fault) => no_dump(&fault.to_string()),
        };
        out.warn(note.about(process.pid));
    }
    if dumping.is_empty() {
        return out.now();
    }

    let mut suspended = dumping.clone();
    suspended.retain(|&id| targets[id].handling.suspended);
    out.send(Signal::QUIT, dumping, SendReason::ThreadDump);
    out.send(Signal::CONT, suspended, SendReason::Support);
    out.now() + DUMP_WAIT
}
