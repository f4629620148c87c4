//! `--overlap`: which of the two releases has the clients.

use super::ready::Candidate;
use crate::model::{OverlapPlan, Passage, Side, Socket};

#[derive(Default)]
pub struct Overlap {
    /// `None` without `--overlap`, and with no old release.
    pub plan: Option<OverlapPlan>,
    /// The new release has been started beside the old one.
    pub has_begun: bool,
    /// How many listeners there were when the clients were last steered to the new release.
    pub listeners_at_switch: Option<usize>,
    pub has_gone_back: bool,
    /// The runner has been told to stop, and stops both releases.
    pub is_called_off: bool,
    pub is_tracing: bool,
    /// Where the new release has tried to bind an old port on another address.
    pub stray_binds: Vec<Socket>,
    /// Where each side listens, as last seen.
    pub listeners: [Vec<Socket>; 2],
    /// Whether the old release has accepted a connection since the restart went back. `None` if that was
    /// not tried.
    pub is_old_accepting: Option<bool>,
}

impl Overlap {
    pub fn has_switched(&self) -> bool {
        self.listeners_at_switch.is_some()
    }

    pub fn old_listeners(&self) -> Vec<Socket> {
        self.plan.iter().flat_map(OverlapPlan::sockets).collect()
    }

    /// False once the old release has closed all its listeners, by the listings of the `new` one's ports.
    pub fn has_old_one_a_port(&self, new: &Candidate) -> bool {
        let old = self.old_listeners();
        let has_intruder = matches!(&new.look, Some(look) if look.intruder.is_some());
        old.is_empty() || has_intruder || old.iter().any(|it| !new.has_seen_close(it))
    }

    /// The way to the release that is being stopped. Nothing says that a new one still listens.
    pub fn passage(&self) -> Option<Passage> {
        let places = self.old_listeners();
        if !self.has_begun || places.is_empty() {
            return None;
        }
        let barred = if self.has_gone_back {
            places.clone()
        } else {
            Vec::new()
        };
        Some(Passage {
            side: Side::Old,
            places,
            barred,
        })
    }

    /// A likely reason why the new release is not ready.
    pub fn stray_bind(&self) -> Option<String> {
        if self.has_switched() {
            return None;
        }
        let new = self.stray_binds.first()?;
        let mut old_listeners = self.old_listeners().into_iter();
        let old = old_listeners.find(|old| old.port == new.port)?;
        let [new, old] = [*new, old].map(|socket| socket.describe_address());
        Some(format!(
            "it binds {new} where the old release listens on {old}, and clients can be steered only on one address"
        ))
    }
}
