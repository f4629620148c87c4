//! Following the targets' connections through a drain: which are at work, and which will not end.

use crate::model::{Awaiting, Connection, Flow, Inode, Load, Phase, Sighting, Socket};
use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

/// Behind a closed gate, a connection that carries data for this long after its answer has begun is
/// a stream or a session. One that is silent for this long and still counts is kept by `--drain-idle`.
const LONGEST_ANSWER: Duration = Duration::from_secs(1);

/// A client that speaks again sooner after an answer may only be setting up TLS.
const LONGEST_HANDSHAKE: Duration = Duration::from_millis(400);

/// What a client gets to close by itself after a last answer.
const TIME_TO_CLOSE: Duration = Duration::from_millis(500);

/// A server may leak a connection that its client has closed, so `--drain-idle` does not apply to it.
const IDLE_WHEN_HALF_CLOSED: Duration = Duration::from_millis(500);

/// The connections of one wait.
#[derive(Default)]
pub struct Peers {
    all: BTreeMap<Flow, Peer>,
    /// The handshakes of the first reading that are still under way. Later ones are another server's, or
    /// are as new as those that no wait could cover. `None` before that reading.
    handshakes: Option<HashSet<Socket>>,
}

pub struct Peer {
    pub connection: Connection,
    pub sighting: Option<Sighting>,
    awaiting: Awaiting,
    /// The packets have shown a request or an answer that has not ended.
    is_under_way: bool,
    was_hung_up: bool,
    /// The connection was there at the first reading of this wait.
    pub is_early: bool,
    /// The connection has work under way, or has not been quiet for long enough.
    pub is_at_work: bool,
    /// The connection has shown that it is not going to end.
    pub is_endless: bool,
    /// The client has been seen to speak again, some time after an answer.
    pub is_kept: bool,
    /// When the server was first seen to send something in this wait.
    answered_at: Option<Duration>,
}

impl Peers {
    /// The next reading is the first of another wait.
    pub fn begin_wait(&mut self) {
        self.handshakes = None;
        for peer in self.all.values_mut() {
            peer.answered_at = None;
        }
    }

    pub fn note(&mut self, load: &Load, idle: Duration, now: Duration) {
        let is_first = self.handshakes.is_none();
        let mut handshakes = HashSet::from_iter(load.handshakes.iter().copied());
        if let Some(earlier) = &self.handshakes {
            handshakes.retain(|it| earlier.contains(it));
        }
        self.handshakes = Some(handshakes);

        let mut earlier = std::mem::take(&mut self.all);
        for &(connection, awaiting) in &load.connections {
            let mut peer = match earlier.remove(&connection.flow()) {
                Some(known) if known.connection.cookie == connection.cookie => known,
                _ => Peer::new(connection),
            };
            peer.is_early |= is_first;
            peer.note(connection, awaiting, idle, now);
            self.all.insert(connection.flow(), peer);
        }
    }

