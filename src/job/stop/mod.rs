//! The signals of a stop, the hooks between them, and the other ways to ask.

pub mod deliveries;
pub mod dump;
mod fence;
mod holds;
pub mod hooks;
mod kills;
mod ladder;
mod manager;
pub mod round;
mod stop_cmd;

use crate::model::{Plan, Query};
use fence::Fence;
use hooks::Hooks;
use ladder::Ladder;
use manager::Manager;
use stop_cmd::StopCmd;

pub struct Stop {
    pub hooks: Hooks,
    pub ladder: Ladder,
    pub fence: Fence,
    pub stop_cmd: StopCmd,
    pub manager: Manager,
}

impl Stop {
    pub fn new(plan: &Plan, query: &Query) -> Stop {
        let stopping = plan.stopping().cloned().unwrap_or_default();
        let requires_grace = plan.stop().is_some_and(|stop| stop.requires_grace);
        // `run` adopts every orphan, so no child can be lost with its parent.
        let may_lose_children = query.children && !plan.is_run();
        Stop {
            hooks: Hooks::new(&stopping, requires_grace),
            stop_cmd: StopCmd::new(&stopping),
            manager: Manager::new(plan, query),
            fence: Fence::new(
                may_lose_children,
                stopping.schedule.kill.unwrap_or(stopping.kill_wait),
            ),
            ladder: Ladder::new(stopping.schedule, stopping.signal_all),
        }
    }
}
