//! Counting the requests that are in flight, and those that a stop cuts. What cannot be read here
//! only costs the count.

mod ledger;
mod serving;
mod turn;

use super::Pinned;
use crate::{
    model::{Connection, Cuts, Fact, Inode, Phase, Pid, Port, Protocol, Survey},
    os::{Closings, Descriptor, Reader},
};
use ledger::Ledger;
use serving::{Holdings, Served};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};
use turn::{Cut, Turn};

/// How long the kernel gets to report the connections that are gone. It usually takes under 1 ms.
const REPORT_WAIT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_micros(500);

/// The connections of one stop, from before its first signal until its targets are gone.
pub struct Watch {
    served: Served,
    closings: Arc<dyn Closings>,
    ledger: Ledger,
    /// The sockets that a target was seen to hold.
    held: HashSet<Inode>,
    /// The connections that the latest reading did not show, and whose end was not reported.
    overdue: HashSet<u64>,
    has_gaps: bool,
}

/// Begins the watch, unless it has begun. `None` if the targets cannot be seen to serve a port.
pub fn survey(reader: &Reader, watch: &mut Option<Watch>, targets: &[Pinned]) -> Option<Survey> {
    let holdings = Holdings::read(reader, targets);
    if watch.is_none() {
        *watch = Watch::begin(reader, &holdings);
    }
    let watch = watch.as_mut()?;
    let (in_flight, holdings) =
        count(reader, targets, holdings, &watch.served, &mut watch.ledger).ok()?;
    watch.ledger.note_first_signal();
    watch.held.extend(holdings.sockets.keys());
    Some(Survey {
        server: watch.served.first_server()?,
        in_flight: in_flight.values().sum(),
    })
}

/// For each target, the requests that wait for it now.
pub fn in_flight(reader: &Reader, targets: &[Pinned]) -> Vec<Option<usize>> {
    let holdings = Holdings::read(reader, targets);
    let counted = Served::read(reader, &holdings)
        .and_then(|served| count(reader, targets, holdings, &served, &mut Ledger::default()));
    let Ok((counts, holdings)) = counted else {
        return vec![None; targets.len()];
    };
    let of = |target: &Pinned| {
        let count = counts.get(&target.pid).copied().unwrap_or(0);
        (!holdings.unseen.contains(&target.pid)).then_some(count)
    };
    targets.iter().map(of).collect()
}

impl Watch {
    fn begin(reader: &Reader, holdings: &Holdings) -> Option<Watch> {
        let served = Served::read(reader, holdings).ok()?;
        let ports = served.ports()?;
        let closings = reader.one("the ends of connections", move |procs| {
            procs.closings(ports.clone())
        });
        Some(Watch {
            served,
            closings: closings.ok()?,
            ledger: Ledger::default(),
            held: HashSet::new(),
            overdue: HashSet::new(),
            has_gaps: false,
        })
    }

    /// Takes another reading. The end of a connection shows little without a recent one.
    pub fn sample(&mut self, reader: &Reader) {
        if let Ok(reading) = read(reader, "the traffic", &self.served) {
            self.overdue = self.note(&reading).into_iter().collect();
        }
        self.take_closings();
    }

    /// How many requests were cut. `None` where a count of 0 might only mean that some were missed.
    pub fn finish(&mut self, reader: &Reader) -> Option<Cuts> {
        let reading = read(reader, "the last traffic", &self.served);
        let missing = self.note(reading.as_deref().unwrap_or_default());
        let give_up = reader.clock() + REPORT_WAIT;
        loop {
            self.take_closings();
            // One that its client has reset stays missing while a survivor holds it.
            let is_due =
                |cookie: &u64| self.ledger.is_open(*cookie) && !self.overdue.contains(cookie);
            if self.has_gaps || !missing.iter().any(is_due) || reader.clock() >= give_up {
                break;
            }
            reader.at_once(|procs| procs.sleep(PAUSE));
        }
        let has_lost_one = missing.iter().any(|&cookie| self.ledger.is_waiting(cookie));
        let is_complete = reading.is_ok() && !self.has_gaps && !has_lost_one;
        Some(self.cuts(reader)).filter(|cuts| cuts.clear > 0 || is_complete)
    }

    /// Returns the open connections that the reading does not show.
    fn note(&mut self, reading: &[Connection]) -> Vec<u64> {
        for connection in reading {
            self.ledger.note(connection, None);
        }
        self.ledger.missing_from(reading)
    }

