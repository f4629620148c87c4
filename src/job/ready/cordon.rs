//! Where clients are kept from the new release until it serves, by the gate or by steering.

use crate::model::{Port, Socket};

#[derive(Default)]
pub struct Guard {
    pub places: Vec<Socket>,
    /// Those of their ports that the new release cannot do without.
    pub required: Vec<Port>,
    /// Whether the places are the listeners of an old release that still runs.
    pub is_steering: bool,
    /// The steered ports that the kernel may have chosen, and that have no client.
    pub unused: Vec<Port>,
}

impl Guard {
    pub fn has(&self, port: Port) -> bool {
        self.places.iter().any(|place| place.port == port)
    }

    pub fn steered(&self) -> &[Socket] {
        if self.is_steering { &self.places } else { &[] }
    }

    /// The old release's listeners beside which the new one has none. `own` are those of the new one.
    pub fn unshared(&self, own: &[Socket]) -> Vec<Socket> {
        let mut unshared = self.steered().to_vec();
        unshared.retain(|old| !own.iter().any(|new| new != old && new.can_share_with(old)));
        unshared
    }

    /// The same, without the unused ones if the kernel seems to have chosen other ports in their place.
    pub fn missing(&self, own: &[Socket]) -> Vec<Socket> {
        let mut missing = self.unshared(own);
        let is_unused = |old: &Socket| self.unused.contains(&old.port);
        let others = own.iter().filter(|new| !self.has(new.port));
        if others.count() >= missing.iter().copied().filter(is_unused).count() {
            missing.retain(|old| !is_unused(old));
        }
        missing
    }
}
