//! Checking on the targets whose exit the kernel will not report.

use crate::{
    model::{Fault, TargetId, duration::FOREVER},
    observe::Pinned,
    os::Reader,
};
use std::{collections::BTreeMap, time::Duration};

#[derive(Default)]
pub struct Polling {
    pub targets: BTreeMap<TargetId, Pinned>,
    is_under_way: bool,
    last_check: Duration,
    /// When a signal was last sent, or a target last exited.
    pub last_change: Duration,
}

impl Polling {
    /// Exits follow signals closely, so the checks start fast and slow down.
    pub fn next_check(&self, longest_pause: Duration) -> Duration {
        if self.is_under_way || self.targets.is_empty() {
            return FOREVER;
        }
        let pause = self.last_check.saturating_sub(self.last_change) / 8;
        self.last_check + pause.clamp(Duration::from_millis(1), longest_pause)
    }

    /// Returns the work, which finds the targets that are gone.
    pub fn begin_check(&mut self, reader: Reader) -> impl FnOnce() -> Vec<TargetId> + use<> {
        self.is_under_way = true;
        let (ids, targets): (Vec<_>, Vec<_>) = self.targets.clone().into_iter().unzip();
        move || {
            let stats = reader.each("whether it lives", &targets, |system, it| {
                it.pid_ref.stat(system)
            });
            let if_gone = |(id, stat)| (stat == Err(Fault::Gone)).then_some(id);
            ids.into_iter().zip(stats).filter_map(if_gone).collect()
        }
    }

    pub fn end_check(&mut self, now: Duration) {
        self.is_under_way = false;
        self.last_check = now;
    }
}
