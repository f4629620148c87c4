//! A script that a phase waits for.

use crate::{
    model::{Exit, Pid, failure_of},
    os::Control,
};
use std::{io, time::Duration};

#[derive(Default)]
pub struct ScriptSlot {
    /// The script has not been reaped, so its PID is still its own.
    pub leader: Option<Pid>,
    /// When the script's time is up.
    pub ends: Duration,
    pub(super) exit: Option<io::Result<Exit>>,
}

pub enum ScriptEnd {
    Passed,
    /// The words complete the name of the script.
    Failed(String),
    Late,
}

impl ScriptSlot {
    /// Says once how the script has ended. A script whose time is up by `now` is killed.
    pub fn take_end(&mut self, now: Duration, control: &mut dyn Control) -> Option<ScriptEnd> {
        if let Some(exit) = self.exit.take() {
            return Some(failure_of(exit).map_or(ScriptEnd::Passed, ScriptEnd::Failed));
        }
        if self.leader.is_none() || now < self.ends {
            return None;
        }
        self.kill(control);
        Some(ScriptEnd::Late)
    }

    /// Kills the script's process group, unless the script has ended.
    pub fn kill(&mut self, control: &mut dyn Control) {
        if let Some(leader) = self.leader.take() {
            control.kill_group(leader);
        }
    }
}
