//! Watching the connections for the length of a stop.

use super::{
    count::{count, take_own},
    ledger::Ledger,
    serving::Served,
    turn::Cut,
};
use crate::{
    model::{Connection, Cuts, Inode, Phase, Port, Survey},
    observe::{
        context::Context,
        net::{listeners::still_open, owners::Owners},
    },
    os::{Closings, Reader},
};
use std::{collections::HashSet, sync::Arc, time::Duration};

/// How long the kernel gets to report the connections that are gone. It usually takes under 1 ms.
const REPORT_WAIT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_micros(500);

/// The connections of one stop, from before its first signal until its targets are gone.
pub struct Watch {
    served: Served,
    closings: Arc<dyn Closings>,
    ledger: Ledger,
    /// The sockets that a target was seen to have.
    owned: HashSet<Inode>,
    /// The connections that the latest reading did not show, and whose end was not reported.
    overdue: HashSet<u64>,
    has_gaps: bool,
}

/// Begins the watch, unless it has begun. `None` if the targets cannot be seen to serve a port.
pub fn survey(context: &Context, watch: &mut Option<Watch>) -> Option<Survey> {
    let owners = Owners::read(context.reader, &context.targets());
    if let Some(watch) = watch {
        return watch.survey(context, owners);
    }
    let mut new = Watch::begin(context.reader, &owners)?;
    let survey = new.survey(context, owners)?;
    *watch = Some(new);
    Some(survey)
}

impl Watch {
    fn begin(reader: &Reader, owners: &Owners) -> Option<Watch> {
        let served = Served::read(reader, owners).ok()?;
        let ports = served.ports()?;
        let closings = reader.one("the ends of connections", move |system| {
            system.closings(ports.clone())
        });
        Some(Watch {
            served,
            closings: closings.ok()?,
            ledger: Ledger::default(),
            owned: HashSet::new(),
            overdue: HashSet::new(),
            has_gaps: false,
        })
    }

    fn survey(&mut self, context: &Context, mut owners: Owners) -> Option<Survey> {
        let (in_flight, mut idle) =
            count(context, &mut owners, &self.served, &mut self.ledger).ok()?;
        idle.retain(|it| it.phase == Phase::Open && owners.has(&it.socket));
        take_own(context.reader, &owners, &mut idle);
        self.take_closings();
        self.ledger.note_first_signal();
        self.owned.extend(owners.inodes());
        Some(Survey {
            server: self.served.first_server()?,
            in_flight: in_flight.values().sum(),
            idle: idle.len(),
        })
    }

    /// Takes another reading. The end of a connection shows little without a recent one.
    pub fn sample(&mut self, reader: &Reader) {
        if let Ok(reading) = self.served.connections(reader, "the traffic") {
            self.overdue = self.note(&reading).into_iter().collect();
        }
        self.take_closings();
    }

    /// How many requests were cut. `None` where a count of 0 might only mean that some were missed.
    pub fn finish(mut self, reader: &Reader) -> Option<Cuts> {
        let reading = self.served.connections(reader, "the last traffic");
        let missing = self.note(reading.as_deref().unwrap_or_default());
        let give_up = reader.clock() + REPORT_WAIT;
        loop {
            self.take_closings();
            // A connection that its client has reset stays missing while a survivor keeps it open.
            let is_due =
                |cookie: &u64| self.ledger.is_open(*cookie) && !self.overdue.contains(cookie);
            if self.has_gaps || !missing.iter().any(is_due) || reader.clock() >= give_up {
                break;
            }
            reader.at_once(|system| system.sleep(PAUSE));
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

    /// Where a listener outlives the stop, a connection may have been another server's. One that went
    /// down with the queue of a listener was not.
    fn cuts(&self, reader: &Reader) -> Cuts {
        let mut cuts = Cuts::default();
        if self.ledger.losses.is_empty() {
            return cuts;
        }
        let left = still_open(reader, &self.served.listeners).unwrap_or_default();
        let shared: Vec<Port> = left.iter().map(|listener| listener.port).collect();
        for loss in &self.ledger.losses {
            let was_theirs = loss.was_queued || self.owned.contains(&loss.inode);
            if shared.contains(&loss.port) && !was_theirs {
                continue;
            }
            match loss.cut {
                Cut::Clear => cuts.clear += 1,
                Cut::Brief => cuts.brief += 1,
                Cut::Crossed => cuts.crossed += 1,
            }
        }
        cuts
    }
}
