//! What only Linux has. Each of these types has no value, since making one fails.

use crate::model::{
    Callee, Flow, Gate, Inode, NoLastAnswers, OverlapPlan, Passage, Pid, Side, Sighting, Socket,
};
use std::{
    collections::{BTreeMap, HashSet},
    io,
    process::Command,
};

const NEEDS_LINUX: &str = "it needs Linux 5.15";

pub enum GateTable {}
pub enum EditorLink {}
pub enum Steering {}
pub enum Sharing {}
pub enum Escort {}

impl GateTable {
    pub fn rehearse(gate: &Gate) -> Result<(), String> {
        GateTable::new(gate).map(drop)
    }

    pub fn new(_: &Gate) -> Result<GateTable, String> {
        Err(NEEDS_LINUX.into())
    }

    pub fn update(self, _: &Gate) -> Result<GateTable, String> {
        match self {}
    }
}

impl EditorLink {
    pub fn start() -> Result<EditorLink, NoLastAnswers> {
        Err(NoLastAnswers::NoFirewall(NEEDS_LINUX.into()))
    }

    pub fn give(
        &mut self,
        _: &BTreeMap<Flow, bool>,
    ) -> Result<Vec<(Flow, Sighting)>, NoLastAnswers> {
        match *self {}
    }

    pub fn end(self) -> Vec<(Flow, Sighting)> {
        match self {}
    }
}

pub fn hang_up(_: Pid, _: &HashSet<Inode>) {}

pub fn run_if_editor() -> Option<io::Result<()>> {
    None
}

impl Steering {
    pub fn new(_: &OverlapPlan, _: u32) -> Result<Steering, String> {
        Err(NEEDS_LINUX.into())
    }

    pub fn sockets(&self) -> Vec<Socket> {
        match *self {}
    }

    pub fn steer(&mut self, _: Option<Side>) -> Result<(), String> {
        match *self {}
    }
}

impl Sharing {
    pub fn start(_: &mut Command, _: &[Socket]) -> io::Result<Sharing> {
        Err(io::Error::other(NEEDS_LINUX))
    }

    pub fn stray_binds(&self) -> Vec<Socket> {
        match *self {}
    }
}

impl Escort {
    pub fn start(_: &mut Command, _: &Passage, _: Option<&Steering>) -> io::Result<Escort> {
        Err(io::Error::other(NEEDS_LINUX))
    }

    pub fn callees(&self) -> Vec<Callee> {
        match *self {}
    }
}
