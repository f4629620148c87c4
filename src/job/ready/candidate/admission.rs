//! When the clients that are kept from a new release may come to it, and how its checks reach it until then.

use super::Candidate;
use crate::model::{Passage, Side, Socket};

/// Where the clients are while the new release is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    BehindTheGate,
    WithOldRelease,
}

impl Candidate {
    pub fn is_beside_the_old(&self) -> bool {
        !self.cordon.steered.is_empty()
    }

    /// The old release's listeners that the new one has yet to bind, as far as can be told.
    pub fn missing_listeners(&self) -> Vec<Socket> {
        self.cordon.missing(&self.own_listeners())
    }

    /// Whether a round of checks would mean something now.
    pub fn can_be_checked(&self) -> bool {
        if self.admission() != Admission::Admitted && self.can_serve() {
            return true;
        }
        self.has_its_ports() && self.unfinished_start().is_none()
    }

    pub fn admission(&self) -> Admission {
        if self.is_admitted || !self.cordon.exists() {
            Admission::Admitted
        } else if self.is_beside_the_old() {
            Admission::WithOldRelease
        } else {
            Admission::BehindTheGate
        }
    }

    /// With no cordon, a passage only shows what a command connects to, which a port check makes needless.
    pub fn passage(&self) -> Option<Passage> {
        let mut places = Vec::new();
        if self.cordon.exists() {
            places = [
                &self.cordon.places,
                self.old_listeners(),
                &self.own_listeners(),
            ]
            .concat();
        } else if !self.is_a_release() || !self.readiness.ports.is_empty() {
            return None;
        }
        Some(Passage {
            side: Side::New,
            places,
            barred: self.cordon.unshared(self.listeners()),
        })
    }

    /// Under a hold, a port that the user has not named keeps only its own clients waiting.
    pub fn can_serve(&self) -> bool {
        let has_the_given_ports = self.admission() == Admission::BehindTheGate
            && !self.serving_listeners().is_empty()
            && self.lack(self.given_ports).is_none();
        has_the_given_ports || self.has_its_ports()
    }

    pub fn admitted_listeners(&self) -> Vec<Socket> {
        if !self.is_admitted {
            return Vec::new();
        }
        self.serving_listeners()
    }

    /// The listeners on each port of the cordon where one has accepted, and is still open.
    pub(super) fn serving_listeners(&self) -> Vec<Socket> {
        let mut accepted = self.own_listeners();
        accepted.retain(|own| self.accepting.has_accepted(own));
        let has_accepted = |open: &&Socket| accepted.iter().any(|own| own.inode == open.inode);
        let serving = self.listeners().iter().filter(has_accepted);
        let ports = Vec::from_iter(serving.map(|it| it.port));
        let mut listeners = self.listeners().to_vec();
        listeners.retain(|it| self.cordon.has(it.port) && ports.contains(&it.port));
        listeners
    }
}
