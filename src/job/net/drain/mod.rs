//! `--drain`: waiting until the targets' connections are done with.
//!
//! Kept connections are given last answers, and all others are only waited for. Under a hold there
//! are two waits, so that no new client waits for a connection that is not going to end:
//!
//! 1. With the gate open, for the connections that are there already.
//! 2. With the gate closed, for those that have come since. If one of them turns out to be endless,
//!    the first wait begins again, unless the limit has passed.

mod last_answers;
mod peers;
mod readings;
mod timeout;

use crate::{
    job::{notice::Notice, outbox::Outbox},
    model::{Code, Fact, Flow, Inode, Load, Note, Sighting, Stop, duration},
};
use last_answers::LastAnswers;
use peers::{Peer, Peers};
use readings::Readings;
use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

/// A host that has just had a last answer is in business, and may take another connection of its pool
/// at any moment, however long that has been idle. So those are waited for this many idle times more.
const IDLE_TIMES_FOR_A_POOL: u32 = 4;
const LONGEST_FOR_A_POOL: Duration = Duration::from_secs(2);

/// A wait with the gate open gets a line of its own after this long.
const WORTH_TELLING: Duration = Duration::from_secs(1);

/// Under a hold, the requests in flight get this long once the limit has passed. So does a connection whose
/// traffic cannot be seen.
const TIME_BEHIND_THE_GATE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Drain {
    /// `None` if the user wants no drain.
    pub limit: Option<Duration>,
    idle: Duration,
    peers: Peers,
    /// Last answers go on after the drain, until the targets are gone or no longer to be stopped.
    pub last_answers: LastAnswers,
    /// The latest reading, if it is of the present wait.
    load: Option<Fact<Load>>,
    pub readings: Readings,
    /// The next three fields are for a hold. All waiting with the gate open ends at this time.
    open_ends: Option<Duration>,
    tell_at: Option<Duration>,
    has_given_up_on_unseen: bool,
    /// The deadline of the wait before the first signal.
    ends: Duration,
    /// A request has been seen since the reading that ended it.
    was_asked: bool,
    /// The drain has ended with nothing left to wait for.
    pub is_finished: bool,
}

impl Drain {
    pub fn new(stop: Option<&Stop>) -> Drain {
        Drain {
            limit: stop.and_then(Stop::drain_limit),
            idle: stop.map_or(Duration::ZERO, |stop| stop.drain_idle),
            ..Drain::default()
        }
    }

    /// How many connections are open, if that is known.
    pub fn open(&self) -> Option<usize> {
        let load = self.load.as_ref()?.as_ref().ok()?;
        Some(load.connections.len() + self.unseen(load))
    }

    /// Begins the first wait of a hold. Returns its deadline, or `None` if there is no drain.
    pub fn begin_with_open_gate(&mut self, out: &mut Outbox) -> Option<Duration> {
        if self.open_ends.is_none() {
            self.open_ends = Some(out.now.saturating_add(self.limit?));
            self.tell_at = Some(out.now + WORTH_TELLING);
        }
        self.peers.begin_wait();
        self.begin_wait();
        self.open_ends
    }

    /// Whether the time for the gate has come.
    pub fn poll_with_open_gate(&mut self, ends: Duration, out: &mut Outbox) -> bool {
        let unseen = match &self.load {
            None => return false,
            Some(Ok(load)) if load.is_listening => self.unseen(load),
            // An open gate is of no use before a closed port.
            Some(_) => return true,
        };
        let count = self.peers.at_work().filter(|it| it.is_early).count() + unseen;
        if count == 0 || out.poll_deadline(ends) {
            self.peers.judge_the_early();
            self.has_given_up_on_unseen = unseen > 0;
            return true;
        }
        if self.tell_at.take_if(|time| out.now >= *time).is_some() {
            out.announce(Notice::AwaitingBusy(count, self.limit.unwrap_or_default()));
        }
        false
    }

    /// Whether new clients are waiting for a connection that is not going to end, while there is still
    /// time to wait for it with the gate open.
    pub fn should_open_gate(&self, now: Duration) -> bool {
        let (Some(Ok(load)), Some(began)) = (&self.load, self.readings.first_at) else {
            return false;
        };
        let has_time = self.open_ends.is_some_and(|ends| now < ends);
        let has_endless = self.peers.at_work().any(|it| it.is_endless);
        let has_unseen = self.unseen(load) > 0 && now >= began + TIME_BEHIND_THE_GATE;
        load.is_listening && has_time && (has_endless || has_unseen)
    }

