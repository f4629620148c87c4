//! Which read of the service is due: a listing of its ports, a look at its processes, or a knock.

use super::candidate::Candidate;
use crate::{
    job::outbox::Outbox,
    model::{Endpoint, Socket},
};
use std::time::Duration;

const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const PAUSE_BETWEEN_LISTINGS: Duration = Duration::from_millis(10);

pub enum DueRead {
    Listing(Vec<Endpoint>),
    Look,
    Knock(Vec<Socket>),
}

#[derive(Default)]
pub struct Reads {
    /// Only a look that begins from now on will do.
    pub is_look_wanted: bool,
    next_look: Duration,
    pub next_listing: Duration,
    /// When the latest of each kind that has ended began.
    pub last_look: Duration,
    pub last_listing: Duration,
    /// When the read that is under way began, and whether COMMAND had exited by then.
    pub began: Duration,
    pub follows_command: bool,
}

impl Reads {
    pub fn begin_if_due(&mut self, candidate: &Candidate, out: &mut Outbox) -> Option<DueRead> {
        let ports = candidate.ports_to_list();
        let untried = candidate.listeners_to_knock_on();
        self.began = out.now;
        self.follows_command = candidate.life.command_exit.is_some();
        if !ports.is_empty() && out.poll_deadline(self.next_listing) {
            Some(DueRead::Listing(
                ports.into_iter().map(Into::into).collect(),
            ))
        } else if self.is_look_wanted || out.poll_deadline(self.next_look) {
            self.is_look_wanted = false;
            Some(DueRead::Look)
        } else if !untried.is_empty() && out.poll_deadline(candidate.accepting.next_read) {
            Some(DueRead::Knock(untried))
        } else {
            None
        }
    }

    pub fn end_look(&mut self, out: &Outbox) {
        self.last_look = self.began;
        self.next_look = out.time_to_repeat(self.began, PAUSE_BETWEEN_LOOKS);
    }

    pub fn end_listing(&mut self, out: &Outbox) {
        self.last_listing = self.began;
        self.next_listing = out.time_to_repeat(self.began, PAUSE_BETWEEN_LISTINGS);
    }
}
