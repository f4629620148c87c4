//! Following one connection from packet to packet, to find the head of its next answer.
//!
//! Data is taken for a head only if it is the first that the server sends after one request. The
//! client's acknowledgement says at which byte that is, so packets that pass unseen mislead nobody.

use super::head::{self, Head};
use crate::model::Sighting;
use memchr::memmem;

const ENDS_OF_REQUEST_LINES: [&[u8]; 2] = [b" HTTP/1.1\r\n", b" HTTP/1.0\r\n"];

/// What a client of TLS may send in reply to a close, with a frame of HTTP/2.
const LONGEST_GOODBYE: usize = 100;

/// The sequence number of a byte that the server sends. It wraps after 4 GiB.
type Position = u32;

#[derive(Default)]
pub struct Dialogue {
    state: State,
    /// The end of all that the server has been seen to send.
    sent_until: Option<Position>,
    /// The change is kept until the client has acknowledged it, since a packet may be sent again.
    change: Option<(Position, Vec<u8>)>,
}

#[derive(Clone, Copy, Default)]
enum State {
    /// Whatever the server sends now is no head.
    #[default]
    Answering,
    /// The client has spoken last. With no position, the answer begins at the next byte.
    Asked {
        answer_at: Option<Position>,
        requests: usize,
    },
    /// The last answer has begun, and so many of its bytes are to come, if that is known.
    Told { left: Option<u64> },
    /// Nothing more that it carries is of interest.
    Foreign,
    /// The server has closed the connection between two exchanges.
    Closed,
}

impl Dialogue {
    /// The kernel's counters have shown that the client waits for an answer. Its request may have
    /// come before the first packet that was seen.
    pub fn note_waiting(&mut self) {
        if self.sent_until.is_some() {
            return;
        }
        self.state = match self.state {
            State::Asked {
                answer_at,
                requests,
            } => State::Asked {
                answer_at,
                requests: requests.max(1),
            },
            _ => State::Asked {
                answer_at: None,
                requests: 1,
            },
        };
    }

    /// Whether a request awaits its final answer, or a last answer its end, however long they pause.
    pub fn is_under_way(&self) -> bool {
        match self.state {
            State::Asked { requests, .. } => requests > 0,
            State::Told { left } => left != Some(0),
            State::Answering | State::Foreign | State::Closed => false,
        }
    }

    /// Some packets may have passed unseen.
    pub fn note_gap(&mut self) {
        if let State::Asked {
            answer_at: None, ..
        } = self.state
        {
            self.state = State::Answering;
        }
    }

    /// Takes a packet from the client, which has `received` all before that position.
    pub fn note_from_client(&mut self, received: Position, data: &[u8]) -> Option<Sighting> {
        self.change
            .take_if(|(at, bytes)| distance(*at, received) >= bytes.len() as i64);
        let interrupts = self
            .sent_until
            .is_some_and(|end| distance(received, end) > 0);
        if data.is_empty() || interrupts {
            return None;
        }

        let count = |end: &&[u8]| memmem::find_iter(data, end).count();
        let new: usize = ENDS_OF_REQUEST_LINES.iter().map(count).sum();
        let (earlier, sighting) = match self.state {
            State::Foreign => return None,
            State::Closed if new == 0 && data.len() <= LONGEST_GOODBYE => return None,
            State::Closed => return Some(Sighting::Crossed),
            State::Told { .. } if new == 0 => return None,
            State::Told { .. } => (0, Some(Sighting::Ignored)),
            State::Asked {
                answer_at,
                requests,
            } if answer_at.is_none_or(|at| at == received) => (requests, None),
            State::Asked { .. } | State::Answering => (0, Some(Sighting::Asked)),
        };
        self.state = State::Asked {
            answer_at: Some(received),
            requests: earlier + new,
        };
        sighting
    }

