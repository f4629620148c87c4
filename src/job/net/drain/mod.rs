//! `--drain`: waiting until the targets' connections are done with.

use super::{
    answers::Answers,
    clients::{Client, Clients, QUIET},
};
use crate::{
    job::{outbox::Outbox, protocol::Notice},
    model::{Code, Fact, Load, Note, Port, Task, duration, plural},
};
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Drain {
    limit: Option<Duration>,
    pub(super) answers: Answers,
    clients: Clients,
    /// The latest reading, if it is of the present wait.
    load: Option<Fact<Load>>,
    read_began: Duration,
    read_ended: Duration,
    next_read: Duration,
    /// The end of the wait with an open gate, once that has begun.
    open_ends: Option<Duration>,
    tell_at: Option<Duration>,
    /// When new connections were turned away.
    began: Duration,
    is_over: bool,
    has_timed_out: bool,
}

impl Drain {
    pub fn new(limit: Option<Duration>) -> Drain {
        Drain {
            limit,
            ..Drain::default()
        }
    }

    pub fn limit(&self) -> Option<Duration> {
        self.limit
    }

    pub fn is_finished(&self) -> bool {
        self.is_over && !self.has_timed_out
    }

    /// How many connections are open, if that is known.
    pub fn open(&self) -> Option<usize> {
        let load = self.load.as_ref()?.as_ref().ok()?;
        Some(load.connections.len() + load.unseen)
    }

    /// Under a hold, the connections that are busy already are waited for before the gate closes, so
    /// that new clients do not wait for them. Returns the deadline, or `None` if there is no drain.
    pub fn begin_with_open_gate(&mut self, out: &mut Outbox) -> Option<Duration> {
        self.answers.release(out);
        if self.open_ends.is_none() {
            self.open_ends = Some(out.now().saturating_add(self.limit?));
            self.tell_at = Some(out.now() + 2 * QUIET);
        }
        self.open_ends
    }

    /// Whether it is time for the gate.
    pub fn poll_with_open_gate(&mut self, ends: Duration, out: &mut Outbox) -> bool {
        let count = self.clients.busy_already().count();
        match &self.load {
            None => return false,
            Some(Ok(load)) if load.is_listening && count > 0 => {}
            Some(_) => return true,
        }
        if out.poll_deadline(ends) {
            self.time_out(&describe(self.clients.busy_already(), 0), out);
            self.clients.give_up_on_those_busy_already();
            return true;
        }
        // Most end within moments, and need no word.
        if self.tell_at.take_if(|time| out.now() >= *time).is_some() {
            out.announce(Notice::AwaitingBusy(count, self.limit.unwrap_or_default()));
        }
        false
    }

    /// Whether one of those has turned out to be still at work, so that the gate should open again.
    pub fn should_open_gate(&self, now: Duration) -> bool {
        let is_listening = matches!(&self.load, Some(Ok(load)) if load.is_listening);
        is_listening
            && self.open_ends.is_some_and(|ends| now < ends)
            && self.clients.busy_already().next().is_some()
    }

    /// Returns its deadline, or `None` if the user wants no drain.
    pub fn begin(&mut self, out: &mut Outbox) -> Option<Duration> {
        out.announce(Notice::Draining(self.limit?));
        self.began = out.now();
        self.load = None;
        self.next_read = Duration::ZERO;
        self.answers.note_gate_closed(self.began);
        Some(self.began.saturating_add(self.limit?))
    }

    /// Whether it is over. It takes one reading at least. Answers are held back only if no new
    /// connection comes, since a client would just make another.
    pub fn poll(&mut self, ends: Duration, is_gated: bool, out: &mut Outbox) -> bool {
        let what = match &self.load {
            None => return false,
            Some(Ok(load)) if self.is_done_with(load) => {
                self.is_over = true;
                return true;
            }
            Some(_) if !out.poll_deadline(ends) => {
                if is_gated {
                    self.answers.tend(&self.clients, ends, out);
                }
                return false;
            }
            Some(Ok(load)) => describe(self.clients.iter(), load.unseen),
            Some(Err(fault)) => format!("no way to see the connections ({fault})"),
        };
        self.time_out(&what, out);
        self.is_over = true;
        true
    }

    fn is_done_with(&self, load: &Load) -> bool {
        // A handshake that takes longer than this will not end, as in a flood of them.
        let are_made = load.handshakes == 0 || self.read_began >= self.began + QUIET;
        are_made && load.unseen == 0 && !self.clients.iter().any(|it| it.is_at_work)
    }

    fn time_out(&mut self, what: &str, out: &mut Outbox) {
        let time = duration::show(self.limit.unwrap_or_default());
        let message = format!("the drain has ended after {time}, with {what}; going on");
        out.warn(Note::new(Code::DrainTimeout, message));
        self.has_timed_out = true;
    }

    pub fn is_holding_answers(&self) -> bool {
        !self.answers.held().is_empty()
    }

    /// `shared` are the targets' ports that another process serves too.
    pub fn read_if_due(&mut self, shared: Vec<Port>, out: &mut Outbox) {
        // A hold is short, and clients wait for it, so it cannot afford the pause after a slow reading.
        let due = match self.is_holding_answers() {
            true => self.read_ended + PAUSE,
            false => self.next_read,
        };
        if out.poll_deadline(due) {
            self.read_began = out.now();
            let held = self.answers.held_sockets(&self.clients);
            out.read(Task::Load { shared, held });
        }
    }

    pub fn note_load(&mut self, load: Fact<Load>, out: &mut Outbox) {
        self.read_ended = out.now();
        self.next_read = out.time_to_repeat(self.read_began, PAUSE);
        if let Ok(load) = &load {
            self.clients.note(
                &load.connections,
                self.answers.held(),
                self.read_began,
                out.now(),
            );
        }
        self.answers.follow(&self.clients, self.is_over, out);
        self.load = Some(load);
    }
}

fn describe<'a>(clients: impl Iterator<Item = &'a Client>, unseen: usize) -> String {
    let clients = Vec::from_iter(clients);
    match clients.iter().filter(|it| it.is_busy).count() {
        0 => format!(
            "{} still in use",
            plural(clients.len() + unseen, "connection")
        ),
        busy => format!("about {} still in flight", plural(busy, "request")),
    }
}

#[cfg(test)]
mod tests;
