//! Where clients are kept from the new release until it serves, by the gate or by steering.

use crate::model::{OverlapPlan, Port, Socket};

#[derive(Default)]
pub struct Cordon {
    pub places: Vec<Socket>,
    /// The ports among them that the new release cannot do without.
    pub required: Vec<Port>,
    /// Under an overlap, the places are the listeners of the old release, which still runs.
    pub steered: Vec<Socket>,
    /// The steered ports that the kernel may have chosen, and that have no client.
    pub unused: Vec<Port>,
}

impl Cordon {
    pub fn by_steering(plan: &OverlapPlan) -> Cordon {
        Cordon {
            places: plan.sockets(),
            required: plan.required.clone(),
            steered: plan.sockets(),
            unused: plan.unused.clone(),
        }
    }

    pub fn exists(&self) -> bool {
        !self.places.is_empty()
    }

    pub fn has(&self, port: Port) -> bool {
        self.places.iter().any(|place| place.port == port)
    }

    /// The old release's listeners beside which the new one has none of its `own`.
    pub fn unshared(&self, own: &[Socket]) -> Vec<Socket> {
        let mut unshared = self.steered.clone();
        unshared.retain(|old| !own.iter().any(|new| new != old && new.can_share_with(old)));
        unshared
    }

    /// The unshared listeners, without the unused ones if the kernel seems to have chosen other ports
    /// in their place.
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
