//! The command of `run`, and what gracestop's own signals mean for it.

use super::{
    outbox::Outbox,
    protocol::{Effect, Notice, StopCause},
    track::Tracker,
};
use crate::model::{
    Code, Exit, Note, Outcome, Pid, Plan, Reach, Received, Signal, Started, Task, redact,
    run_status, {self},
};
use std::{io, time::Duration};

/// How long descendants may outlive the command. An output filter needs it to finish.
pub const LINGER: Duration = Duration::from_secs(1);
/// A second TERM or INT within this time is taken for a copy of the first.
const ECHO: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Run {
    plan: model::Run,
    pid: Option<Pid>,
    start_error: Option<io::ErrorKind>,
    exit: Option<Exit>,
    /// The signal that asked gracestop to stop it.
    request: Option<Received>,
    /// Why and when gracestop began to stop it, or what it left.
    stop: Option<(StopCause, Duration)>,
    has_left_nothing: bool,
    /// A child has ended since the last check for leftovers began.
    needs_check: bool,
}

impl Run {
    pub fn new(plan: &Plan) -> Run {
        let mut run = Run::default();
        if let Plan::Run(plan) = plan {
            run.plan = plan.clone();
        }
        run
    }

    pub fn has_exited(&self) -> bool {
        self.exit.is_some()
    }

    pub fn has_left_nothing(&self) -> bool {
        self.has_left_nothing
    }

    pub fn passes_int_on(&self, cause: StopCause) -> bool {
        self.plan.passes_int_on && cause == StopCause::Signal(Signal::INT)
    }

    pub fn start(&self, out: &mut Outbox) {
        let model::Run { program, args, .. } = self.plan.clone();
        out.emit(Effect::StartCommand { program, args });
    }

    /// Why the command has to be stopped now, if it has.
    pub fn poll_command(&mut self, out: &mut Outbox) -> Option<StopCause> {
        self.poll_until(self.plan.limit, StopCause::Limit(self.plan.limit), out)
    }

    /// The same for its descendants. Each time a child ends, they are looked for again.
    pub fn poll_leftovers(&mut self, ends: Duration, out: &mut Outbox) -> Option<StopCause> {
        if self.needs_check && out.is_idle() {
            self.needs_check = false;
            out.read(Task::CheckForLeftovers);
        }
        self.poll_until(ends, StopCause::Leftovers, out)
    }

    fn poll_until(
        &mut self,
        ends: Duration,
        then: StopCause,
        out: &mut Outbox,
    ) -> Option<StopCause> {
        let cause = match self.request {
            Some(request) => StopCause::Signal(request.signal),
            None => out.poll_deadline(ends).then_some(then)?,
        };
        self.stop = Some((cause, out.now()));
        Some(cause)
    }

    pub fn note_start(&mut self, result: io::Result<Started>, out: &mut Outbox) {
        match result {
            Ok(started) => {
                self.pid = Some(started.command);
                if !started.adopts_orphans {
                    let message = "on this system only PID 1 can adopt orphans, so a process that \
                                   loses its parent will not be found";
                    out.warn(Note::new(Code::NoSubreaper, message));
                }
            }
            Err(error) => {
                let message = redact::cannot_run(self.plan.program.as_encoded_bytes(), &error);
                out.journal
                    .abort(Note::new(Code::Command, message).means(Outcome::Error));
                self.start_error = Some(error.kind());
            }
        }
    }

    pub fn note_exit(&mut self, exit: Exit) {
        self.exit = Some(exit);
        self.needs_check = true;
    }

    pub fn note_orphan(&mut self) {
        self.needs_check = true;
    }

    pub fn note_leftovers(&mut self, are_there_any: bool) {
        self.has_left_nothing = !are_there_any;
    }

    pub fn note_signal(&mut self, received: Received, tracker: &mut Tracker, out: &mut Outbox) {
        let is_urgent = self.stop.is_some_and(|(_, began)| out.now() > began + ECHO);
        match received.signal {
            // The terminal has sent these to the command too, or to whoever it has put in front.
            Signal::INT | Signal::QUIT | Signal::WINCH if !received.from_process => {}
            Signal::INT | Signal::TERM if !is_urgent => {
                self.request.get_or_insert(received);
            }
            signal => {
                if !received.reach.has_command() {
                    out.emit(Effect::Forward(signal));
                }
                // So that dying of it is no crash.
                let targets = tracker.targets_mut();
                for id in targets.live_where(|it| Some(it.process.pid) == self.pid) {
                    targets[id].signals.push(signal);
                }
            }
        }
    }

    /// Once the first look has shown what there is to stop.
    pub fn note_takeover(&self, cause: StopCause, tracker: &mut Tracker, out: &mut Outbox) {
        out.announce(Notice::Stopping(cause));
        let request = self.request.map(|request| (request.signal, request.reach));
        let Some((signal, Reach::Group { id: group, .. })) = request else {
            return;
        };
        let targets = tracker.targets_mut();
        for id in targets.live_where(|target| target.process.stat.group == group) {
            targets[id].had_with_group = Some(signal);
            targets[id].signals.push(signal);
        }
    }

    /// How gracestop is to exit, given how its stop has ended.
    pub fn status(&self, outcome: Option<Outcome>) -> Exit {
        let is_late = matches!(self.stop, Some((StopCause::Limit(_), _)));
        let exit = match self.exit {
            Some(exit) if self.plan.ok_statuses.contains(&exit.code()) => Some(Exit::Code(0)),
            exit => exit,
        };
        let code = match (self.start_error, exit) {
            (Some(io::ErrorKind::NotFound), _) => run_status::NOT_FOUND,
            (Some(_), _) => run_status::CANNOT_RUN,
            _ if outcome == Some(Outcome::Error) => run_status::OWN_FAILURE,
            _ if is_late && !self.plan.preserves_status => run_status::LIMIT_PASSED,
            // A shell leaves its loop on Ctrl-C only if its child dies of the signal.
            (_, Some(exit @ Exit::Signal(Signal::INT | Signal::QUIT))) if !is_late => return exit,
            (_, Some(exit)) if exit.code() != 0 || outcome < Some(Outcome::Survived) => exit.code(),
            _ => run_status::OWN_FAILURE,
        };
        Exit::Code(code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    fn with_limit() -> Run {
        Run::new(&Plan::Run(model::Run {
            limit: millis(5000),
            ..model::Run::default()
        }))
    }

    #[test]
    fn a_second_term_is_passed_on_unless_it_is_an_echo() {
        let mut run = with_limit();
        let mut tracker = master_with(0);
        let term = Received {
            signal: Signal::TERM,
            from_process: true,
            reach: Reach::Nobody,
        };
        let mut forwards = |run: &mut Run, time| {
            let mut out = at(time);
            run.note_signal(term, &mut tracker, &mut out);
            !effects(&mut out).is_empty()
        };
        assert!(!forwards(&mut run, 0));
        assert_eq!(
            run.poll_command(&mut at(0)),
            Some(StopCause::Signal(Signal::TERM))
        );
        assert!(!forwards(&mut run, 1000));
        assert!(forwards(&mut run, 1001));
    }

    #[test]
    fn the_status_is_the_commands_but_for_the_limit_or_a_survivor() {
        let mut run = with_limit();
        run.note_exit(Exit::Code(0));
        assert_eq!(run.status(Some(Outcome::Forced)), Exit::Code(0));
        assert_eq!(run.status(Some(Outcome::Survived)), Exit::Code(125));
        run.poll_command(&mut at(5000));
        assert_eq!(run.status(Some(Outcome::Stopped)), Exit::Code(124));
    }
}
