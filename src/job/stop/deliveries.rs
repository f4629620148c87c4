//! What has become of a signal, and what the user is told of it.

use crate::{
    job::{
        outbox::Outbox,
        protocol::{Countdown, Delivery, Notice, SendReason},
        track::{Tracker, targets::Targets},
    },
    model::{Code, Concern, Fact, Fault, Note, Problem, Signal, TargetId, name_some},
};

const LAST_CALL: Code = Code::Concern(Concern::LastCall);

/// `countdown` is that of the graceful step that is under way.
pub fn note(
    Delivery { signal, to, reason }: Delivery,
    results: Vec<Fact<()>>,
    countdown: Option<Countdown>,
    tracker: &mut Tracker,
    out: &mut Outbox,
) {
    let mut reached = Vec::new();
    let mut gone = Vec::new();
    for (id, result) in to.into_iter().zip(results) {
        let target = &mut tracker.targets_mut()[id];
        match result {
            Ok(()) if reason == SendReason::Support => reached.push(id),
            Ok(()) => {
                target.signals.push(signal);
                reached.push(id);
            }
            Err(Fault::Gone) => gone.push(id),
            Err(Fault::Hidden) => target.denied = true,
            Err(fault) => {
                target.denied = true;
                let problem = Problem::unknown(format_args!("signal {}", target.process), &fault);
                out.journal.add_problem(problem.about(target.process.pid));
            }
        }
    }
    if signal == Signal::STOP && !reached.is_empty() {
        tracker.want_look();
    }

    reached.sort_unstable();
    out.notify(Notice::Delivered(signal, reached.clone()));
    let targets = tracker.targets();
    let has_told_of = |code| out.journal.warnings().iter().any(|it| it.code == code);
    match reason {
        SendReason::Step => {
            out.announce(Notice::Sent(signal, reached.clone(), countdown));
            warn_of_ignored(signal, &reached, targets, out);
        }
        SendReason::LastCall if !reached.is_empty() && !has_told_of(LAST_CALL) => {
            let called = name_some(reached.iter().map(|&id| &targets[id].process));
            let message =
                format!("last call: sent {signal} to {called}; --signal-all asks workers at once");
            out.warn(Note::new(LAST_CALL, message));
        }
        // Each has had its warning, which says where the dump goes.
        SendReason::ThreadDump => {}
        SendReason::LastCall | SendReason::Later | SendReason::Support => {
            out.log_signal(signal, &reached);
        }
    }
    tracker.note_exits(&gone, out);
}

pub fn warn_of_ignored(signal: Signal, asked: &[TargetId], targets: &Targets, out: &mut Outbox) {
    let cause = match signal {
        Signal::INT | Signal::QUIT => " (as when a script starts it with &)",
        Signal::HUP => " (as under nohup)",
        _ => "",
    };
    for &id in asked {
        let process = &targets[id].process;
        // One that ignores it only now may have caught it, and be shutting down.
        let asked = targets[id].asked.filter(|asked| asked.signal == signal);
        if asked.is_some_and(|asked| asked.handling.ignores(signal)) {
            let message =
                format!("{process} ignores {signal}{cause}; choose another signal with -s");
            out.warn(Note::new(Code::SignalIgnored, message).about(process.pid));
        }
    }
}
