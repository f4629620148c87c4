//! The signals of a stop, and the hooks between them.

pub mod deliveries;
pub mod dump;
mod fence;
mod holds;
pub mod hooks;
mod ladder;
pub mod round;

use crate::model::{Plan, Query};
use fence::Fence;
use hooks::Hooks;
use ladder::Ladder;

pub struct Stop {
    pub hooks: Hooks,
    pub ladder: Ladder,
    pub fence: Fence,
}

impl Stop {
    pub fn new(plan: &Plan, query: &Query) -> Stop {
        let stopping = plan.stopping().cloned().unwrap_or_default();
        let requires_grace = plan.stop().is_some_and(|stop| stop.requires_grace);
        // `run` adopts every orphan, so no child can be lost with its parent.
        let may_lose_children = query.children && !plan.is_run();
        Stop {
            hooks: Hooks::new(&stopping, requires_grace),
            fence: Fence::new(
                may_lose_children,
                stopping.schedule.kill.unwrap_or_default(),
            ),
            ladder: Ladder::new(stopping.schedule, stopping.signal_all),
        }
    }
}
