//! All that goes on while a phase waits.

use super::Runtime;
use crate::{
    job::{Waiting, ready::DueRead},
    model::LookKind,
    observe::{
        managers::is_in_stop_step,
        net::{listeners::listeners_on, requests},
    },
};
use std::time::Duration;

impl Runtime<'_> {
    pub(super) fn keep_up(&mut self) {
        let renewal = self.job.gate.poll_renewal(&mut self.job.out);
        self.move_gate(renewal);
        // These reads wait for those that are under way, so that none piles up on a slow host.
        if self.is_idle() {
            self.read_what_is_due();
        }
        self.poll_for_exits();
    }

    fn read_what_is_due(&mut self) {
        let waiting = self.job.waiting;
        let is_overlapping = self.job.is_overlapping() && !self.job.ready.has_failed();
        if is_overlapping || matches!(waiting, Waiting::Readiness) {
            self.watch_service();
        }
        // Under an overlap, last answers begin at the switch.
        let has_switched = is_overlapping && self.job.overlap.has_switched();
        if has_switched || matches!(waiting, Waiting::Drain(_)) {
            self.watch_load();
        }
        if let Some(next_signal) = waiting.next_signal() {
            self.watch_requests(next_signal);
        }
        if waiting.takes_looks() && !self.job.tracker.is_closed {
            self.watch_manager();
            self.watch_targets();
        }
    }

    /// Reads the service that is to become ready.
    fn watch_service(&mut self) {
        let ready = &mut self.job.ready;
        let out = &mut self.job.out;
        match ready.reads.begin_if_due(&ready.candidate, out) {
            Some(DueRead::Listing(ports)) => self.begin_read(
                move |it| listeners_on(it.quickly().reader, &ports),
                |rt, listeners| rt.job.ready.note_listeners(listeners, &mut rt.job.out),
            ),
            Some(DueRead::Look) => {
                let readiness = ready.candidate.readiness.clone();
                self.begin_read(
                    move |it| it.look_at_service(&readiness),
                    |rt, look| {
                        rt.job.ready.note_look(look, &mut rt.job.out);
                        rt.follow_release();
                    },
                );
            }
            Some(DueRead::Knock(listeners)) => self.begin_read(
                move |it| it.knock(&listeners),
                |rt, results| rt.job.ready.note_knocks(results, &rt.job.out),
            ),
            None => {}
        }
    }

    /// Reads the targets' connections for a drain, and gives them last answers.
    fn watch_load(&mut self) {
        let job = &mut *self.job;
        let has_work = job.drain.limit.is_some() && job.targets().any_in_reach();
        if !has_work || !job.drain.readings.begin_if_due(&mut job.out) {
            return;
        }
        let mut shared = job.gate.plan.shared.clone();
        shared.extend(job.overlap.old_listeners().iter().map(|it| it.port));
        self.begin_read(
            move |it| requests::load(&it.quickly(), &shared),
            |rt, load| {
                let is_gated = rt.job.gate.stands() || rt.job.overlap.has_switched();
                if let Some(flows) = rt.job.drain.note_load(load, is_gated, &mut rt.job.out) {
                    rt.give_last_answers(&flows);
                }
            },
        );
    }

    /// Reads the targets' connections for the count of cut requests.
    fn watch_requests(&mut self, next_signal: Duration) {
        if !self.targets().any_live() {
            return;
        }
        if let Some(budget) = self.job.traffic.poll_sample(next_signal, &mut self.job.out) {
            self.begin_read(
                move |it| it.sample(budget),
                |rt, ()| rt.job.traffic.note_sample(&rt.job.out),
            );
        }
    }

    fn watch_manager(&mut self) {
        if self.job.manager.poll_question(&mut self.job.out) {
            self.begin_read(
                |it| is_in_stop_step(&it.quickly()),
                |rt, is_running| {
                    rt.job.manager.note_stop_step(is_running, &rt.job.out);
                },
            );
        }
    }

    /// Takes a look, for exits and new children.
    fn watch_targets(&mut self) {
        if !self.job.tracker.looks.begin_if_due(&mut self.job.out) {
            return;
        }
        let kind = match self.job.waiting {
            _ if self.job.fence.has_killed_marked => LookKind::AfterKill,
            Waiting::Fence => LookKind::BeforeKill,
            _ => LookKind::Plain,
        };
        self.begin_statuses();
        self.begin_read(
            move |it| it.look(kind),
            |rt, (mut look, pins)| {
                rt.admit(pins);
                let gone = std::mem::take(&mut look.gone);
                rt.job.fence.note_look(&look, &rt.job.out);
                rt.job.tracker.note_look(look, &mut rt.job.out);
                rt.note_exits(gone);
            },
        );
    }

    /// Checks on the targets whose exit the kernel will not report.
    fn poll_for_exits(&mut self) {
        let due = self.polling.next_check(self.job.plan.poll_interval());
        if self.is_past(due) {
            let check = self.polling.begin_check(self.reader.clone());
            self.in_background(check, |rt, gone| {
                rt.polling.end_check(rt.job.elapsed());
                rt.note_exits(gone);
            });
        }
    }
}
