//! When answers are held back.
//!
//! A client that keeps its connection sends one request after another, and no gate stops that. If its
//! next answer is held back, it waits. Once all do, the server is asked to stop. When that has closed
//! every connection, the answers are let go, and each leaves together with its close. Any sooner, and
//! a client with a pool would send its next request on one that is about to be closed.

use super::clients::{Client, Clients};
use crate::{
    job::{
        outbox::Outbox,
        protocol::{Notice, Request},
    },
    model::{Code, Flow, Note, Socket},
};
use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

/// The connections get this long to end by themselves, with any handshake of TLS.
const WAIT_FIRST: Duration = Duration::from_millis(400);

/// An answer that is let go leaves at the kernel's next try, and the pauses between those double.
/// With the usual first pause, this is just before the last try that comes within `LONGEST_STALL`.
const LONGEST_HOLD: Duration = Duration::from_secs(3);
const LONGEST_STALL: Duration = Duration::from_secs(5);

/// The part of a hold that is left for the server to close its connections in.
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);

const MOST_TRIES: usize = 3;

/// More do not fit into one message to the kernel.
const MOST_HELD: usize = 2000;

/// The kernel's first pause, and the time that a request gets to cross a close.
const TIME_TO_CROSS: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Answers {
    held: BTreeSet<Flow>,
    /// When the latest try began, and when it or the gate last gave the connections a new start.
    began: Duration,
    since: Duration,
    tries: usize,
    has_failed: bool,
    /// By then, all that has been let go has left.
    count_at: Duration,
    crossed: Option<usize>,
}

impl Answers {
    pub fn held(&self) -> &BTreeSet<Flow> {
        &self.held
    }

    pub fn held_sockets(&self, clients: &Clients) -> Vec<Socket> {
        let connections = clients.all().map(|it| it.connection);
        let held = connections.filter(|it| self.held.contains(&it.flow()));
        held.map(|it| it.socket).collect()
    }

    /// How many requests have come on a held connection after its close.
    pub fn crossed(&self) -> usize {
        self.crossed.unwrap_or(0)
    }

    pub fn note_gate_closed(&mut self, now: Duration) {
        self.since = now;
    }

    /// Begins a try when that could end the drain, and gives up one that will not.
    pub fn tend(&mut self, clients: &Clients, drain_ends: Duration, out: &mut Outbox) {
        let now = out.now();
        let is_last_chance = now + TIME_TO_CLOSE >= drain_ends;
        let is_futile = !is_last_chance && clients.iter().any(|it| it.has_work_from(self.since));
        if !self.held.is_empty() {
            let is_late = !is_last_chance && now + TIME_TO_CLOSE >= self.began + LONGEST_HOLD;
            if is_late
                || clients
                    .iter()
                    .any(|it| is_futile && it.is_unholdable && it.is_at_work)
            {
                self.release(out);
            }
            return;
        }

        let may_try = !self.has_failed && self.tries < MOST_TRIES + usize::from(is_last_chance);
        let is_needed = now >= self.since + WAIT_FIRST
            && clients.iter().any(|it| it.keeps_asking_since(self.since));
        if may_try && is_needed && !is_futile {
            self.tries += 1;
            self.began = now;
            self.set(self.choose(clients), out);
            out.notify(Notice::HoldingAnswers(self.held.len()));
        }
    }

    /// The idle ones too, since a client with a pool takes those next.
    fn choose(&self, clients: &Clients) -> BTreeSet<Flow> {
        let can_be_held = |it: &&Client| {
            !it.is_unholdable
                && !it.has_work_from(self.since)
                && leaves_in_time(it.connection.retry_time)
        };
        let mut chosen = Vec::from_iter(clients.iter().filter(can_be_held));
        chosen.sort_by_key(|it| Reverse(it.is_at_work));
        chosen
            .iter()
            .take(MOST_HELD)
            .map(|it| it.connection.flow())
            .collect()
    }

    /// Lets go of those that have turned out to be harmed by it, and of those that the server has
    /// closed. While it `is_stopping`, those wait for the others.
    pub fn follow(&mut self, clients: &Clients, is_stopping: bool, out: &mut Outbox) {
        let flows = |is_wanted: fn(&&Client) -> bool| {
            BTreeSet::from_iter(
                clients
                    .all()
                    .filter(is_wanted)
                    .map(|it| it.connection.flow()),
            )
        };
        let open = &self.held & &flows(|it| !it.is_unholdable);
        let held = match is_stopping && !open.is_empty() {
            _ if out.now() >= self.began + LONGEST_HOLD => BTreeSet::new(),
            true => &self.held - &flows(|it| it.is_unholdable),
            false => open,
        };
        self.set(held, out);
    }

    pub fn release(&mut self, out: &mut Outbox) {
        self.since = out.now();
        self.set(BTreeSet::new(), out);
    }

    /// For when nothing is held any more. Whether the requests that have crossed are counted by now.
    pub fn poll_count(&mut self, out: &mut Outbox) -> bool {
        if self.tries == 0 || self.has_failed || self.crossed.is_some() {
            return true;
        }
        if out.poll_deadline(self.count_at) {
            out.ask(Request::CountCrossed);
        }
        false
    }

    pub fn note_crossed(&mut self, count: usize) {
        self.crossed = Some(count);
    }

    pub fn note_result(&mut self, result: Result<(), String>, out: &mut Outbox) {
        if let Err(cause) = result {
            self.held.clear();
            self.has_failed = true;
            let message = format!(
                "kept connections are busy, and may lose a request, since their answers cannot be held back: {cause}"
            );
            out.warn(Note::new(Code::NoGate, message));
        }
    }

    fn set(&mut self, flows: BTreeSet<Flow>, out: &mut Outbox) {
        if flows != self.held {
            let time_left = (self.began + LONGEST_HOLD).saturating_sub(out.now());
            out.ask(Request::HoldAnswers(
                flows.iter().copied().collect(),
                time_left,
            ));
            self.held = flows;
            // The pause before the next try is no longer than all before it.
            let held_for = LONGEST_HOLD - time_left;
            self.count_at = (out.now() + held_for + TIME_TO_CROSS).min(self.began + LONGEST_STALL);
        }
    }
}

/// Whether the kernel's first try after the longest hold comes soon enough.
fn leaves_in_time(retry_time: Duration) -> bool {
    let mut tries = (1..16).map(|doublings| retry_time * ((1 << doublings) - 1));
    tries
        .find(|&time| time > LONGEST_HOLD)
        .is_some_and(|time| time <= LONGEST_STALL)
}
