//! `--thread-dump`: asking each JVM to print its threads.

use super::targets::{self, Early};
use crate::{
    job::{SendReason, Waiting, stop::deliveries::Delivery},
    model::{Code, Escaped, Fact, Fault, Jvm, Note, Process, Signal, Stopping},
    observe::diagnose::find_jvms,
    runtime::Runtime,
};
use std::time::Duration;

/// How long a JVM gets to print its threads.
const DUMP_WAIT: Duration = Duration::from_secs(1);

/// If the plan asks for the dumps, a look follows them.
pub fn threads(rt: &mut Runtime, plan: &Stopping) -> Result<(), Early> {
    if !plan.thread_dump {
        return Ok(());
    }
    let mut dumping = Vec::new();
    for (id, jvm) in rt.read(|it| find_jvms(&it.quickly()))? {
        let target = &rt.targets()[id];
        if !target.is_in_reach() {
            continue;
        }
        if let Some(note) = describe(&target.process, &jvm) {
            rt.warn(note);
        }
        if let Ok(Jvm::Dumps { .. }) = jvm {
            dumping.push(id);
        }
    }
    if !dumping.is_empty() {
        let ends = rt.now() + DUMP_WAIT;
        let mut suspended = dumping.clone();
        suspended.retain(|&id| rt.targets()[id].handling.suspended);
        let quit = Delivery::new(Signal::QUIT, dumping, SendReason::ThreadDump);
        let resume = Delivery::new(Signal::CONT, suspended, SendReason::Support);
        rt.send([quit, resume]);
        targets::wait_for(rt, Waiting::Dump(ends), |rt| rt.is_past(ends).then_some(()))?;
    }
    targets::look(rt)
}

/// Says where the dump goes, or why there is none.
fn describe(process: &Process, jvm: &Fact<Jvm>) -> Option<Note> {
    let no_dump = |why: &str| {
        let message = format!("cannot take a thread dump of {process}: {why}");
        Note::new(Code::NoThreadDump, message)
    };
    let note = match jvm {
        Ok(Jvm::NotOne) | Err(Fault::Gone) => return None,
        Ok(Jvm::Dumps { stdout }) => {
            let path = stdout.as_ref().map(|it| format!(", {}", Escaped::of(it)));
            let message = format!(
                "sent QUIT to {process}: its thread dump goes to its stdout{} \
                 (on OpenJ9, to a javacore file)",
                path.unwrap_or_default()
            );
            Note::new(Code::ThreadDump, message)
        }
        Ok(Jvm::CannotDump) => no_dump("it does not catch QUIT, as under -Xrs"),
        Err(fault) => no_dump(&fault.to_string()),
    };
    Some(note.about(process.pid))
}
