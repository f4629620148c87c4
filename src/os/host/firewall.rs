//! `Firewall` on the real machine: the gate and the last answers that are in force.

use crate::{
    model::{Flow, Gate, Inode, NoLastAnswers, Pid, Sighting, Signal},
    os::{
        back_end::{EditorLink, GateTable},
        control::Firewall,
        raw,
    },
};
use std::collections::{BTreeMap, HashSet};

#[derive(Default)]
pub struct Rules {
    gate: Option<(Gate, GateTable)>,
    /// A hook runs that may have to call the service, and that could not pass the gate.
    is_open_for_hook: bool,
    editor: Option<EditorLink>,
    /// What last answers had seen when they were ended for a suspension.
    sightings: Vec<(Flow, Sighting)>,
}

impl Rules {
    pub fn open_for_hook(&mut self, is_open: bool) {
        self.is_open_for_hook = is_open;
        self.restore(self.gate.as_ref().map(|(gate, _)| gate.clone()));
    }

    /// On Ctrl-Z, no client is kept out or waiting for as long as gracestop is suspended. The gate is
    /// back as soon as gracestop goes on, and last answers are with the next reading.
    pub fn suspend_without_them(&mut self) {
        self.sightings = self.end_last_answers();
        let gate = self.gate.take().map(|(gate, _table)| gate);
        raw::suspend(Signal::TSTP);
        self.restore(gate);
    }

    /// If this fails, so does the gate's next renewal, which says so.
    fn restore(&mut self, gate: Option<Gate>) {
        if let Some(gate) = gate {
            let _ = self.set_gate(&gate);
        }
    }
}

impl Firewall for Rules {
    fn rehearse_gate(&mut self, gate: &Gate) -> Result<(), String> {
        GateTable::rehearse(gate)
    }

    fn set_gate(&mut self, gate: &Gate) -> Result<(), String> {
        let mut standing = gate.clone();
        if self.is_open_for_hook {
            standing.places.clear();
        }
        let table = match self.gate.take() {
            Some((_, table)) => table.update(&standing)?,
            None => GateTable::new(&standing)?,
        };
        self.gate = Some((gate.clone(), table));
        Ok(())
    }

    fn give_last_answers(
        &mut self,
        flows: &BTreeMap<Flow, bool>,
    ) -> Result<Vec<(Flow, Sighting)>, NoLastAnswers> {
        let editor = match &mut self.editor {
            Some(running) => running,
            none => none.insert(EditorLink::start()?),
        };
        match editor.give(flows) {
            Ok(sightings) => self.sightings.extend(sightings),
            Err(failure) => {
                self.end_last_answers();
                return Err(failure);
            }
        }
        Ok(std::mem::take(&mut self.sightings))
    }

    fn end_last_answers(&mut self) -> Vec<(Flow, Sighting)> {
        if let Some(editor) = self.editor.take() {
            self.sightings.extend(editor.end());
        }
        std::mem::take(&mut self.sightings)
    }

    fn hang_up(&mut self, holder: Pid, sockets: &HashSet<Inode>) {
        super::back_end::hang_up(holder, sockets);
    }
}
