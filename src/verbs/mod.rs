//! What each verb does, given a valid request.

mod final_look;
mod run;
mod selecting;
mod stop;

pub use run::{OWN_FAILURE, Run, run};
pub use selecting::{Selectors, list, wait};
pub use stop::{Stop, stop};

use crate::{
    engine::{Engine, Hooks},
    ladder::{Ladder, Plan},
    model::{Problem, Schedule},
    os::{self, Sys},
};
use std::time::Duration;

/// How to stop targets, for `stop` and `run` alike.
pub struct Stopping {
    pub schedule: Schedule,
    pub signal_all: bool,
    pub thread_dump: bool,
    pub hooks: Hooks,
    pub poll_interval: Duration,
}

impl Stopping {
    fn plan(&self) -> Plan {
        Plan {
            schedule: self.schedule.clone(),
            signal_all: self.signal_all,
            pre_stop: self.hooks.pre_stop.is_some(),
            before_kill: self.hooks.before_kill.is_some(),
            thread_dump: self.thread_dump,
        }
    }

    fn carry_out(&self, engine: &mut Engine) {
        engine.hooks = self.hooks.clone();
        engine.poll_interval = self.poll_interval;
        engine.drive(Ladder::new(&self.plan()));
    }
}

fn system() -> Result<Sys, Problem> {
    os::open().map_err(|fault| Problem::unknown("use /proc", &fault))
}
