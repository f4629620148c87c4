//! The checks that the service may take its time to answer. A round tries each in turn.
//!
//! While clients are kept away, a check that goes through a proxy cannot see the new release. One
//! that has connected to something, and not to the service, is taken for such a check and put off.

use crate::{
    job::{
        outbox::Outbox,
        protocol::{Effect, Notice, Request},
        stop::hooks,
    },
    model::{
        Check, Escaped, Exit, Fetch, Passage, Pid, Script, ScriptRole,
        duration::{self, FOREVER},
    },
};
use std::{collections::BTreeSet, io, time::Duration};

/// The pause after a failed check grows with the wait, between these two.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Behind a gate, a command that has connected to a proxy gets no answer. Clients wait this long for it.
const TIME_FOR_A_DETOUR: Duration = Duration::from_secs(1);

/// What the checks of one round have to know.
#[derive(Default)]
pub struct Round {
    /// The topmost processes of the service.
    pub roots: Vec<Pid>,
    pub passage: Option<Passage>,
    pub clients: Clients,
    /// For each check. It is at most `--hook-timeout`.
    pub timeout: Duration,
}

/// Where the clients are during a round.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Clients {
    #[default]
    Admitted,
    Held,
    WithOldRelease,
}

/// What the check that runs has connected to so far.
#[derive(Default)]
struct Calls {
    has_the_service: bool,
    /// Since when its latest connections have been to something else.
    detour: Option<Duration>,
}

#[derive(Default)]
pub struct Checks {
    list: Vec<Check>,
    timeout: Duration,
    began: Duration,
    retry_at: Duration,
    /// The check that has been started last, and its deadline.
    index: usize,
    ends: Duration,
    round: Round,
    calls: Calls,
    /// Whether the latest round has put a check off.
    has_put_off: bool,
    /// Those that any round has put off.
    indirect: BTreeSet<usize>,
    /// Once that has ended.
    result: Option<Result<(), Failure>>,
    /// The last failure of a check that has not passed since, with its index.
    failure: Option<(usize, Failure)>,
}

/// Why a service is not ready.
#[derive(Clone, Debug)]
pub struct Failure {
    /// It is already escaped.
    pub cause: String,
    /// The end of what a command wrote.
    pub output: Vec<u8>,
}

impl From<String> for Failure {
    fn from(cause: String) -> Failure {
        let output = Vec::new();
        Failure { cause, output }
    }
}

impl Checks {
    pub fn new(list: Vec<Check>, timeout: Duration, now: Duration) -> Checks {
        Checks {
            list,
            timeout,
            began: now,
            ..Checks::default()
        }
    }

    pub fn retry_at(&self) -> Duration {
        self.retry_at
    }

    pub fn retry_now(&mut self) {
        self.retry_at = Duration::ZERO;
    }

    pub fn last_failure(&self) -> Option<Failure> {
        Some(self.failure.as_ref()?.1.clone())
    }

    pub fn has_put_off(&self) -> bool {
        self.has_put_off
    }

    pub fn any_indirect(&self) -> bool {
        !self.indirect.is_empty()
    }

    /// False if there is no check.
    pub fn begin_round(&mut self, round: Round, out: &mut Outbox) -> bool {
        self.round = round;
        self.has_put_off = false;
        self.result = None;
        self.start(0, out)
    }

    /// False past the last check.
    fn start(&mut self, index: usize, out: &mut Outbox) -> bool {
        let Some(check) = self.list.get(index).cloned() else {
            return false;
        };
        self.index = index;
        self.calls = Calls::default();
        self.ends = FOREVER;
        let passage = self.round.passage.clone();
        match check {
            Check::Url(url) => out.emit(Effect::Fetch(Fetch {
                url: url.text,
                timeout: self.round.timeout,
                only_at: match self.round.clients {
                    Clients::Admitted => None,
                    Clients::Held | Clients::WithOldRelease => passage.map(|it| it.places),
                },
            })),
            Check::Command(text) => {
                out.emit(Effect::StartScript(Script {
                    text,
                    role: ScriptRole::Check,
                    pids: self.round.roots.clone(),
                    passage,
                }));
                self.ends = out.now() + self.round.timeout;
            }
            Check::Log(text) => out.ask(Request::SearchLog(text)),
        }
        true
    }

    /// Once the round is over: whether every check has passed, or was put off.
    pub fn poll(&mut self, out: &mut Outbox) -> Option<bool> {
        if self.result.is_none() && out.poll_deadline(self.deadline()) {
            self.kill_command(out);
        }
        if let Err(failure) = self.result.take_if(|_| out.is_idle())? {
            self.failure = Some((self.index, failure));
            return Some(false);
        }
        self.failure.take_if(|(failed, _)| *failed == self.index);
        if self.start(self.index + 1, out) {
            out.poll_deadline(self.ends);
            return None;
        }
        Some(true)
    }

    fn deadline(&self) -> Duration {
        match (self.round.clients, self.calls.detour) {
            (Clients::Held, Some(since)) => self.ends.min(since + TIME_FOR_A_DETOUR),
            _ => self.ends,
        }
    }

