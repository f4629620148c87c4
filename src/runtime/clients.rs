//! Acting on the targets' clients: moving the gate, and giving last answers.

use super::Runtime;
use crate::model::{Flow, Gate, Sighting};
use std::collections::BTreeMap;

impl Runtime<'_> {
    /// `None` leaves the gate as it is.
    pub fn move_gate(&mut self, gate: Option<Gate>) {
        let Some(gate) = gate else {
            return;
        };
        if let Err(cause) = self.control.firewall().set_gate(&gate) {
            self.job.gate.note_loss(&cause, &mut self.job.out);
        }
    }

    pub fn lift_gate(&mut self) {
        let lifted = self.job.gate.lift(self.job.elapsed());
        self.move_gate(lifted);
    }

    /// See `Firewall::give_last_answers`.
    pub fn give_last_answers(&mut self, flows: &BTreeMap<Flow, bool>) {
        let last_answers = &mut self.job.drain.last_answers;
        if !last_answers.begin_giving(flows) {
            return;
        }
        match self.control.firewall().give_last_answers(flows) {
            Ok(sightings) => self.note_sightings(sightings),
            Err(failure) => last_answers.note_failure(failure, &mut self.job.out),
        }
    }

    pub fn end_last_answers(&mut self) {
        if self.job.drain.last_answers.is_giving {
            let sightings = self.control.firewall().end_last_answers();
            self.note_sightings(sightings);
        }
        self.job.drain.last_answers.note_end();
    }

    fn note_sightings(&mut self, sightings: Vec<(Flow, Sighting)>) {
        self.now();
        let sockets = self.job.drain.note_sightings(sightings, &mut self.job.out);
        if !sockets.is_empty() {
            for target in self.situation.targets.values() {
                self.control.firewall().hang_up(target.pid, &sockets);
            }
        }
    }
}
