//! What only Linux has. Each of these types has no value, since making one fails.

use crate::model::{Flow, Gate, OverlapPlan, Side, Socket};
use std::{io, time::Duration};

const NEEDS_LINUX: &str = "it needs Linux 5.15";

pub enum GateTable {}
pub enum AnswersTable {}
pub enum Steering {}
pub enum Tracer {}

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

impl AnswersTable {
    pub fn new() -> Result<AnswersTable, String> {
        Err(NEEDS_LINUX.into())
    }

    pub fn hold(&self, _: &[Flow], _: Duration) -> Result<(), String> {
        match *self {}
    }

    pub fn count_crossed(&self) -> Result<usize, String> {
        match *self {}
    }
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

impl Tracer {
    pub fn start(_: &[Socket]) -> io::Result<Tracer> {
        Err(io::Error::other(NEEDS_LINUX))
    }

    pub fn handshake(&self) -> fn() -> io::Result<()> {
        match *self {}
    }

    pub fn stray_binds(&self) -> Vec<Socket> {
        match *self {}
    }
}
