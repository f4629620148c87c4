//! Getting a signal or a mark to a target, and never to a later owner of its PID.

use super::{Runtime, tasks::LOOK_READ_TIMEOUT};
use crate::{
    model::{Fact, Fault, Id, Signal},
    os::Control,
    select::Pinned,
};
use std::sync::Arc;

/// How many targets without a handle are checked at once. Few enough that each check is recent when
/// its signal goes out, and that their handles fit among the spare descriptors.
const CHECKED_AT_ONCE: usize = 4;

impl Runtime<'_> {
    pub(super) fn signal(&mut self, signal: Signal, to: &[Id]) -> Vec<Fact<()>> {
        self.act_on(to, |control, target| match target.pid_ref.handle() {
            Some(handle) => handle.signal(signal),
            None => control.kill(target.pid, signal),
        })
    }

    pub(super) fn mark(&mut self, ids: &[Id]) -> Vec<Fact<()>> {
        let mark = self.mark;
        self.act_on(ids, |control, target| match target.pid_ref.handle() {
            Some(handle) if handle.has_ended()? => Err(Fault::Gone),
            _ => control.mark(target, mark),
        })
    }

    fn act_on(
        &mut self,
        ids: &[Id],
        act: impl Fn(&mut dyn Control, &Pinned) -> Fact<()>,
    ) -> Vec<Fact<()>> {
        let mut results = Vec::new();
        for ids in ids.chunks(CHECKED_AT_ONCE) {
            let targets = ids.iter().map(|id| self.pins[id].clone()).collect();
            for target in self.checked(targets) {
                results.push(target.and_then(|target| act(self.control, &target)));
            }
        }
        results
    }

    /// A handle needs no check. Without one, the start time is read again.
    fn checked(&self, targets: Vec<Pinned>) -> Vec<Fact<Pinned>> {
        if targets
            .iter()
            .all(|target| target.pid_ref.handle().is_some())
        {
            return targets.into_iter().map(Ok).collect();
        }
        let reader = self.reader.with_timeout(LOOK_READ_TIMEOUT);
        reader.each("its start time", &targets, |procs, target| {
            if target.pid_ref.handle().is_some() {
                return Ok(target.clone());
            }
            // A target that misses its signal is given up on, so that is worth a second try.
            let checked = target
                .pid_ref
                .checked(procs)
                .or_else(|_| target.pid_ref.checked(procs))?;
            Ok(Pinned {
                pid_ref: Arc::new(checked),
                ..target.clone()
            })
        })
    }
}