    pub fn note_sighting(&mut self, flow: Flow, sighting: Sighting) {
        let Some(peer) = self.all.get_mut(&flow) else {
            return;
        };
        match (sighting, peer.sighting) {
            // The request may be newer than the latest reading.
            (Sighting::Asked, _) => peer.is_at_work = true,
            (Sighting::UnderWay(is_under_way), _) => {
                peer.is_under_way = is_under_way;
                peer.is_at_work |= is_under_way;
            }
            // The client is told again with each answer, in vain.
            (_, Some(Sighting::Ignored)) => {}
            _ => peer.sighting = Some(sighting),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Peer> {
        self.all.values()
    }

    pub fn at_work(&self) -> impl Iterator<Item = &Peer> {
        self.iter().filter(|it| it.is_at_work)
    }

    pub fn handshakes(&self) -> usize {
        self.handshakes.as_ref().map_or(0, HashSet::len)
    }

    /// A connection that has outlasted a wait with the gate open is not going to end, and every other
    /// connection gets a new chance.
    pub fn judge_the_early(&mut self) {
        for peer in self.all.values_mut() {
            peer.is_endless = peer.is_early && peer.is_at_work;
        }
    }

    /// Returns the sockets whose last answer has ended a while ago, and whose client has neither closed nor
    /// asked again. That client may be waiting for the close that the answer has promised. Each socket is
    /// returned once.
    pub fn take_those_to_hang_up(&mut self) -> HashSet<Inode> {
        let mut sockets = HashSet::new();
        for peer in self.all.values_mut() {
            let has_ended = peer.sighting == Some(Sighting::Told) && !peer.is_busy();
            if has_ended && peer.silence() >= TIME_TO_CLOSE && !peer.was_hung_up {
                peer.was_hung_up = true;
                sockets.insert(peer.connection.socket.inode);
            }
        }
        sockets
    }

    /// The connections that can be given a last answer, as `Firewall::give_last_answers` takes them. While
    /// new connections still come, a client that is told to close makes another, so that is done once.
    pub fn for_last_answers(&self, is_gated: bool) -> BTreeMap<Flow, bool> {
        let mut flows = BTreeMap::new();
        for (&flow, peer) in &self.all {
            // Under MPTCP, one TCP connection may carry any part of an answer.
            let is_foreign =
                peer.sighting == Some(Sighting::Foreign) || peer.connection.is_multipath;
            if !is_foreign && (is_gated || peer.is_early) {
                let head_is_next =
                    peer.awaiting == Awaiting::Yes && !peer.connection.has_unacknowledged;
                flows.insert(flow, head_is_next);
            }
        }
        flows
    }
}

impl Peer {
    fn new(connection: Connection) -> Peer {
        Peer {
            connection,
            sighting: None,
            awaiting: Awaiting::No,
            is_under_way: false,
            was_hung_up: false,
            is_early: false,
            is_at_work: false,
            is_endless: false,
            is_kept: false,
            answered_at: None,
        }
    }

    fn note(
        &mut self,
        connection: Connection,
        awaiting: Awaiting,
        mut idle: Duration,
        now: Duration,
    ) {
        let news = connection.counts.since(self.connection.counts);
        self.connection = connection;
        self.awaiting = awaiting;

        if connection.phase != Phase::Open {
            idle = idle.min(IDLE_WHEN_HALF_CLOSED);
        }
        let silence = self.silence();
        self.is_at_work = self.is_busy() || self.is_opening() || silence < idle;

        let is_sending = news.bytes_out > 0 || connection.has_unacknowledged;
        if is_sending {
            self.answered_at.get_or_insert(now);
        }
        let since_answer = now - self.answered_at.unwrap_or(now);
        self.is_kept |= news.bytes_in > 0 && since_answer >= LONGEST_HANDSHAKE;
        let goes_on = since_answer >= LONGEST_ANSWER && (is_sending || news.bytes_in > 0);
        let lingers = self.is_at_work && !self.awaits_answer() && silence >= LONGEST_ANSWER;
        self.is_endless |= goes_on || lingers;
    }

    /// A request is in flight, or an answer is on its way.
    fn is_busy(&self) -> bool {
        self.awaits_answer() || self.is_under_way || self.connection.has_unacknowledged
    }

    fn silence(&self) -> Duration {
        self.connection
            .since_data_in
            .min(self.connection.since_data_out)
    }

    /// Whether only a long `--drain-idle` could keep it at work.
    pub fn is_idle(&self) -> bool {
        !self.is_busy() && self.silence() >= LONGEST_ANSWER
    }

    pub fn awaits_answer(&self) -> bool {
        self.awaiting != Awaiting::No
    }

    /// Nothing speaks against a last answer, and it has had none.
    pub fn may_be_told(&self) -> bool {
        self.sighting.is_none()
    }

    /// The handshake was repeated, as before a full queue, and nothing has come since. The request was
    /// probably dropped too, and comes again after a pause that doubles each time.
    pub fn is_opening(&self) -> bool {
        let Connection {
            counts, has_resent, ..
        } = self.connection;
        has_resent && counts.bytes_in == 0 && counts.bytes_out == 0
    }
}