    /// Takes a packet from the server, whose data begins at this position. Unless it `may_tell`, an
    /// answer is left as it is.
    pub fn note_from_server(
        &mut self,
        at: Position,
        data: &[u8],
        may_tell: bool,
    ) -> Option<Sighting> {
        let end = at.wrapping_add(data.len() as u32);
        let advance = distance(self.sent_until.unwrap_or(at), end);
        if data.is_empty() || advance <= 0 {
            return None;
        }
        self.sent_until = Some(end);

        match self.state {
            State::Asked {
                answer_at,
                requests,
            } if may_tell && answer_at.is_none_or(|it| it == at) => {
                self.begin_answer(at, data, requests)
            }
            State::Asked { .. } => {
                self.state = State::Answering;
                None
            }
            State::Told { left } => self.follow_last_answer(left, advance as u64, data),
            State::Answering | State::Foreign | State::Closed => None,
        }
    }

    /// The server has closed the connection.
    pub fn note_close(&mut self) {
        // In the middle of an exchange, the client may only be sending the rest of its request.
        self.state = match self.state {
            State::Asked { .. }
            | State::Told {
                left: None | Some(1..),
            }
            | State::Foreign => State::Foreign,
            _ => State::Closed,
        };
    }

    /// Makes whatever part of the change falls on this data from the server. False if none does.
    pub fn apply_change(&self, at: Position, data: &mut [u8]) -> bool {
        let Some((change_at, bytes)) = &self.change else {
            return false;
        };
        let mut has_changed = false;
        for (offset, &byte) in (distance(at, *change_at)..).zip(bytes) {
            if (0..data.len() as i64).contains(&offset) {
                data[offset as usize] = byte;
                has_changed = true;
            }
        }
        has_changed
    }

    fn begin_answer(
        &mut self,
        mut at: Position,
        mut data: &[u8],
        requests: usize,
    ) -> Option<Sighting> {
        let mut head = head::read(data);
        while let Head::Interim(length) = head {
            at = at.wrapping_add(length as u32);
            data = &data[length..];
            if data.is_empty() {
                let answer_at = Some(at);
                self.state = State::Asked {
                    answer_at,
                    requests,
                };
                return None;
            }
            head = head::read(data);
        }

        self.state = State::Answering;
        match head {
            Head::Foreign => {
                self.state = State::Foreign;
                Some(Sighting::Foreign)
            }
            Head::Interim(_) | Head::Challenge => None,
            Head::NoRoom => Some(Sighting::NoRoom),
            Head::Final { .. } if requests == 0 => None,
            Head::Final {
                change,
                answer_length,
            } => {
                // A client that closed now would lose the answers to its other requests.
                let length = data.len() as u64;
                if requests > 1 || answer_length.is_some_and(|answer| answer < length) {
                    return Some(Sighting::Pipelined);
                }
                self.change = change.map(|it| (at.wrapping_add(it.offset as u32), it.bytes));
                self.follow_last_answer(answer_length, length, data);
                Some(Sighting::Told)
            }
        }
    }

    /// The server has sent `advance` more bytes, of which `data` are the last. Any answers behind the
    /// last one are for a client that has been told to leave.
    fn follow_last_answer(
        &mut self,
        mut left: Option<u64>,
        mut advance: u64,
        data: &[u8],
    ) -> Option<Sighting> {
        let mut stranded = 0;
        while let Some(rest_of_answer) = left.filter(|&left| left < advance) {
            advance -= rest_of_answer;
            let next = head::read(&data[data.len().saturating_sub(advance as usize)..]);
            stranded += usize::from(next != Head::Foreign);
            left = match next {
                Head::Final { answer_length, .. } => answer_length,
                _ => None,
            };
        }
        let left = match left {
            Some(left) => Some(left - advance),
            None => ends_with_last_chunk(data).then_some(0),
        };
        self.state = State::Told { left };
        (stranded > 0).then_some(Sighting::Stranded(stranded))
    }
}

fn ends_with_last_chunk(data: &[u8]) -> bool {
    let before = data.strip_suffix(b"0\r\n\r\n");
    before.is_some_and(|it| it.is_empty() || it.ends_with(b"\r\n"))
}

/// The distance is negative if `to` comes first.
fn distance(from: Position, to: Position) -> i64 {
    (to.wrapping_sub(from) as i32).into()
}

#[cfg(test)]
mod tests;