    fn kill_command(&mut self, out: &mut Outbox) {
        let mut cause = hooks::kill_script(self.timeout, out);
        if self.round.clients == Clients::Held && self.calls.detour.is_some() {
            return self.put_off(out);
        }
        if self.round.timeout < self.timeout {
            cause = format!(
                "has not answered within {}",
                duration::show(self.round.timeout)
            );
        }
        self.note_result(Err(cause.into()), out);
    }

    pub fn note_call(&mut self, is_the_service: bool, out: &Outbox) {
        if is_the_service {
            self.calls.has_the_service = true;
            self.calls.detour = None;
        } else {
            self.calls.detour.get_or_insert(out.now());
        }
    }

    pub fn note_fetched(&mut self, answer: Result<Option<u16>, String>, out: &mut Outbox) {
        let is_good =
            |status| matches!(&self.list[self.index], Check::Url(url) if url.statuses.has(status));
        let cause = match answer {
            Ok(None) => return self.put_off(out),
            Ok(Some(status)) if is_good(status) => return self.note_result(Ok(()), out),
            Ok(Some(status @ 300..=399)) => {
                format!("answered {status}, and no redirect is followed")
            }
            Ok(Some(status)) => format!("answered {status}"),
            Err(cause) => format!("gave no answer: {}", Escaped::of(&cause)),
        };
        self.note_result(Err(cause.into()), out);
    }

    fn put_off(&mut self, out: &mut Outbox) {
        if self.indirect.insert(self.index) {
            out.announce(Notice::PutOff(self.name()));
        }
        self.has_put_off = true;
        self.result = Some(Ok(()));
    }

    pub fn note_log_search(&mut self, is_found: io::Result<bool>, out: &mut Outbox) {
        let cause = match is_found {
            Ok(true) => return self.note_result(Ok(()), out),
            Ok(false) => "has not found its text among the new lines of the log".into(),
            Err(error) => format!("cannot read the log: {error}"),
        };
        self.note_result(Err(Failure::from(cause)), out);
    }

    pub fn note_script_end(&mut self, exit: io::Result<Exit>, output: Vec<u8>, out: &mut Outbox) {
        let failure = hooks::failure_of(exit).map(|cause| Failure { cause, output });
        self.note_result(failure.map_or(Ok(()), Err), out);
    }

    /// The cause of a failure completes the name of the check.
    fn note_result(&mut self, mut result: Result<(), Failure>, out: &mut Outbox) {
        let has_missed_it = self.calls.detour.is_some() && !self.calls.has_the_service;
        if has_missed_it && self.round.clients != Clients::Admitted {
            return self.put_off(out);
        }
        if let Err(failure) = &mut result {
            failure.cause = format!("{} {}", self.name(), failure.cause);
            let pause = (out.now() - self.began) / 20;
            self.retry_at = out.now() + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
        self.result = Some(result);
    }

    /// Of the check that has been started last. A command may hold a password, so it goes by its number.
    pub fn name(&self) -> String {
        let commands_among = |checks: &[Check]| {
            let is_command = |check: &&Check| matches!(check, Check::Command(_));
            checks.iter().filter(is_command).count()
        };
        let number = commands_among(&self.list[..=self.index]);
        match &self.list[self.index] {
            Check::Url(url) => url.shown.clone(),
            Check::Log(_) => "--ready-log".into(),
            Check::Command(_) if commands_among(&self.list) == 1 => "--ready-cmd".into(),
            Check::Command(_) => format!("--ready-cmd {number}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    fn round() -> Round {
        Round {
            timeout: millis(1000),
            ..Round::default()
        }
    }

    fn two_commands() -> Checks {
        let list = vec![Check::Command("one".into()), Check::Command("two".into())];
        let mut checks = Checks::new(list, millis(1000), millis(0));
        assert!(checks.begin_round(round(), &mut at(0)));
        checks
    }

    fn end(checks: &mut Checks, status: u8) -> Option<bool> {
        checks.note_script_end(Ok(Exit::Code(status)), Vec::new(), &mut at(0));
        checks.poll(&mut at(0))
    }

    #[test]
    fn a_round_holds_only_if_every_check_does() {
        let mut checks = two_commands();
        assert_eq!(
            [end(&mut checks, 0), end(&mut checks, 3)],
            [None, Some(false)]
        );
        assert_eq!(
            checks.last_failure().unwrap().cause,
            "--ready-cmd 2 exited with status 3"
        );

        checks.begin_round(round(), &mut at(0));
        assert_eq!(
            [end(&mut checks, 0), end(&mut checks, 0)],
            [None, Some(true)]
        );
        assert!(checks.last_failure().is_none());
    }

    #[test]
    fn a_command_that_hangs_is_killed_and_fails_the_round() {
        let mut checks = two_commands();
        assert_eq!(checks.poll(&mut at(999)), None);
        let mut out = at(1000);
        assert_eq!(checks.poll(&mut out), Some(false));
        assert!(matches!(effects(&mut out)[..], [Effect::KillScript]));
    }
}
