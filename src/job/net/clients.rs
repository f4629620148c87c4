//! Following each connection through a drain: whether it is at work, since when, and whether its
//! answers may be held back.

use crate::model::{Connection, Flow};
use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

/// Connections that have been idle this long are only being kept alive.
pub const QUIET: Duration = Duration::from_millis(500);

/// A server may have to wait until some of a larger answer has left, as it does in a download.
const LARGEST_ANSWER: u32 = 32 * 1024;

/// Less is no answer, and the client has more to do when it comes: `100 Continue`, a pong, or a frame
/// that opens the window of HTTP/2.
const SMALLEST_ANSWER: u32 = 36;

/// An answer may be written in several parts.
const TIME_TO_WRITE: Duration = Duration::from_millis(100);

/// By cookie.
#[derive(Default)]
pub struct Clients {
    all: HashMap<u64, Client>,
    was_read: bool,
}

pub struct Client {
    pub connection: Connection,
    /// It was there at the first reading.
    pub is_early: bool,
    /// The drain has waited for it in vain, and ends without it.
    pub is_given_up: bool,
    /// A request is in flight, or an answer is on its way.
    pub is_busy: bool,
    /// It is busy, or has been active within `QUIET`.
    pub is_at_work: bool,
    last_active: Option<Duration>,
    /// When its latest request was first seen.
    asked_at: Duration,
    /// That request has followed an answer.
    is_kept: bool,
    is_answered: bool,
    /// When its answer was first seen to be held back.
    held_at: Option<Duration>,
    /// It has shown that it does not take turns with the server.
    pub is_unholdable: bool,
}

impl Clients {
    pub fn iter(&self) -> impl Iterator<Item = &Client> {
        self.all.values().filter(|client| !client.is_given_up)
    }

    pub fn all(&self) -> impl Iterator<Item = &Client> {
        self.all.values()
    }

    /// Those that were there at the first reading, and are still at the same work.
    pub fn busy_already(&self) -> impl Iterator<Item = &Client> {
        self.iter()
            .filter(|it| it.is_early && it.has_work_from(Duration::ZERO))
    }

    pub fn give_up_on_those_busy_already(&mut self) {
        for client in self.all.values_mut() {
            client.is_given_up |= client.is_early && client.has_work_from(Duration::ZERO);
        }
    }

    /// Takes a reading that `began` at that time, and has ended `now`.
    pub fn note(
        &mut self,
        reading: &[(Connection, bool)],
        held: &BTreeSet<Flow>,
        began: Duration,
        now: Duration,
    ) {
        let is_first = !std::mem::replace(&mut self.was_read, true);
        let mut earlier = std::mem::take(&mut self.all);
        for &(connection, awaits_answer) in reading {
            let known = earlier.remove(&connection.cookie);
            let mut client =
                known.unwrap_or_else(|| Client::new(connection, awaits_answer, is_first, now));
            let is_held = held.contains(&connection.flow()) && connection.unsent > 0;
            client.note(connection, awaits_answer, is_held, now);
            let is_recent = client.last_active.is_some_and(|time| began < time + QUIET);
            let silence = connection.since_data_in.min(connection.since_data_out);
            // Each try at sending a held answer counts as data out.
            client.is_at_work = is_recent || !is_held && silence < QUIET;
            self.all.insert(connection.cookie, client);
        }
    }
}

impl Client {
    fn new(connection: Connection, awaits_answer: bool, is_early: bool, now: Duration) -> Client {
        Client {
            connection,
            is_early,
            is_given_up: false,
            is_busy: false,
            is_at_work: false,
            last_active: None,
            asked_at: if is_early { Duration::ZERO } else { now },
            is_kept: false,
            is_answered: !awaits_answer,
            held_at: None,
            is_unholdable: false,
        }
    }

    fn note(&mut self, connection: Connection, awaits_answer: bool, is_held: bool, now: Duration) {
        let before = std::mem::replace(&mut self.connection, connection);
        let has_asked = connection.counts.bytes_in > before.counts.bytes_in;
        let has_written = connection.written > before.written;
        self.is_answered |= has_written;
        if has_asked && self.is_answered {
            self.asked_at = now;
            self.is_kept = connection.written > 0;
            self.is_answered = has_written && !awaits_answer;
        }

        let asks_without_its_answer = has_asked && self.held_at.is_some();
        self.held_at = is_held.then(|| self.held_at.unwrap_or(now));
        if let Some(held_at) = self.held_at {
            let is_too_small =
                connection.unsent < SMALLEST_ANSWER && now >= held_at + TIME_TO_WRITE;
            self.is_unholdable |=
                asks_without_its_answer || is_too_small || connection.unsent > LARGEST_ANSWER;
        }

        self.is_busy = !is_held && (awaits_answer || connection.has_unacknowledged);
        if self.is_busy || has_asked || has_written {
            self.last_active = Some(now);
        }
    }

    /// Whether it is at work that it had by then, or at work that holding its answers cannot end.
    pub fn has_work_from(&self, time: Duration) -> bool {
        self.is_at_work && (self.asked_at <= time || self.is_unholdable)
    }

    /// Whether it has sent another request since then, and is likely to go on.
    pub fn keeps_asking_since(&self, time: Duration) -> bool {
        self.is_at_work && self.is_kept && self.asked_at > time && !self.is_unholdable
    }
}
