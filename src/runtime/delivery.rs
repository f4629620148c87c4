//! Getting a signal or a mark to a target, and never to a later owner of its PID.

use super::Runtime;
use crate::{
    job::{
        SendReason, Stage,
        stop::deliveries::{self, Delivery},
    },
    model::{Fact, Fault, Mark, Signal, TargetId},
    observe::{Moment, Pinned},
    os::{Control, Reader, System},
};
use std::sync::Arc;

/// How many targets without a handle are checked at once. Few enough that each check is recent when
/// its signal goes out, and that their handles fit among the spare descriptors.
const CHECKED_AT_ONCE: usize = 4;

impl Runtime<'_> {
    pub fn send(&mut self, deliveries: impl IntoIterator<Item = Delivery>) {
        for delivery in deliveries {
            self.deliver(delivery);
        }
    }

    fn deliver(&mut self, mut delivery: Delivery) {
        delivery.to.retain(|&id| self.targets()[id].is_live());
        if delivery.is_empty() {
            return;
        }
        if delivery.reason == SendReason::Step && !self.job.plan.is_run() {
            let now = self.reader.at_once(Moment::now);
            self.situation.step_began = Some(now).filter(Moment::is_exact);
        }
        self.job.out.note_signal();
        self.job.reach(Stage::Signalled);
        let targets = self.pinned(&delivery.to);
        let results = signal(self.control, &self.reader, &targets, delivery.signal);

        if self.job.plan.runner().is_some() {
            self.tell_of_signal(delivery.signal, &delivery.to);
        }
        let now = self.now();
        self.polling.last_change = now;
        self.has_signalled = true;
        let gone = deliveries::note(delivery, results, &mut self.job.tracker, &mut self.job.out);
        self.note_exits(gone);
        self.show_notices();
    }

    pub fn mark(&mut self, ids: Vec<TargetId>) {
        let targets = self.pinned(&ids);
        let results = mark(self.control, &self.reader, &targets, self.mark);
        let now = self.now();
        for (id, result) in ids.into_iter().zip(results) {
            self.has_signalled = true;
            // This calls for no further look, or a server whose children are shorter-lived than a
            // look would never be killed.
            if result == Err(Fault::Gone) {
                self.note_exits(vec![id]);
            } else {
                self.job.fence.note_mark(id, result, now);
                self.job.tracker.want_look();
            }
        }
    }

    /// A runner adopts the orphans of both releases. The later ones of the old release will have its mark.
    pub(super) fn mark_old_release(&mut self) {
        if let Some(runner) = self.job.plan.runner() {
            let targets = Vec::from_iter(self.situation.targets.values().cloned());
            // Without the mark, such an orphan is only taken for one of the new release's.
            mark(self.control, &self.reader, &targets, runner.greeting.mark);
        }
    }

    fn pinned(&self, ids: &[TargetId]) -> Vec<Pinned> {
        let targets = &self.situation.targets;
        ids.iter().map(|id| targets[id].clone()).collect()
    }
}

fn signal(
    control: &mut dyn Control,
    reader: &Reader,
    targets: &[Pinned],
    signal: Signal,
) -> Vec<Fact<()>> {
    let mut results = Vec::new();
    for target in checked_in_batches(reader, targets).flatten() {
        results.push(target.and_then(|target| match target.pid_ref.handle() {
            Some(handle) => handle.signal(signal),
            None => control.kill(target.pid, signal),
        }));
    }
    results
}

fn mark(
    control: &mut dyn Control,
    reader: &Reader,
    targets: &[Pinned],
    mark: Mark,
) -> Vec<Fact<()>> {
    let if_live = |target: Pinned| match target.pid_ref.handle() {
        Some(handle) if handle.has_ended()? => Err(Fault::Gone),
        _ => Ok(target),
    };
    let mut results = Vec::new();
    for batch in checked_in_batches(reader, targets) {
        let batch = Vec::from_iter(batch.into_iter().map(|it| it.and_then(if_live)));
        let live = Vec::from_iter(batch.iter().flatten().map(|target| &*target.process));
        let mut marked = control.mark(&live, mark).into_iter();
        for target in batch {
            results.push(target.and_then(|_| marked.next().expect("each has a result")));
        }
    }
    results
}

/// A handle needs no check. Without one, the start time is read again just before its batch is used.
fn checked_in_batches(
    reader: &Reader,
    targets: &[Pinned],
) -> impl Iterator<Item = Vec<Fact<Pinned>>> {
    let have_handles = targets.iter().all(|it| it.pid_ref.handle().is_some());
    let size = if have_handles {
        usize::MAX
    } else {
        CHECKED_AT_ONCE
    };
    targets.chunks(size).map(move |batch| {
        if have_handles {
            batch.iter().cloned().map(Ok).collect()
        } else {
            reader.each("its start time", batch, check)
        }
    })
}

fn check(system: &dyn System, target: &Pinned) -> Fact<Pinned> {
    if target.pid_ref.handle().is_some() {
        return Ok(target.clone());
    }
    // A target that misses its signal is given up on, so that is worth a second try.
    let check = || target.pid_ref.checked(system);
    Ok(Pinned {
        pid_ref: Arc::new(check().or_else(|_| check())?),
        ..target.clone()
    })
}
