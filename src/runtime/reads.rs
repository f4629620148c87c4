//! Reads run in the background, one after another. So the loop keeps its deadlines and reacts to
//! signals however slow they are.

use super::{CutShort, Runtime};
use crate::{
    job::Waiting,
    model::{Problem, Selection, TargetId},
    observe::{Observer, Pinned, track::statuses::statuses},
    os::lock,
};
use std::sync::{Arc, Mutex};

impl Runtime<'_> {
    /// Waits for a read. One that is about the targets covers those that live now.
    pub fn read<T: Send + 'static>(
        &mut self,
        read: impl FnOnce(&mut Observer) -> T + Send + 'static,
    ) -> Result<T, CutShort> {
        self.go_on()?;
        let result = Arc::new(Mutex::new(None));
        let slot = Arc::clone(&result);
        self.begin_read(read, move |_, found| *lock(&slot) = Some(found));
        self.wait_for(Waiting::Read, |_| lock(&result).take())
    }

    /// Waits for a read whose failure ends the job.
    pub fn require<T: Send + 'static>(
        &mut self,
        read: impl FnOnce(&mut Observer) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, CutShort> {
        self.read(read)?.map_err(|problem| self.abort(problem))
    }

    /// Begins a read, and leaves it to `note` to take in what that finds, during some later wait.
    pub fn begin_read<T: Send + 'static>(
        &mut self,
        read: impl FnOnce(&mut Observer) -> T + Send + 'static,
        note: impl FnOnce(&mut Runtime, T) + Send + 'static,
    ) {
        let observer = Arc::clone(&self.observer);
        let situation = self.situation.clone();
        self.reads_under_way += 1;
        self.in_background(
            move || lock(&observer).in_situation(situation, read),
            |rt, found| {
                rt.reads_under_way -= 1;
                note(rt, found);
            },
        );
    }

    pub(super) fn in_background<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        note: impl FnOnce(&mut Runtime, T) + Send + 'static,
    ) {
        let completed = self.completed.0.clone();
        let generation = self.generation;
        self.control.in_background(Box::new(move || {
            let result = work();
            let complete = move |rt: &mut Runtime| {
                if rt.generation == generation {
                    note(rt, result);
                }
            };
            // Nobody listens any more once the command has ended.
            let _ = completed.send(Box::new(complete));
        }));
    }

    /// Whether no read is under way.
    pub fn is_idle(&self) -> bool {
        self.reads_under_way == 0
    }

    pub fn await_reads(&mut self) -> Result<(), CutShort> {
        self.wait_for(Waiting::Read, |rt| rt.is_idle().then_some(()))
    }

    /// Takes in a search. `pins` are its targets, in the order of their ids.
    pub fn note_selection(&mut self, (selection, pins): (Selection, Vec<Pinned>)) {
        self.admit(pins);
        let job = &mut *self.job;
        job.ending.note_selection(&selection);
        job.manager.note_service(selection.managed.clone());
        job.traffic.is_expected = selection.has_sockets;
        job.tracker.note_selection(selection, &mut job.out);
    }

    /// From now on the reads are about the new release, and the old one is only kept in sight.
    pub fn turn_to_release(&mut self) {
        self.job.tracker.turn_to_release();
        self.kept = std::mem::take(&mut self.situation.targets);
        self.situation.is_about_release = true;
    }

    /// Begins to read how the targets have ended that are gone since the last call.
    pub fn begin_statuses(&mut self) {
        if self.situation.departed.is_empty() {
            return;
        }
        for (_, target, exit) in &mut self.situation.departed {
            *exit = self.reaped.remove(&target.pid);
        }
        self.begin_read(
            |it| statuses(&it.quickly()),
            |rt, statuses| {
                for (id, exit) in statuses {
                    rt.job.tracker.targets[id].exit = exit;
                }
            },
        );
        self.situation.departed.clear();
    }

    pub(super) fn admit(&mut self, targets: Vec<Pinned>) {
        for target in targets {
            let id = self.situation.next_id;
            self.situation.next_id += 1;
            self.reaped.remove(&target.pid);
            if !self.control.watch(&target.pid_ref, id) {
                self.polling.targets.insert(id, target.clone());
            }
            self.situation.targets.insert(id, target);
        }
    }

    pub(super) fn note_exits(&mut self, ids: Vec<TargetId>) {
        for id in self.job.tracker.note_exits(ids, &mut self.job.out) {
            if let Some(target) = self.situation.targets.remove(&id) {
                self.situation.departed.push((id, target, None));
            }
            self.has_seen_an_exit = true;
            self.polling.targets.remove(&id);
            self.polling.last_change = self.job.elapsed();
        }
    }
}
