//! What the unit tests of the job's parts share.

use super::{
    outbox::Outbox,
    protocol::{Effect, Event, Reply, Request},
    track::Tracker,
};
use crate::model::*;
use std::{sync::Arc, time::Duration};

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// An outbox that has nothing under way, at this time.
pub fn at(time: u64) -> Outbox {
    let mut out = Outbox::default();
    out.begin_step(millis(time), &Event::Time);
    out
}

pub fn effects(out: &mut Outbox) -> Vec<Effect> {
    out.end_step(false)
}

pub fn requests(out: &mut Outbox) -> Vec<Request> {
    let request = |effect| match effect {
        Effect::Ask(request) => Some(request),
        _ => None,
    };
    let requests = Vec::from_iter(effects(out).into_iter().filter_map(request));
    for _ in &requests {
        out.begin_step(out.now(), &Event::Reply(Reply::EndOfLog(Vec::new())));
    }
    requests
}

/// Each signal that has been asked for, with its targets.
pub fn signals(out: &mut Outbox) -> Vec<(Signal, Vec<TargetId>)> {
    let signal = |request| match request {
        Request::Signal(delivery) => Some((delivery.signal, delivery.to)),
        _ => None,
    };
    requests(out).into_iter().filter_map(signal).collect()
}

pub fn warnings(out: &Outbox) -> Vec<Code> {
    out.journal.warnings().iter().map(|it| it.code).collect()
}

pub fn problems(out: &Outbox) -> Vec<(Outcome, Code)> {
    let problems = out.journal.problems();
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
