//! An invented machine, for tests of selection. Its PIDs must never be signalled.

use super::System;
use crate::model::{CommandLine, Fact, Fault, Inode, Pid, Port, Protocol, Socket, Stat, Status};
use std::{collections::HashSet, path::PathBuf, sync::OnceLock, time::Duration};

#[derive(Clone, Debug, Default)]
pub struct FakeProcess {
    pub parent: Option<Pid>,
    /// The program and its arguments, with spaces between.
    pub line: String,
    pub uid: u32,
    pub contained: bool,
    pub zombie: bool,
    pub listens: bool,
    /// What reading its arguments ends in, if not in success.
    pub fault: Option<Fault>,
}

/// The PID of each process is its index plus one.
pub struct Fake {
    pub own: Pid,
    pub processes: Vec<FakeProcess>,
    /// Some kernels keep no lists of children.
    pub lists_children: bool,
    /// This PID passes to a new child of PID 1 just as children are first listed.
    pub reused: Option<Pid>,
    listed: OnceLock<()>,
}

impl Fake {
    pub const PORT: Port = Port { number: 80, protocol: Protocol::Tcp };

    pub fn new(own: Pid, processes: Vec<FakeProcess>) -> Fake {
        Fake { own, processes, lists_children: true, reused: None, listed: OnceLock::new() }
    }

    pub fn get(&self, pid: Pid) -> Fact<&FakeProcess> {
        self.processes.get(pid.get() as usize - 1).ok_or(Fault::Gone)
    }
}

impl System for Fake {
    fn own_pid(&self) -> Pid {
        self.own
    }

    fn pids(&self) -> Fact<Vec<Pid>> {
        Ok((1..=self.processes.len()).filter_map(Pid::new).collect())
    }

    fn clock(&self) -> Duration {
        Duration::from_secs(1000)
    }

    fn tick(&self) -> Duration {
        Duration::from_millis(10)
    }

    fn stat(&self, pid: Pid) -> Fact<Stat> {
        let process = self.get(pid)?;
        let is_new = self.reused == Some(pid) && self.listed.get().is_some();
        Ok(Stat {
            parent: if is_new { Some(Pid::INIT) } else { process.parent },
            start: if is_new { self.clock() } else { Duration::ZERO },
            state: if process.zombie { 'Z' } else { 'S' },
            threads: 1,
            ..Stat::default()
        })
    }

    fn status(&self, pid: Pid) -> Fact<Status> {
        let process = self.get(pid)?;
        Ok(Status { process: pid, uid: process.uid, contained: process.contained, masks: None })
    }

    fn command(&self, pid: Pid) -> Fact<CommandLine> {
        let process = self.get(pid)?;
        process.fault.clone().map_or(Ok(CommandLine::new(process.line.replace(' ', "\0").into())), Err)
    }

    fn exe(&self, pid: Pid) -> Fact<PathBuf> {
        Ok(self.get(pid)?.line.split(' ').take(1).collect())
    }

    fn cwd(&self, _: Pid) -> Fact<PathBuf> {
        Ok("/".into())
    }

    fn may_signal(&self, _: Pid) -> bool {
        true
    }

    fn children(&self, parent: Pid, _: u32) -> Fact<Vec<Pid>> {
        if !self.lists_children {
            return Err(Fault::Unsupported("listing children"));
        }
        let is_child = |&pid: &Pid| self.stat(pid).is_ok_and(|stat| stat.parent == Some(parent));
        let children = self.pids()?.into_iter().filter(is_child).collect();
        self.listed.get_or_init(|| ());
        Ok(children)
    }

    fn listeners(&self, _: Protocol, _: Option<u16>) -> Fact<Vec<Socket>> {
        let open = self.processes.iter().any(|process| process.listens);
        Ok(Vec::from_iter(open.then_some(Socket { inode: 1, port: Fake::PORT })))
    }

    fn sockets(&self, pid: Pid, among: &HashSet<Inode>) -> Fact<HashSet<Inode>> {
        Ok(if self.get(pid)?.listens { among.clone() } else { HashSet::new() })
    }
}
