//! What only Linux has. The enums here have no value, since making one fails.

use crate::{
    model::{
        Callee, Code, Flow, Gate, Inode, Message, NoLastAnswers, Note, OverlapPlan, Passage, Pid,
        Side, Sighting, Socket,
    },
    os::{Wake, control::LineToRunner},
};
use std::{
    collections::{BTreeMap, HashSet},
    io,
    os::fd::BorrowedFd,
    process::Command,
};

const NEEDS_LINUX: &str = "it needs Linux 5.12";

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
    pub fn new(_: &OverlapPlan, _: Option<u32>) -> Result<Steering, String> {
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
    pub fn start(_: &[Socket]) -> io::Result<Sharing> {
        Err(io::Error::other(NEEDS_LINUX))
    }

    pub fn follow_command(&self, _: &mut Command) {
        match *self {}
    }

    pub fn follow_process(&self, _: Pid) -> io::Result<()> {
        match *self {}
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

/// This line never opens.
#[derive(Default)]
pub struct Line {}

impl Line {
    pub fn make_door(&mut self) {}

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    pub fn take_wakes(&mut self) -> Vec<Wake> {
        Vec::new()
    }

    pub fn hold(&self) -> io::Result<fn() -> io::Result<()>> {
        Err(io::Error::other(NEEDS_LINUX))
    }

    pub fn ask_for_start(&mut self, _: impl FnOnce(Pid) -> io::Result<()>) -> Result<Pid, Note> {
        Err(Note::new(Code::Unsupported, NEEDS_LINUX))
    }
}

impl LineToRunner for Line {
    fn call(&mut self, _: Pid) -> Result<(), String> {
        Err(format!("cannot be asked: {NEEDS_LINUX}"))
    }

    fn say(&mut self, _: &Message) {}

    fn take_next_call(&mut self) {}
}
