//! A script that a phase waits for.

use crate::{
    model::{Exit, Pid},
    os::Control,
};
use std::io;

pub enum ScriptSlot {
    Empty,
    /// The script has not been reaped, so its PID is still its own.
    Running(Pid),
    Ended(io::Result<Exit>),
}

impl ScriptSlot {
    pub fn is_running(&self) -> bool {
        matches!(self, ScriptSlot::Running(_))
    }

    /// Says how the script has ended, once.
    pub fn take_end(&mut self) -> Option<io::Result<Exit>> {
        match std::mem::replace(self, ScriptSlot::Empty) {
            ScriptSlot::Ended(exit) => Some(exit),
            other => {
                *self = other;
                None
            }
        }
    }

    /// Kills the script's process group, unless the script has ended.
    pub fn kill(&mut self, control: &mut dyn Control) {
        if let ScriptSlot::Running(leader) = std::mem::replace(self, ScriptSlot::Empty) {
            control.kill_group(leader);
        }
    }

    pub(super) fn has(&self, pid: Pid) -> bool {
        matches!(self, ScriptSlot::Running(own) if *own == pid)
    }
}
