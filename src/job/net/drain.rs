//! `--drain`: waiting until the targets' connections are done with.

use crate::{
    job::{Job, protocol::Notice, state::State, track::looks::pause_after},
    model::{Code, Fact, Load, Note, Task, duration, plural},
};
use std::time::Duration;

/// Connections that have been idle this long are only being kept alive.
const QUIET: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Drain {
    began: Duration,
    /// The latest reading.
    load: Option<Fact<Load>>,
    read_began: Duration,
    next_read: Duration,
    /// When a connection was last seen to be busy.
    last_busy: Option<Duration>,
    is_finished: bool,
}

impl Job {
    /// While the job drains: how many connections are open, if that is known, and when it goes on.
    pub fn draining(&self) -> Option<(Option<usize>, Duration)> {
        let State::Draining { ends } = self.state else {
            return None;
        };
        let load = self.drain.load.as_ref().and_then(|load| load.as_ref().ok());
        Some((load.map(|load| load.open), ends))
    }

    pub fn start_draining(&mut self, limit: Duration) -> State {
        self.drain.began = self.now;
        self.announce(Notice::Draining(limit));
        State::Draining {
            ends: self.now.saturating_add(limit),
        }
    }

    /// Whether the drain is over. It takes one reading at least.
    pub fn drain_until(&mut self, ends: Duration) -> bool {
        if self.drain.is_finished {
            return true;
        }
        let Some(load) = self.drain.load.clone().filter(|_| self.has_come(ends)) else {
            return false;
        };
        let what = match load {
            Ok(Load { busy: 0, open, .. }) => {
                format!("{} still in use", plural(open, "connection"))
            }
            Ok(Load { busy, .. }) => format!("about {} still in flight", plural(busy, "request")),
            Err(fault) => format!("no way to see the connections ({fault})"),
        };
        let time = duration::show(ends - self.drain.began);
        let message = format!("the drain has ended after {time}, with {what}; going on");
        self.warn(Note::new(Code::DrainTimeout, message));
        true
    }

    pub fn read_load_if_due(&mut self) {
        let is_draining = matches!(self.state, State::Draining { .. });
        if is_draining && self.targets.any_in_reach() && self.has_come(self.drain.next_read) {
            self.drain.read_began = self.now;
            self.read(Task::Load {
                shared: self.gating.plan.shared.clone(),
            });
        }
    }

    pub fn note_load(&mut self, load: Fact<Load>) {
        let drain = &mut self.drain;
        drain.next_read = self.now + pause_after(self.now - drain.read_began, PAUSE);
        if let (Ok(load), State::Draining { .. }) = (&load, self.state) {
            if load.busy > 0 {
                drain.last_busy = Some(self.now);
            }
            let is_past = |time: Duration| drain.read_began >= time + QUIET;
            let is_quiet = load.quiet_for.is_none_or(|quiet| quiet >= QUIET)
                && drain.last_busy.is_none_or(is_past);
            // A handshake that takes longer than this will not end, as in a flood of them.
            let are_made = load.handshakes == 0 || is_past(drain.began);
            drain.is_finished = are_made && (load.open == 0 || is_quiet);
        }
        drain.load = Some(load);
    }

    /// Whether the targets had served a port, and have finished with all its connections.
    pub fn has_drained(&self) -> bool {
        self.drain.is_finished && self.traffic.survey.is_some()
    }
}
