//! Which read of the service is due: a listing of its ports, a look at its processes, or a knock.

use super::service::Service;
use crate::{
    job::{net::gate::Gatekeeper, outbox::Outbox},
    model::{Task, duration::FOREVER},
};
use std::time::Duration;

const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const PAUSE_BETWEEN_LISTINGS: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Reads {
    /// Only a look that begins from now on will do.
    is_look_wanted: bool,
    next_look: Duration,
    next_listing: Duration,
    /// When the latest of each kind that has ended began.
    last_look: Duration,
    last_listing: Duration,
    /// When the read that is under way began, and whether COMMAND had exited by then.
    began: Duration,
    follows_command: bool,
}

impl Reads {
    pub fn is_look_wanted(&self) -> bool {
        self.is_look_wanted
    }

    pub fn want_look(&mut self) {
        self.is_look_wanted = true;
    }

    pub fn last_look(&self) -> Duration {
        self.last_look
    }

    pub fn last_listing(&self) -> Duration {
        self.last_listing
    }

    pub fn began(&self) -> Duration {
        self.began
    }

    pub fn follows_command(&self) -> bool {
        self.follows_command
    }

    pub fn begin_if_due(&mut self, service: &Service, gate: &Gatekeeper, out: &mut Outbox) {
        let ports = service.ports_to_list(gate);
        let untried = service.listeners_to_knock_on(gate);
        self.began = out.now();
        self.follows_command = service.has_command_exited();
        if !ports.is_empty() && out.poll_deadline(self.next_listing) {
            out.read(Task::Listeners(ports.into_iter().map(Into::into).collect()));
        } else if self.is_look_wanted || out.poll_deadline(self.next_look) {
            self.is_look_wanted = false;
            out.read(Task::Service(service.readiness().clone()));
        } else if !untried.is_empty() && out.poll_deadline(service.accepting.next_read()) {
            out.read(Task::Knock(untried));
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

    /// For a system that cannot list them.
    pub fn give_up_listing(&mut self) {
        self.next_listing = FOREVER;
    }
}
