//! When the clients that are kept from a new release may come to it, and how its checks reach it until then.

use super::Service;
use crate::model::{Passage, Side, Socket};
use std::collections::{BTreeSet, HashSet};

/// Where the clients are while the new release is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    BehindTheGate,
    WithOldRelease,
}

impl Service {
    pub fn is_guarded(&self) -> bool {
        self.guarded_ports().next().is_some()
    }

    pub fn is_beside_the_old(&self) -> bool {
        !self.readiness.ignored.is_empty()
    }

    pub fn has_intruder(&self) -> bool {
        self.look.as_ref().is_some_and(|it| it.intruder.is_some())
    }

    /// The old release's listeners that it has yet to bind, as far as can be told.
    pub fn missing_listeners(&self) -> Vec<Socket> {
        let own = Vec::from_iter(HashSet::<Socket>::from_iter(self.own_listeners()));
        self.guard().map_or(Vec::new(), |guard| guard.missing(&own))
    }

    /// Whether a round of checks would mean something now.
    pub fn can_be_checked(&self) -> bool {
        if self.admission() != Admission::Admitted && self.can_serve() {
            return true;
        }
        self.has_its_ports() && self.unfinished_start().is_none()
    }

    pub fn admission(&self) -> Admission {
        if self.is_admitted || !self.is_guarded() {
            Admission::Admitted
        } else if self.is_beside_the_old() {
            Admission::WithOldRelease
        } else {
            Admission::BehindTheGate
        }
    }

    /// With no guard it only shows what a command connects to, which a port check makes needless.
    pub fn passage(&self) -> Option<Passage> {
        let release = self.release.as_ref()?;
        let own = Vec::from_iter(self.own_listeners());
        let places = if self.is_guarded() {
            [&release.guard.places, &release.old_listeners, &own]
                .map(Vec::as_slice)
                .concat()
        } else if self.readiness.ports.is_empty() {
            Vec::new()
        } else {
            return None;
        };
        Some(Passage {
            side: Side::New,
            places,
            barred: release.guard.unshared(self.listeners()),
        })
    }

    /// Under a hold, a port that the user has not named keeps only its own clients waiting.
    fn can_serve(&self) -> bool {
        let has_the_given_ports = self.admission() == Admission::BehindTheGate
            && !self.serving_listeners().is_empty()
            && self.lack(self.given_ports).is_none();
        has_the_given_ports || self.has_its_ports()
    }

    /// For when the checks have held.
    pub fn admit_if_it_can_serve(&mut self) {
        self.is_admitted |= self.can_serve();
    }

    pub fn is_admitted(&self) -> bool {
        self.is_admitted
    }

    pub fn admitted_listeners(&self) -> Vec<Socket> {
        if !self.is_admitted {
            return Vec::new();
        }
        self.serving_listeners()
    }

    /// Those on the guarded ports that have accepted, and are still open.
    pub(super) fn serving_listeners(&self) -> Vec<Socket> {
        let has_accepted = |open: &Socket| {
            let mut own = self.own_listeners();
            own.any(|it| it.inode == open.inode && self.accepting.has_accepted(&it))
        };
        let serving = self.listeners().iter().copied().filter(has_accepted);
        let ports = BTreeSet::from_iter(serving.map(|it| it.port).filter(|&it| self.guards(it)));
        let listeners = self.listeners().iter().copied();
        listeners.filter(|it| ports.contains(&it.port)).collect()
    }
}
