//! Asking for last answers, and keeping track of what has come of them.

use crate::{
    job::outbox::Outbox,
    model::{Code, Flow, NoLastAnswers, Note, Requests, Sighting},
};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::IpAddr,
    time::Duration,
};

/// A request that crosses the close of an idle connection comes within about this time.
const TIME_TO_CROSS: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct LastAnswers {
    pub is_giving: bool,
    has_ended: bool,
    /// Why there can be no last answers.
    pub obstacle: Option<String>,
    has_warned: bool,
    /// When the latest one was seen to go out to each host.
    given_at: HashMap<IpAddr, Duration>,
    /// The connections that they were last asked for.
    flows: Vec<Flow>,
    /// The answers that have followed the last one on each connection.
    stranded: HashMap<Flow, usize>,
    /// The connections on which a request has come after the server's close.
    crossed: HashSet<Flow>,
}

impl LastAnswers {
    /// Whether last answers are to be given on these connections.
    pub fn begin_giving(&mut self, flows: &BTreeMap<Flow, bool>) -> bool {
        self.is_giving |= !self.has_ended && !flows.is_empty();
        if self.is_giving {
            self.flows = flows.keys().copied().collect();
        }
        self.is_giving
    }

    /// To give last answers on these flows again changes nothing, and brings the latest sightings.
    pub fn same_flows(&self) -> BTreeMap<Flow, bool> {
        self.flows.iter().map(|&flow| (flow, false)).collect()
    }

    /// How long they go on once the targets are gone, to see the requests that have crossed a close.
    pub fn time_to_linger(&self) -> Duration {
        if self.is_giving && !self.flows.is_empty() {
            TIME_TO_CROSS
        } else {
            Duration::ZERO
        }
    }

    pub fn note_end(&mut self) {
        self.is_giving = false;
        self.has_ended = true;
    }

    pub fn note_sighting(&mut self, flow: Flow, sighting: Sighting, now: Duration) {
        match sighting {
            Sighting::Told => drop(self.given_at.insert(flow.client.ip(), now)),
            Sighting::Stranded(count) => *self.stranded.entry(flow).or_default() += count,
            Sighting::Crossed => drop(self.crossed.insert(flow)),
            // A client that stays has read them all.
            Sighting::Ignored => drop(self.stranded.remove(&flow)),
            _ => {}
        }
    }

    pub fn note_failure(&mut self, failure: NoLastAnswers, out: &mut Outbox) {
        let is_unexpected = matches!(failure, NoLastAnswers::Failed(_));
        let (NoLastAnswers::NoFirewall(cause) | NoLastAnswers::Failed(cause)) = failure;
        // The gate may have named the same cause.
        let mut warnings = out.journal.warnings.iter();
        self.has_warned = warnings.any(|it| it.message.contains(&cause));
        self.obstacle = Some(cause);
        self.note_end();
        if is_unexpected {
            self.warn_if_unavailable(out);
        }
    }

    /// Most drains without root do well without last answers, so this waits until one is missed.
    pub fn warn_if_unavailable(&mut self, out: &mut Outbox) {
        let Some(cause) = &self.obstacle else {
            return;
        };
        if !std::mem::replace(&mut self.has_warned, true) {
            let message = format!(
                "the drain cannot tell kept connections to close, and only waits for them: {cause}"
            );
            out.warn(Note::new(Code::NoGate, message));
        }
    }

    /// Whether a last answer has gone to this host within the time before `now`.
    pub fn has_gone_to(&self, host: IpAddr, time: Duration, now: Duration) -> bool {
        self.given_at.get(&host).is_some_and(|&at| now < at + time)
    }

    /// Adds the cut requests that only the packets have shown.
    pub fn add_losses(&self, requests: &mut Requests) {
        // The kernel's counters miss a request that comes after the close, but may have the same one.
        let missed = self.crossed.len().saturating_sub(requests.crossed);
        requests.crossed += missed;
        requests.cut += missed + self.stranded();
    }

    /// How many requests were pipelined behind a last answer, and so have lost theirs.
    pub fn stranded(&self) -> usize {
        self.stranded.values().sum()
    }
}
