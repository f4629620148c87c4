//! The command of `run`, and what gracestop's own signals mean for it.

use super::{notice::StopCause, outbox::Outbox, track::targets::Targets};
use crate::model::{Exit, Outcome, Pid, Plan, Reach, Received, Run, Signal, run_status};
use std::{io, time::Duration};

/// A second TERM or INT within this time is taken for a copy of the first.
const ECHO: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RunCommand {
    plan: Run,
    pub pid: Option<Pid>,
    pub start_error: Option<io::ErrorKind>,
    pub exit: Option<Exit>,
    /// The signal that asked gracestop to stop it.
    request: Option<Received>,
    /// Why and when gracestop began to stop it, or what it left.
    stop: Option<(StopCause, Duration)>,
}

impl RunCommand {
    pub fn new(plan: &Plan) -> RunCommand {
        let mut command = RunCommand::default();
        if let Plan::Run(plan) = plan {
            command.plan = plan.clone();
        }
        command
    }

    /// Why a stop has to begin now, if it has: for a signal, or for the `cause` whose time `ends`.
    pub fn poll_stop(
        &mut self,
        ends: Duration,
        cause: StopCause,
        out: &mut Outbox,
    ) -> Option<StopCause> {
        let cause = match self.request {
            Some(request) => StopCause::Signal(request.signal),
            None if out.poll_deadline(ends) => cause,
            None => return None,
        };
        self.stop = Some((cause, out.now));
        Some(cause)
    }

    /// Takes a signal that gracestop has got, and says whether to pass it on to the command.
    pub fn note_signal(
        &mut self,
        received: Received,
        targets: &mut Targets,
        now: Duration,
    ) -> bool {
        let is_urgent = self.stop.is_some_and(|(_, began)| now > began + ECHO);
        match received.signal {
            // The terminal has sent these to the command too, or to whoever it has put in front.
            Signal::INT | Signal::QUIT | Signal::WINCH if !received.from_process => false,
            Signal::INT | Signal::TERM if !is_urgent => {
                self.request.get_or_insert(received);
                false
            }
            signal => {
                // The signal is noted, so that dying of it is no crash.
                for id in targets.live_where(|it| Some(it.process.pid) == self.pid) {
                    targets[id].signals.push(signal);
                }
                !received.reach.has_command()
            }
        }
    }

    /// Notes which of the targets have had gracestop's own signal, with their process group.
    pub fn note_signal_to_group(&self, targets: &mut Targets) {
        let request = self.request.map(|request| (request.signal, request.reach));
        let Some((signal, Reach::Group { id: group, .. })) = request else {
            return;
        };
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

    fn poll_limit(run: &mut RunCommand, time: u64) -> Option<StopCause> {
        run.poll_stop(millis(5000), StopCause::Limit(millis(5000)), &mut at(time))
    }

    #[test]
    fn a_second_term_is_passed_on_unless_it_is_an_echo() {
        let mut run = RunCommand::default();
        let mut tracker = master_with(0);
        let term = Received {
            signal: Signal::TERM,
            from_process: true,
            reach: Reach::Nobody,
        };
        let mut forwards =
            |run: &mut RunCommand, time| run.note_signal(term, &mut tracker.targets, millis(time));
        assert!(!forwards(&mut run, 0));
        assert_eq!(
            poll_limit(&mut run, 0),
            Some(StopCause::Signal(Signal::TERM))
        );
        assert!(!forwards(&mut run, 1000));
        assert!(forwards(&mut run, 1001));
    }

    #[test]
    fn the_status_is_the_commands_but_for_the_limit_or_a_survivor() {
        let mut run = RunCommand {
            exit: Some(Exit::Code(0)),
            ..RunCommand::default()
        };
        assert_eq!(run.status(Some(Outcome::Forced)), Exit::Code(0));
        assert_eq!(run.status(Some(Outcome::Survived)), Exit::Code(125));
        poll_limit(&mut run, 5000);
        assert_eq!(run.status(Some(Outcome::Stopped)), Exit::Code(124));
    }
}
