//! Getting a signal or a mark to a target, and never to a later owner of its PID.

use super::{Runtime, tasks::LOOK_READ_TIMEOUT};
use crate::{
    model::{Fact, Fault, Id, Signal},
    observe::pinned::Pinned,
};
use std::{slice::Chunks, sync::Arc};

/// How many targets without a handle are checked at once. Few enough that each check is recent when
/// its signal goes out, and that their handles fit among the spare descriptors.
const CHECKED_AT_ONCE: usize = 4;

impl Runtime<'_> {
    pub(super) fn signal(&mut self, signal: Signal, to: &[Id]) -> Vec<Fact<()>> {
        let mut results = Vec::new();
        for ids in self.batches(to) {
            for target in self.checked(ids) {
                results.push(target.and_then(|target| match target.pid_ref.handle() {
                    Some(handle) => handle.signal(signal),
                    None => self.control.kill(target.pid, signal),
                }));
            }
        }
        results
    }

    pub(super) fn mark(&mut self, ids: &[Id]) -> Vec<Fact<()>> {
        let if_live = |target: Pinned| match target.pid_ref.handle() {
            Some(handle) if handle.has_ended()? => Err(Fault::Gone),
            _ => Ok(target),
        };
        let mut results = Vec::new();
        for ids in self.batches(ids) {
            let targets =
                Vec::from_iter(self.checked(ids).into_iter().map(|it| it.and_then(if_live)));
            let live = Vec::from_iter(targets.iter().flatten().map(|target| &*target.process));
            let mut marked = self.control.mark(&live, self.mark).into_iter();
            let mut next_result = |_| marked.next().expect("each has a result");
            results.extend(
                targets
                    .into_iter()
                    .map(|target| target.and_then(&mut next_result)),
            );
        }
        results
    }

    fn batches<'a>(&self, ids: &'a [Id]) -> Chunks<'a, Id> {
        let has_handle = |id: &Id| self.pins[id].pid_ref.handle().is_some();
        ids.chunks(if ids.iter().all(has_handle) {
            usize::MAX
        } else {
            CHECKED_AT_ONCE
        })
    }

    /// A handle needs no check. Without one, the start time is read again.
    fn checked(&self, ids: &[Id]) -> Vec<Fact<Pinned>> {
        let targets = self.pinned(ids);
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
