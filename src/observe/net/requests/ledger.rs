//! Following each connection from one reading to the next, until it ends.

use super::turn::{self, Cut, Earlier, Turn};
use crate::model::{Connection, Inode, Phase, Port};
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Ledger {
    /// The latest reading of each open connection, by its cookie.
    open: HashMap<u64, Earlier>,
    /// The connections that one side has closed, and that the kernel will report once more.
    closed: HashSet<u64>,
    /// The connections that have no client who could lose a request.
    ignored: HashSet<u64>,
    pub losses: Vec<Loss>,
}

pub struct Loss {
    pub cut: Cut,
    pub port: Port,
    /// The inode is 0 if the connection was never seen in the hands of a process.
    pub inode: Inode,
    /// The connection was reset, and was last seen in the queue of a listener.
    pub was_queued: bool,
}

impl Ledger {
    /// The turn is `None` if the counters do not tell.
    pub fn turn(&self, connection: &Connection) -> Option<Turn> {
        turn::turn(connection, self.open.get(&connection.cookie).copied())
    }

    /// `hint` stands in where the counters do not tell whose turn it is.
    pub fn note(&mut self, connection: &Connection, hint: Option<Turn>) {
        if self.ignored.contains(&connection.cookie) {
            return;
        }
        if connection.phase != Phase::Open {
            return self.note_end(connection);
        }
        let turn = self.turn(connection).or(hint);
        let earlier = self.open.get(&connection.cookie);
        let is_same_request = |it: &Earlier| it.counts.bytes_out == connection.counts.bytes_out;
        // php-fpm leaves the end of a request unread while it works on that.
        let has_begun_the_first = connection.counts.bytes_out == 0
            && u64::from(connection.unread) < connection.counts.bytes_in;
        let reading = Earlier {
            turn: turn.unwrap_or_else(|| turn::guess(connection)),
            counts: connection.counts,
            inode: connection.socket.inode,
            predates_signal: earlier.is_some_and(|it| is_same_request(it) && it.predates_signal),
            had_unsent: connection.has_unsent,
            was_read: connection.socket.inode != 0
                && (connection.unread == 0 || has_begun_the_first),
            is_multipath: connection.is_multipath || earlier.is_some_and(|it| it.is_multipath),
        };
        self.open.insert(connection.cookie, reading);
    }

    pub fn ignore(&mut self, cookie: u64) {
        self.open.remove(&cookie);
        self.ignored.insert(cookie);
    }

    fn note_end(&mut self, end: &Connection) {
        let is_news = if matches!(end.phase, Phase::Gone | Phase::Aborted) {
            !self.closed.remove(&end.cookie)
        } else {
            self.closed.insert(end.cookie)
        };
        let earlier = self.open.remove(&end.cookie);
        // Once MPTCP has closed, either side may be the first to close the TCP connection below it.
        let is_leftover = earlier.is_some_and(|it| it.is_multipath) && !end.is_multipath;
        if !is_news || end.phase == Phase::ClosedByClient && !is_leftover {
            return;
        }
        if let Some(cut) = turn::cut(end, earlier) {
            self.losses.push(Loss {
                cut,
                port: end.socket.port,
                inode: earlier.map_or(0, |it| it.inode),
                was_queued: end.phase == Phase::Aborted && earlier.is_some_and(|it| it.inode == 0),
            });
        }
    }

    /// The latest reading is the last before the first signal.
    pub fn note_first_signal(&mut self) {
        // Unless a hook has cut requests, these are the ordinary ends of connections during a drain. The
        // last words of a client on TLS or HTTP/2 can look like a request.
        if self.losses.iter().all(|loss| loss.cut != Cut::Clear) {
            self.losses.clear();
        }
        for reading in self.open.values_mut() {
            reading.predates_signal = reading.turn == Turn::Server;
        }
    }

    pub fn is_open(&self, cookie: u64) -> bool {
        self.open.contains_key(&cookie)
    }

    pub fn is_waiting(&self, cookie: u64) -> bool {
        let latest = self.open.get(&cookie);
        latest.is_some_and(|it| it.turn == Turn::Server)
    }

    /// The open connections that this reading does not show, and whose end has yet to be reported.
    pub fn missing_from(&self, reading: &[Connection]) -> Vec<u64> {
        let shown: HashSet<u64> = reading.iter().map(|shown| shown.cookie).collect();
        let open = self.open.keys().copied();
        open.filter(|cookie| !shown.contains(cookie)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_only_crossed_a_close_before_the_first_signal_counts_beside_a_clear_cut_alone() {
        for (cuts, left) in [
            ([Cut::Crossed, Cut::Brief], 0),
            ([Cut::Crossed, Cut::Clear], 2),
        ] {
            let loss = |cut| Loss {
                cut,
                port: "80".parse().unwrap(),
                inode: 1,
                was_queued: false,
            };
            let mut ledger = Ledger {
                losses: cuts.map(loss).into(),
                ..Ledger::default()
            };
            ledger.note_first_signal();
            assert_eq!(ledger.losses.len(), left);
        }
    }
}
