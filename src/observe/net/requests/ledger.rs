//! Following each connection from one reading to the next, until it ends.

use super::turn::{
    Cut, Earlier, Turn, {self},
};
use crate::model::{Connection, Inode, Phase, Port};
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Ledger {
    /// By cookie.
    open: HashMap<u64, Entry>,
    /// Those that one side has closed, and that the kernel will report once more.
    closed: HashSet<u64>,
    /// Those that have no client who could lose a request.
    ignored: HashSet<u64>,
    pub losses: Vec<Loss>,
}

#[derive(Clone, Copy)]
struct Entry {
    reading: Earlier,
    inode: Inode,
}

pub struct Loss {
    pub cut: Cut,
    pub port: Port,
    /// 0 if the connection was never seen in the hands of a process.
    pub inode: Inode,
    /// It was reset, and was last seen in the queue of a listener.
    pub was_queued: bool,
}

impl Ledger {
    /// `None` if the counters do not tell.
    pub fn turn(&self, connection: &Connection) -> Option<Turn> {
        let entry = self.open.get(&connection.cookie);
        turn::turn(connection, entry.map(|entry| entry.reading))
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
        let is_same_request =
            |earlier: &Earlier| earlier.counts.bytes_out == connection.counts.bytes_out;
        let earlier = self.open.get(&connection.cookie).map(|entry| entry.reading);
        let predates_signal = earlier
            .filter(is_same_request)
            .is_some_and(|same| same.predates_signal);
        let entry = Entry {
            reading: Earlier {
                turn: turn.unwrap_or_else(|| turn::guess(connection)),
                counts: connection.counts,
                predates_signal,
                had_unsent: connection.has_unsent,
                was_read: connection.socket.inode != 0 && !connection.has_unread,
                is_multipath: connection.is_multipath || earlier.is_some_and(|it| it.is_multipath),
            },
            inode: connection.socket.inode,
        };
        self.open.insert(connection.cookie, entry);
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
        let entry = self.open.remove(&end.cookie);
        let earlier = entry.map(|entry| entry.reading);
        // Once MPTCP has closed, either side may be the first to close the TCP connection below it.
        let is_leftover = earlier.is_some_and(|it| it.is_multipath) && !end.is_multipath;
        if !is_news || end.phase == Phase::ClosedByClient && !is_leftover {
            return;
        }
        if let Some(cut) = turn::cut(end, earlier) {
            self.losses.push(Loss {
                cut,
                port: end.socket.port,
                inode: entry.map_or(0, |entry| entry.inode),
                was_queued: end.phase == Phase::Aborted && entry.is_some_and(|it| it.inode == 0),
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
        for Entry { reading, .. } in self.open.values_mut() {
            reading.predates_signal = reading.turn == Turn::Server;
        }
    }

    pub fn is_open(&self, cookie: u64) -> bool {
        self.open.contains_key(&cookie)
    }

    pub fn is_waiting(&self, cookie: u64) -> bool {
        let entry = self.open.get(&cookie);
        entry.is_some_and(|entry| entry.reading.turn == Turn::Server)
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
