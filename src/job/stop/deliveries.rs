//! What has become of a signal, and what the user is told of it.

use crate::{
    job::{
        notice::{Countdown, Notice},
        outbox::Outbox,
        track::{
            Tracker,
            targets::{SendReason, Targets},
        },
    },
    model::{Code, Concern, Fact, Fault, Note, Problem, Signal, TargetId, name_some},
};

const LAST_CALL: Code = Code::Concern(Concern::LastCall);

/// One signal for some targets, in this order.
pub struct Delivery {
    pub signal: Signal,
    pub to: Vec<TargetId>,
    pub reason: SendReason,
    /// The wait of the graceful step that the signal begins, if that has an end.
    pub countdown: Option<Countdown>,
}

impl Delivery {
    pub fn new(signal: Signal, to: Vec<TargetId>, reason: SendReason) -> Delivery {
        Delivery {
            signal,
            to,
            reason,
            countdown: None,
        }
    }

    /// A step is announced even when all its targets are deferred.
    pub fn is_empty(&self) -> bool {
        self.to.is_empty() && self.reason != SendReason::Step
    }
}

/// Takes the result for each target, and returns the targets that were gone.
pub fn note(
    Delivery {
        signal,
        to,
        reason,
        countdown,
    }: Delivery,
    results: Vec<Fact<()>>,
    tracker: &mut Tracker,
    out: &mut Outbox,
) -> Vec<TargetId> {
    let mut reached = Vec::new();
    let mut gone = Vec::new();
    for (id, result) in to.into_iter().zip(results) {
        let target = &mut tracker.targets[id];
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
                out.journal.problems.push(problem.about(target.process.pid));
            }
        }
    }
    if signal == Signal::STOP && !reached.is_empty() {
        tracker.want_look();
    }

    reached.sort_unstable();
    out.notify(Notice::Delivered(signal, reached.clone()));
    let targets = &tracker.targets;
    let has_told_of = |code| out.journal.warnings.iter().any(|it| it.code == code);
    match reason {
        SendReason::Step => {
            out.announce(Notice::Sent(signal, reached.clone(), countdown));
            warn_of_ignored(signal, &reached, targets, out);
        }
        SendReason::LastCall if !reached.is_empty() && !has_told_of(LAST_CALL) => {
            let called = name_some(reached.iter().map(|&id| &targets[id].process));
            let message = format!(
                "time is nearly up, so {signal} has gone to {called} too; --signal-all asks workers at once"
            );
            out.warn(Note::new(LAST_CALL, message));
        }
        // Each JVM has had its warning, which says where the dump goes.
        SendReason::ThreadDump => {}
        SendReason::LastCall | SendReason::Later | SendReason::Support => {
            out.log.add(out.now, signal, &reached);
        }
    }
    gone
}

pub fn warn_of_ignored(signal: Signal, asked: &[TargetId], targets: &Targets, out: &mut Outbox) {
    let cause = match signal {
        Signal::INT | Signal::QUIT => " (as when a script starts it with &)",
        Signal::HUP => " (as under nohup)",
        _ => "",
    };
    for &id in asked {
        let process = &targets[id].process;
        // A target that ignores it only now may have caught it, and be shutting down.
        let asked = targets[id].asked.filter(|asked| asked.signal == signal);
        if asked.is_some_and(|asked| asked.handling.ignores(signal)) {
            let message =
                format!("{process} ignores {signal}{cause}; choose another signal with -s");
            out.warn(Note::new(Code::SignalIgnored, message).about(process.pid));
        }
    }
}
