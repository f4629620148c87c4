//! The clients of the invented machine, and its gate. Each client makes one request, and then keeps
//! its connection. A busy one keeps asking, until it gets a last answer.

use crate::model::{
    Connection, Counts, Flow, GateMode, Phase, Pid, Port, Protocol, Side, Sighting, Socket,
};
use std::time::Duration;

pub const PORT: Port = Port {
    number: 80,
    protocol: Protocol::Tcp,
};

/// A client waits this long between an answer and its next request. Within one tick, the counters would not
/// show their order.
const TICK: Duration = Duration::from_millis(1);

/// Each new release has a session of its own, and so a listener with another inode.
pub fn listener(session: Option<Pid>) -> Socket {
    Socket {
        inode: session.map_or(1, |leader| 10_000 + leader.get() as u64),
        ..Socket::at(PORT)
    }
}

#[derive(Clone, Debug)]
pub struct Client {
    /// When the client sends its request, unless the gate holds it.
    pub comes_at: Duration,
    /// How long the server takes to answer.
    pub work: Duration,
    pub is_busy: bool,
    /// The answers that the client has had before its latest request.
    earlier_answers: u32,
    pub fate: Fate,
    /// Who has accepted it.
    pub server: Option<Pid>,
    pub accepted_at: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Coming,
    Refused,
    Waiting,
    Answered,
    /// The client's connection was closed after the answer, or at this time without one.
    Closed,
    Cut(Duration),
}

#[derive(Clone, Debug, Default)]
pub struct Network {
    pub clients: Vec<Client>,
    /// Each time the gate was set, and how it then stood.
    pub gate_changes: Vec<(Duration, Option<GateMode>)>,
    pub steered_to: Option<Side>,
    /// The connections whose next answer is their last, and what gracestop has yet to hear of those.
    pub last_answers: Vec<Flow>,
    pub sightings: Vec<(Flow, Sighting)>,
    /// The last counters of the connections that have ended, until gracestop takes them.
    pub ended: Vec<Connection>,
}

impl Client {
    pub fn new(comes_at: Duration, work: Duration) -> Client {
        Client {
            comes_at,
            work,
            is_busy: false,
            earlier_answers: 0,
            fate: Fate::Coming,
            server: None,
            accepted_at: Duration::ZERO,
        }
    }

    fn is_open(&self) -> bool {
        matches!(self.fate, Fate::Waiting | Fate::Answered)
    }

    fn connection(&self, index: usize, now: Duration) -> Connection {
        let is_answered = u32::from(self.fate == Fate::Answered);
        let (requests, answers) = (self.earlier_answers + 1, self.earlier_answers + is_answered);
        let since_request = now - self.comes_at;
        Connection {
            cookie: index as u64,
            socket: Socket {
                inode: 100 + index as u64,
                peer_port: 40_000 + index as u16,
                ..Socket::at(PORT)
            },
            peer: [127, 0, 0, 1].into(),
            has_resent: false,
            has_unsent: false,
            phase: Phase::Open,
            is_multipath: false,
            counts: Counts {
                bytes_in: 100 * u64::from(requests),
                bytes_out: 100 * u64::from(answers),
                data_segs_in: requests,
                data_segs_out: answers,
                ..Counts::AFTER_HANDSHAKE
            },
            unread: 0,
            has_unacknowledged: false,
            close_is_acknowledged: false,
            owes_acknowledgement: false,
            since_data_in: since_request,
            since_data_out: match self.fate {
                Fate::Answered => since_request - self.work,
                _ => since_request + TICK,
            },
            since_acknowledgement_in: since_request,
        }
    }
}

impl Network {
    pub fn gate(&self) -> Option<GateMode> {
        self.gate_changes.last()?.1
    }

    /// Lets the clients come, and be answered, up to this time.
    pub fn advance(&mut self, now: Duration, listener: Option<Pid>) {
        let gate = self.gate();
        let clients = self.clients.iter_mut().enumerate();
        for (index, client) in clients.filter(|(_, it)| it.comes_at <= now) {
            match (client.fate, gate, listener) {
                (Fate::Coming, Some(GateMode::Hold), _) => client.comes_at = now,
                (Fate::Coming, None, Some(_)) => {
                    (client.fate, client.server) = (Fate::Waiting, listener);
                    client.accepted_at = now;
                }
                (Fate::Coming, ..) => client.fate = Fate::Refused,
                _ => {}
            }
            while client.fate == Fate::Waiting && client.comes_at + client.work <= now {
                client.fate = Fate::Answered;
                let connection = client.connection(index, now);
                if self.last_answers.contains(&connection.flow()) {
                    client.fate = Fate::Closed;
                    self.sightings.push((connection.flow(), Sighting::Told));
                    self.ended.push(Connection {
                        phase: Phase::Gone,
                        ..connection
                    });
                } else if client.is_busy {
                    client.fate = Fate::Waiting;
                    client.comes_at += client.work;
                    client.earlier_answers += 1;
                }
            }
        }
    }

    /// The connections of one server, or of all.
    pub fn connections(&self, server: Option<Pid>, now: Duration) -> Vec<Connection> {
        let clients = self.clients.iter().enumerate();
        let open =
            clients.filter(|(_, it)| it.is_open() && (server.is_none() || it.server == server));
        open.map(|(index, client)| client.connection(index, now))
            .collect()
    }

    pub fn close_those_of(&mut self, server: Pid, now: Duration) {
        for connection in self.connections(Some(server), now) {
            let client = &mut self.clients[connection.cookie as usize];
            client.fate = match client.fate {
                Fate::Waiting => Fate::Cut(now),
                _ => Fate::Closed,
            };
            self.ended.push(Connection {
                phase: Phase::Gone,
                ..connection
            });
        }
    }
}