    fn take_closings(&mut self) {
        let closed = self.closings.take();
        self.has_gaps |= closed.has_gaps;
        for end in closed.connections {
            if self.ledger.is_open(end.cookie) || self.served.server_of(&end.socket).is_some() {
                self.ledger.note(&end, None);
            }
        }
    }

    /// Where a listener outlives the stop, a connection may have been another server's.
    fn cuts(&self, reader: &Reader) -> Cuts {
        let mut cuts = Cuts::default();
        if self.ledger.losses.is_empty() {
            return cuts;
        }
        let listeners = reader.one("the listeners", |procs| {
            procs.listeners(Protocol::Tcp, None)
        });
        let mut left = listeners.unwrap_or_default();
        left.retain(|listener| self.served.listeners.contains(listener));
        let shared: Vec<Port> = left.iter().map(|listener| listener.port).collect();
        for loss in &self.ledger.losses {
            match loss.cut {
                _ if shared.contains(&loss.port) && !self.held.contains(&loss.inode) => {}
                Cut::Clear => cuts.clear += 1,
                Cut::Brief => cuts.brief += 1,
            }
        }
        cuts
    }
}

fn read(reader: &Reader, topic: &'static str, served: &Served) -> Fact<Vec<Connection>> {
    let Some(ports) = served.ports() else {
        return Ok(Vec::new());
    };
    let mut reading = reader.one(topic, move |procs| procs.traffic(&ports))?;
    reading.retain(|connection| served.server_of(&connection.socket).is_some());
    Ok(reading)
}

/// Takes a reading, and counts the requests in flight for each target.
fn count(
    reader: &Reader,
    targets: &[Pinned],
    mut holdings: Holdings,
    served: &Served,
    ledger: &mut Ledger,
) -> Fact<(HashMap<Pid, usize>, Holdings)> {
    let mut reading = read(reader, "the traffic", served)?;
    let hints = break_ties(reader, &holdings, &reading, ledger);
    for connection in &reading {
        ledger.note(connection, hints.get(&connection.socket.inode).copied());
    }
    reading.retain(|connection| ledger.is_waiting(connection.cookie));

    let is_new = |inode: Inode| inode != 0 && holdings.holder(inode).is_none();
    if reading.iter().any(|waiting| is_new(waiting.socket.inode)) {
        // It was accepted after the descriptors were read, or by a process that is no target.
        holdings = Holdings::read(reader, targets);
    }
    let mut counts = HashMap::new();
    for Connection { socket, .. } in &reading {
        let has_no_other_holder = socket.inode == 0 || !holdings.unseen.is_empty();
        let by_port = || served.server_of(socket).filter(|_| has_no_other_holder);
        if let Some(pid) = holdings.holder(socket.inode).or_else(by_port) {
            *counts.entry(pid).or_default() += 1;
        }
    }
    Ok((counts, holdings))
}

/// Asks the sockets themselves about the ties that the counters leave open. After a quick answer the
/// kernel holds acknowledgements back, so a socket that sends them at once has not just had one.
fn break_ties(
    reader: &Reader,
    holdings: &Holdings,
    reading: &[Connection],
    ledger: &Ledger,
) -> HashMap<Inode, Turn> {
    let mut by_holder: BTreeMap<Pid, Vec<Descriptor>> = BTreeMap::new();
    for connection in reading {
        let is_tie = connection.phase == Phase::Open && ledger.turn(connection).is_none();
        let held = holdings.sockets.get(&connection.socket.inode);
        if let (true, Some(&(pid, socket))) = (is_tie, held) {
            by_holder.entry(pid).or_default().push(socket);
        }
    }
    let questions = Vec::from_iter(by_holder);
    let answers = reader.each(
        "its sockets' options",
        &questions,
        |procs, (pid, sockets)| procs.acknowledges_at_once(*pid, sockets),
    );

    let mut hints = HashMap::new();
    for ((_, sockets), answers) in questions.iter().zip(answers) {
        for (socket, answer) in sockets.iter().zip(answers.unwrap_or_default()) {
            match answer {
                Some(true) => hints.insert(socket.inode, Turn::Server),
                Some(false) => hints.insert(socket.inode, Turn::Client),
                None => None,
            };
        }
    }
    hints
}
