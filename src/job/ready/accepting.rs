//! Which listeners of the new release have accepted a connection.

use crate::{
    job::outbox::Outbox,
    model::{Fact, Fault, Port, Protocol, Socket},
};
use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

/// Most servers accept at once, so the reads start fast and slow down.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Accepting {
    accepted: HashSet<Socket>,
    /// The listeners that are to accept once more.
    due_again: HashSet<Socket>,
    /// Why the latest connection to a listener has failed.
    failures: HashMap<Socket, Fault>,
    pause: Duration,
    pub next_read: Duration,
}

impl Accepting {
    pub fn has_accepted(&self, listener: &Socket) -> bool {
        self.accepted.contains(listener)
    }

    pub fn has_accepted_on(&self, port: Port) -> bool {
        self.accepted.iter().any(|listener| listener.port == port)
    }

    pub fn is_due(&self, listener: &Socket) -> bool {
        self.due_again.contains(listener)
    }

    /// Each listener that has accepted is to do so once more.
    pub fn ask_again(&mut self) {
        self.due_again = self.accepted.clone();
        self.pause = Duration::ZERO;
    }

    /// `None` once the listener has accepted, and for UDP, which has no connections.
    pub fn unready_reason(&self, listener: &Socket) -> Option<String> {
        if listener.port.protocol == Protocol::Udp || self.has_accepted(listener) {
            return None;
        }
        let port = listener.port;
        Some(match self.failures.get(listener) {
            Some(fault) => {
                format!("it listens on {port}, but a connection from this host fails: {fault}")
            }
            None => format!("it listens on {port}, but has accepted no connection there"),
        })
    }

    /// Takes the result of a read that `began` at that time.
    pub fn note(&mut self, results: Vec<(Socket, Fact<bool>)>, began: Duration, out: &Outbox) {
        self.pause = (self.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.next_read = out.time_to_repeat(began, self.pause);
        for (listener, result) in results {
            match result {
                Ok(true) => {
                    self.accepted.insert(listener);
                    self.due_again.remove(&listener);
                }
                Ok(false) => {}
                Err(fault) => drop(self.failures.insert(listener, fault)),
            }
        }
    }
}
