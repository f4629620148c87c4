//! The command of `run`, and what gracestop's own signals mean for it.

use super::{notice::StopCause, outbox::Outbox, pair::Pair, track::targets::Targets};
use crate::{
    model::{
        Exit, Greeting, Mark, Outcome, Pid, Plan, Reach, Received, Run, Side, Signal, run_status,
    },
    programs::kinds::file_name,
};
use std::{collections::BTreeMap, io, time::Duration};

/// A second TERM or INT within this time is taken for a copy of the first.
const ECHO: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RunCommand {
    pub plan: Run,
    /// The command and its end. While there is a pair, this is its old side.
    pub pid: Option<Pid>,
    exit: Option<Exit>,
    pub start_error: Option<io::ErrorKind>,
    /// gracestop's children that no command has started.
    pub others: Vec<Pid>,
    pub pair: Option<Pair>,
    /// The first signal that each process has had in an unfinished stop of one release.
    asked: BTreeMap<Pid, Signal>,
    pub is_stopping_loser: bool,
    pub next_stop_of_loser: Duration,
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

    /// How the command that has the clients has ended.
    pub fn exit(&self) -> Option<Exit> {
        match &self.pair {
            Some(pair) => pair.exit(pair.serving()),
            None => self.exit,
        }
    }

    /// The commands that have not been reaped, so that their PIDs are still theirs.
    pub fn live_pids(&self) -> Vec<Pid> {
        match &self.pair {
            Some(pair) => pair.live().map(|side| pair.pid(side)).collect(),
            None if self.exit.is_none() => Vec::from_iter(self.pid),
            None => Vec::new(),
        }
    }

    /// Takes the end of any child. Returns whether that was the command of a new release.
    pub fn note_exit(&mut self, pid: Pid, exit: Exit) -> bool {
        self.others.retain(|&other| other != pid);
        if let Some(pair) = &mut self.pair {
            return pair.note_exit(pid, exit) == Some(Side::New);
        }
        if self.pid == Some(pid) {
            self.exit.get_or_insert(exit);
        }
        false
    }

    pub fn is_ending(&self) -> bool {
        self.request.is_some() || self.stop.is_some() || self.exit().is_some()
    }

    pub fn greeting(&self, mark: Mark) -> Greeting {
        let stopping = &self.plan.stopping;
        let name = file_name(self.plan.program.as_encoded_bytes());
        Greeting {
            command: self.pid.expect("it has been started"),
            name: String::from_utf8_lossy(name).into(),
            others: self.others.clone(),
            mark,
            schedule: stopping.schedule.to_string(),
            signal_all: stopping.signal_all,
            has_scripts: stopping.pre_stop.is_some() || stopping.stop_cmd.is_some(),
            has_absolute_chdir: self.plan.directory.iter().any(|it| it.is_absolute()),
        }
    }

    /// The release without clients, once `restart` has gone.
    pub fn loser(&self) -> Option<Side> {
        let pair = self.pair.as_ref().filter(|pair| pair.is_abandoned)?;
        Some(pair.serving().other())
    }

    /// Goes on with the winner alone, if the loser's stop `is_over` and its command is gone.
    pub fn dissolve_pair(&mut self, is_over: bool) -> bool {
        let has_one_side = |pair: &mut Pair| is_over && pair.exit(pair.serving().other()).is_some();
        let Some(pair) = self.pair.take_if(has_one_side) else {
            return false;
        };
        self.pid = Some(pair.pid(pair.serving()));
        self.exit = pair.exit(pair.serving());
        self.asked.clear();
        true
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
        if let Some(pair) = &mut self.pair {
            pair.abandon();
        }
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
                let commands = self.live_pids();
                for id in targets.live_where(|it| commands.contains(&it.process.pid)) {
                    targets[id].signals.push(signal);
                }
                !received.reach.has_command()
            }
        }
    }

    pub fn note_asked(&mut self, pid: Pid, signal: Signal) {
        self.asked.entry(pid).or_insert(signal);
    }

    /// Notes which of the targets have had a signal already: gracestop's own, with their process group,
    /// or that of an unfinished stop.
    pub fn note_earlier_signals(&self, targets: &mut Targets) {
        for id in targets.live_where(|_| true) {
            let target = &mut targets[id];
            let with_group = match self.request {
                Some(Received {
                    signal,
                    reach: Reach::Group { id, .. },
                    ..
                }) if id == target.process.stat.group => Some(signal),
                _ => None,
            };
            target.had_before = with_group.or(self.asked.get(&target.process.pid).copied());
            target.signals.extend(target.had_before);
        }
    }

    /// How gracestop is to exit, given how its stop has ended.
    pub fn status(&self, outcome: Option<Outcome>) -> Exit {
        let is_late = matches!(self.stop, Some((StopCause::Limit(_), _)));
        let exit = match self.exit() {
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
