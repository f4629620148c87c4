//! What has come of the checks that the service may take its time to answer.

use crate::{
    job::{notice::Notice, outbox::Outbox},
    model::Check,
};
use std::{collections::BTreeSet, time::Duration};

/// The pause after a failed check grows with the wait, between these two.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Checks {
    pub list: Vec<Check>,
    began: Duration,
    pub retry_at: Duration,
    /// The index of the check that is being tried.
    pub current: Option<usize>,
    /// The checks that any round has put off.
    indirect: BTreeSet<usize>,
    /// The last failure of a check that has not passed since, with its index.
    failure: Option<(usize, Failure)>,
}

/// Why a service is not ready.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The text is already escaped.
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
    pub fn new(list: Vec<Check>, now: Duration) -> Checks {
        Checks {
            list,
            began: now,
            ..Checks::default()
        }
    }

    pub fn last_failure(&self) -> Option<Failure> {
        Some(self.failure.as_ref()?.1.clone())
    }

    pub fn any_indirect(&self) -> bool {
        !self.indirect.is_empty()
    }

    pub fn note_pass(&mut self, index: usize) {
        self.failure.take_if(|(failed, _)| *failed == index);
    }

    pub fn note_put_off(&mut self, index: usize, out: &mut Outbox) {
        self.note_pass(index);
        if self.indirect.insert(index) {
            out.announce(Notice::PutOff(self.name(index)));
        }
    }

    /// The cause completes the name of the check. Returns the failure with that name.
    pub fn note_failure(&mut self, index: usize, mut failure: Failure, now: Duration) -> Failure {
        failure.cause = format!("{} {}", self.name(index), failure.cause);
        let pause = (now - self.began) / 20;
        self.retry_at = now + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.failure = Some((index, failure.clone()));
        failure
    }

    /// A command may hold a password, so it goes by its number.
    pub fn name(&self, index: usize) -> String {
        let commands_among = |checks: &[Check]| {
            let is_command = |check: &&Check| matches!(check, Check::Command(_));
            checks.iter().filter(is_command).count()
        };
        let number = commands_among(&self.list[..=index]);
        match &self.list[index] {
            Check::Url(url) => url.shown.clone(),
            Check::Log(_) => "--ready-log".into(),
            Check::Command(_) if commands_among(&self.list) == 1 => "--ready-cmd".into(),
            Check::Command(_) => format!("--ready-cmd {number}"),
        }
    }
}