    /// Begins the wait before the first signal. Returns its deadline, or `None` if there is no drain.
    pub fn begin(&mut self, out: &mut Outbox) -> Option<Duration> {
        let mut limit = self.limit?;
        if let Some(open_ends) = self.open_ends {
            let time_left = match open_ends {
                duration::FOREVER => duration::FOREVER,
                _ => open_ends.saturating_sub(out.now),
            };
            limit = limit.min(time_left.max(TIME_BEHIND_THE_GATE));
            self.peers.begin_wait();
        }
        self.begin_wait();
        out.announce(Notice::Draining(limit));
        self.ends = out.now.saturating_add(limit);
        Some(self.ends)
    }

    fn begin_wait(&mut self) {
        self.load = None;
        self.readings.begin_wait();
    }

    /// Whether the drain is over, which takes one reading at least.
    pub fn poll(&mut self, ends: Duration, out: &mut Outbox) -> bool {
        let Some(load) = &self.load else {
            return false;
        };
        let is_done = load
            .as_ref()
            .is_ok_and(|load| self.is_done_with(load, out.now));
        if !is_done && !out.poll_deadline(ends) {
            return false;
        }

        let left = match load {
            Ok(load) => timeout::explain(&self.peers, load, self.last_answers.obstacle.as_deref()),
            Err(fault) => Some(format!("no way to see the connections ({fault})")),
        };
        self.is_finished = left.is_none();
        self.was_asked = false;
        if let Some(left) = left {
            let limit = duration::show(self.limit.unwrap_or_default());
            let message = format!("the drain has ended after {limit}, with {left}");
            out.warn(Note::new(Code::DrainTimeout, message));
        }
        true
    }

    fn is_done_with(&self, load: &Load, now: Duration) -> bool {
        let is_past_limit = self.open_ends.is_some_and(|ends| now >= ends);
        let is_given_up = |peer: &Peer| peer.is_endless && is_past_limit;
        let has_work = !self.peers.at_work().all(is_given_up);
        let has_unseen = self.unseen(load) > 0 && !self.has_given_up_on_unseen;
        let is_in_a_busy_pool = |peer| self.is_in_a_busy_pool(peer, now);
        !has_work && !has_unseen && !self.peers.iter().any(is_in_a_busy_pool)
    }

    fn is_in_a_busy_pool(&self, peer: &Peer, now: Duration) -> bool {
        // Behind a hold a pool gets no new connection, so it soon takes those that it has.
        let idle_times = if self.open_ends.is_some() {
            1
        } else {
            IDLE_TIMES_FOR_A_POOL
        };
        let time = self.idle.saturating_mul(idle_times).min(LONGEST_FOR_A_POOL);
        let host = peer.connection.peer;
        peer.may_be_told() && self.last_answers.has_gone_to(host, time, now)
    }

    /// The reads between the drain and the first signal take some milliseconds, in which a request may
    /// have come on an idle connection. Returns its deadline if it goes on for one.
    pub fn resume_if_asked(&mut self, now: Duration) -> Option<Duration> {
        if !self.is_finished || !self.was_asked || now >= self.ends {
            return None;
        }
        self.is_finished = false;
        self.begin_wait();
        Some(self.ends)
    }

    /// The connections that have no counters to go by.
    fn unseen(&self, load: &Load) -> usize {
        self.peers.handshakes() + load.backlogs + load.on_unix_sockets
    }

    /// Returns the connections that are to get a last answer, unless the reading has failed.
    /// `is_gated` says that no new connection reaches the targets.
    pub fn note_load(
        &mut self,
        load: Fact<Load>,
        is_gated: bool,
        out: &mut Outbox,
    ) -> Option<BTreeMap<Flow, bool>> {
        self.readings.note_end(out);
        let mut flows = None;
        if let Ok(load) = &load {
            self.peers.note(load, self.idle, out.now);
            flows = Some(self.peers.for_last_answers(is_gated));
        }
        if self.readings.are_awaited && self.peers.iter().any(|it| it.is_kept) {
            self.last_answers.warn_if_unavailable(out);
        }
        self.load = Some(load);
        flows
    }

    /// Returns the sockets on which gracestop is to hang up.
    pub fn note_sightings(
        &mut self,
        sightings: Vec<(Flow, Sighting)>,
        out: &mut Outbox,
    ) -> HashSet<Inode> {
        let told = sightings.iter().filter(|it| it.1 == Sighting::Told).count();
        if told > 0 {
            self.readings.hurry(out.now);
            out.notify(Notice::LastAnswers(told));
        }
        for (flow, sighting) in sightings {
            self.was_asked |= sighting == Sighting::Asked;
            self.peers.note_sighting(flow, sighting);
            self.last_answers.note_sighting(flow, sighting, out.now);
        }
        self.peers.take_those_to_hang_up()
    }
}

#[cfg(test)]
mod tests;
