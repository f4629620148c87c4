//! Whether a release that a manager has started stays up. The manager replaces a main process that
//! crashes, so it is not enough that there always is one.

use crate::model::{Managed, Process, ServiceLook};
use std::{sync::Arc, time::Duration};

/// Some clients do not wait for the start, and runit and s6 pause for a second before one.
const TIME_TO_START: Duration = Duration::from_secs(3);

pub struct Mains {
    pub service: Arc<Managed>,
    /// When the client was known to have succeeded, or the manager was last seen to clear up since.
    asked: Option<Duration>,
    /// The main processes that have been seen since then.
    seen: Vec<Arc<Process>>,
    pub failure: Option<String>,
}

impl Mains {
    pub fn new(service: Arc<Managed>) -> Mains {
        Mains {
            service,
            asked: None,
            seen: Vec::new(),
            failure: None,
        }
    }

    /// `None` once the client has finished, and every main process has been seen.
    pub fn unready_reason(&self) -> Option<String> {
        let Managed {
            manager, entries, ..
        } = &*self.service;
        match (self.asked, self.seen.len()) {
            (None, _) => Some(format!("{} has not finished", manager.client.program())),
            (_, 0) => Some(format!(
                "{} shows no process of {}",
                manager.name, self.service
            )),
            (_, seen) if seen < entries.len() => Some(format!(
                "only {seen} of the {} processes of {} run",
                entries.len(),
                self.service
            )),
            _ => None,
        }
    }

    /// False if that was known already.
    pub fn note_result(&mut self, result: &Result<(), String>, now: Duration) -> bool {
        if let Err(failure) = result {
            self.failure = Some(failure.clone());
        }
        let is_news = self.asked.is_none();
        self.asked.get_or_insert(now);
        is_news
    }

    /// Takes a look that `began` at that time.
    pub fn note_look(&mut self, look: &ServiceLook, began: Duration) {
        let Some(asked) = self.asked else {
            return;
        };
        if began < asked || look.doubt.is_some() || self.failure.is_some() {
            return;
        }
        let mains = look.members.iter().filter(|member| member.matched);
        let mains = Vec::from_iter(mains.map(|member| Arc::clone(&member.process)));
        let is_lost = |old: &&Arc<Process>| !mains.iter().any(|main| main.is_same(old));
        let lost = self.seen.iter().find(is_lost);
        self.failure = match lost {
            Some(lost) => Some(format!("{lost} has exited")),
            None => mains.iter().find_map(|main| main.end_of_its_command()),
        };

        self.seen = mains;
        if look.is_finishing {
            self.asked = Some(began);
            return;
        }
        if self.failure.is_none() && began >= asked + TIME_TO_START {
            self.failure = self.unready_reason();
        }
    }
}
