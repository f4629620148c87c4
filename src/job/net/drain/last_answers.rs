//! Asking for last answers, and keeping track of what has come of them.

use crate::{
    job::{outbox::Outbox, protocol::Request},
    model::{Code, Flow, NoLastAnswers, Note, Sighting},
};
use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

#[derive(Default)]
pub struct LastAnswers {
    state: State,
    /// When the latest one was seen to go out.
    given_at: Option<Duration>,
    /// The answers that have followed the last one on each connection.
    stranded: HashMap<Flow, usize>,
}

#[derive(Default)]
enum State {
    #[default]
    Unused,
    Giving,
    Ended,
    Unavailable {
        cause: String,
        has_warned: bool,
    },
}

impl LastAnswers {
    /// See `Request::GiveLastAnswers`.
    pub fn give(&mut self, flows: BTreeMap<Flow, bool>, out: &mut Outbox) {
        match self.state {
            State::Unused if flows.is_empty() => {}
            State::Unused | State::Giving => {
                self.state = State::Giving;
                out.ask(Request::GiveLastAnswers(flows));
            }
            State::Ended | State::Unavailable { .. } => {}
        }
    }

    pub fn end(&mut self, out: &mut Outbox) {
        if let State::Giving = self.state {
            out.ask(Request::EndLastAnswers);
        }
        if self.obstacle().is_none() {
            self.state = State::Ended;
        }
    }

    pub fn note_sighting(&mut self, flow: Flow, sighting: Sighting, now: Duration) {
        match sighting {
            Sighting::Told => self.given_at = Some(now),
            Sighting::Stranded(count) => *self.stranded.entry(flow).or_default() += count,
            // A client that stays has read them all.
            Sighting::Ignored => drop(self.stranded.remove(&flow)),
            Sighting::Pipelined | Sighting::NoRoom | Sighting::Foreign => {}
        }
    }

    pub fn note_failure(&mut self, failure: NoLastAnswers, out: &mut Outbox) {
        let is_unexpected = matches!(failure, NoLastAnswers::Failed(_));
        let (NoLastAnswers::NoFirewall(cause) | NoLastAnswers::Failed(cause)) = failure;
        let warnings = out.journal.warnings();
        // The gate may have named the same cause.
        let has_warned = warnings.iter().any(|it| it.message.contains(&cause));
        self.state = State::Unavailable { cause, has_warned };
        if is_unexpected {
            self.warn_if_unavailable(out);
        }
    }

    /// Most drains without root do well without last answers, so this waits until one is missed.
    pub fn warn_if_unavailable(&mut self, out: &mut Outbox) {
        if let State::Unavailable {
            cause,
            has_warned: has_warned @ false,
        } = &mut self.state
        {
            *has_warned = true;
            let message = format!(
                "the drain cannot tell kept connections to close, and only waits for them: {cause}"
            );
            out.warn(Note::new(Code::NoGate, message));
        }
    }

    /// Why there are none.
    pub fn obstacle(&self) -> Option<&str> {
        match &self.state {
            State::Unavailable { cause, .. } => Some(cause),
            _ => None,
        }
    }

    pub fn given_at(&self) -> Option<Duration> {
        self.given_at
    }

    /// How many requests were pipelined behind a last answer, and so have lost theirs.
    pub fn stranded(&self) -> usize {
        self.stranded.values().sum()
    }
}
