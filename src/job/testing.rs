//! What the unit tests of the job's parts share.

use super::{outbox::Outbox, stop::deliveries::Delivery, track::Tracker};
use crate::model::*;
use std::{sync::Arc, time::Duration};

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// An empty outbox at this time.
pub fn at(time: u64) -> Outbox {
    let mut out = Outbox::default();
    out.now = millis(time);
    out
}

/// Each signal with its targets.
pub fn signals(deliveries: impl IntoIterator<Item = Delivery>) -> Vec<(Signal, Vec<TargetId>)> {
    let deliveries = deliveries.into_iter().filter(|it| !it.is_empty());
    deliveries.map(|it| (it.signal, it.to)).collect()
}

pub fn warnings(out: &Outbox) -> Vec<Code> {
    out.journal.warnings.iter().map(|it| it.code).collect()
}

pub fn problems(out: &Outbox) -> Vec<(Outcome, Code)> {
    let problems = out.journal.all_problems();
    problems.map(|it| (it.outcome, it.note.code)).collect()
}

pub fn pid(number: usize) -> Pid {
    Pid::new(number).unwrap()
}

pub fn process(number: usize, program: &str) -> Arc<Process> {
    Arc::new(Process {
        pid: pid(number),
        stat: Stat::default(),
        status: Status {
            inner_pid: Pid::INIT,
            process: pid(number),
            uid: 0,
            gid: 0,
            contained: false,
            masks: None,
        },
        age: Duration::ZERO,
        suspended: false,
        may_signal: true,
        exe: Some(program.into()),
        command: Ok(CommandLine::new(program.into())),
        label: None,
        stdin: Stdin::Other,
    })
}

pub fn listener(number: u16) -> Socket {
    Socket {
        inode: number.into(),
        ..Socket::at(Port {
            number,
            protocol: Protocol::Tcp,
        })
    }
}

pub fn with_children() -> Query {
    Query {
        children: true,
        ..Query::default()
    }
}

/// A master with PID 100 that listens on port 80, and its workers.
pub fn master_with(workers: usize) -> Tracker {
    let found = |id| Found {
        process: process(100 + id, "shop"),
        above: (id > 0).then_some(0),
        matched: id == 0,
        predates_step: true,
        handling: SignalHandling::default(),
    };
    let selection = Selection {
        found: (0..=workers).map(found).collect(),
        listeners: vec![listener(80)],
        ..Selection::default()
    };
    let mut tracker = Tracker::new(&Plan::Stop(Stop::default()), &with_children());
    tracker.note_selection(selection, &mut at(0));
    tracker
}
