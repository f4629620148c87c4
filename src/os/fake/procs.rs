//! Reading the invented machine. Each read takes a little time, and may be made to fail.

use super::{Existence, Fake, FakeProcess, Injection, Machine, Reaction};
use crate::{
    model::{
        Call, CommandLine, Environment, Exit, Fact, Fault, Mark, Masks, Pid, Signal, SignalSet,
        Stat, Status, Written,
    },
    os::{
        control::{EventLoop, Signals},
        system::{
            System,
            files::{FileKind, Files, SmallFile},
            managers::Managers,
            procs::{Handle, Procs},
        },
    },
};
use std::{os::fd::BorrowedFd, path::PathBuf, sync::MutexGuard, time::Duration};

const READ_TIME: Duration = Duration::from_micros(10);

impl Fake {
    /// Counts a read of something about `pid`.
    pub(super) fn begin_read(&self, what: &'static str, pid: Pid) -> Fact<MutexGuard<'_, Machine>> {
        let mut machine = self.machine();
        let time = machine.now + READ_TIME;
        machine.advance_to(time);
        let number = machine.reads;
        machine.reads += 1;

        let injected = || Fault::Failed(format!("{what} of {pid}: injected"));
        match machine.injection {
            Some(Injection::Once(at)) if at == number => return Err(injected()),
            Some(Injection::From(at)) if at == number => {
                machine.broken_reads.push((what, pid, injected()))
            }
            _ => {}
        }
        match machine
            .broken_reads
            .iter()
            .find(|broken| (broken.0, broken.1) == (what, pid))
        {
            Some((.., fault)) => Err(fault.clone()),
            None => Ok(machine),
        }
    }

    pub(super) fn read<T>(
        &self,
        what: &'static str,
        pid: Pid,
        pick: impl FnOnce(&FakeProcess) -> T,
    ) -> Fact<T> {
        let machine = self.begin_read(what, pid)?;
        let process = machine.processes.get(pid.get() as usize - 1);
        process
            .filter(|process| matches!(process.life, Existence::Live | Existence::Zombie))
            .map(pick)
            .ok_or(Fault::Gone)
    }
}

impl Procs for Fake {
    fn own_pid(&self) -> Pid {
        self.machine().own
    }

    fn clock(&self) -> Duration {
        Machine::UPTIME + self.machine().now
    }

    fn tick(&self) -> Duration {
        Duration::from_millis(10)
    }

    fn sleep(&self, time: Duration) {
        let end = self.now() + time;
        self.machine().advance_to(end);
    }

    fn pids(&self) -> Fact<Vec<Pid>> {
        let machine = self.begin_read("pids", Pid::INIT)?;
        let existing = machine
            .all()
            .filter(|(_, process)| matches!(process.life, Existence::Live | Existence::Zombie));
        Ok(existing.map(|(pid, _)| pid).collect())
    }

    fn newest_pid(&self) -> Fact<Pid> {
        let machine = self.begin_read("newest_pid", Pid::INIT)?;
        Ok(Pid::new(machine.processes.len()).unwrap())
    }

    fn hides_processes(&self) -> Fact<bool> {
        self.read("hides_processes", Pid::INIT, |_| false)
    }

    fn stat(&self, pid: Pid) -> Fact<Stat> {
        self.read("stat", pid, |process| Stat {
            comm: process.program().into(),
            state: match process.life {
                Existence::Zombie => 'Z',
                _ if process.suspended => 'T',
                _ => 'S',
            },
            parent: process.parent,
            group: process.group,
            session: process.session,
            threads: 1,
            start: process.start,
            is_fork: process.is_fork,
            layout: process.layout.filter(|_| process.is_live()),
            ..Stat::default()
        })
    }

    fn status(&self, pid: Pid) -> Fact<Status> {
        self.read("status", pid, |process| {
            let masks = match process.reaction {
                Reaction::Dies => Masks::default(),
                Reaction::Ignores => Masks {
                    ignored: SignalSet(u64::MAX),
                    ..Masks::default()
                },
                _ => Masks {
                    caught: SignalSet(u64::MAX),
                    ..Masks::default()
                },
            };
            Status {
                process: pid,
                uid: process.uid,
                gid: 0,
                contained: process.contained,
                inner_pid: pid,
                masks: Some(masks),
            }
        })
    }

    fn command(&self, pid: Pid) -> Fact<CommandLine> {
        self.read("command", pid, |process| {
            CommandLine::new(process.line.replace(' ', "\0").into())
        })
    }

    fn environment(&self, pid: Pid) -> Fact<Environment> {
        self.read("environment", pid, |_| Environment::new(Vec::new()))
    }

    fn exe(&self, pid: Pid) -> Fact<PathBuf> {
        self.read("exe", pid, |process| process.program().into())
    }

    fn cwd(&self, pid: Pid) -> Fact<PathBuf> {
        self.read("cwd", pid, |_| "/".into())
    }

    fn may_signal(&self, pid: Pid) -> bool {
        !self.machine()[pid].denied
    }

    fn handle(&self, pid: Pid) -> Option<Box<dyn Handle>> {
        let machine = self.machine();
        let process = machine
            .processes
            .get(pid.get() as usize - 1)
            .filter(|_| machine.has_handles)?;
        Some(Box::new(FakeHandle {
            fake: self.clone(),
            pid,
            start: process.start,
        }))
    }

    fn lists_children(&self) -> Fact<bool> {
        Ok(self.begin_read("lists_children", Pid::INIT)?.lists_children)
    }

    fn children(&self, parent: Pid, _: u32) -> Fact<Vec<Pid>> {
        let mut machine = self.begin_read("children", parent)?;
        let children = machine.children(parent);
        if let Some(reused) = machine.reused.take() {
            machine[reused].parent = Some(Pid::INIT);
            machine[reused].start = Machine::UPTIME + machine.now;
        }
        Ok(children)
    }

    fn has_mark(&self, pid: Pid, mark: Mark) -> Fact<bool> {
        self.read("has_mark", pid, |process| process.mark == Some(mark))
    }

    fn stream(&self, pid: Pid, fd: u8) -> Fact<Option<PathBuf>> {
        let pipe = self.read("stream", pid, |process| {
            [process.reads, process.writes, None][usize::from(fd)]
        });
        match pipe {
            Err(Fault::Gone) => Ok(None),
            pipe => Ok(pipe?.map(|pipe| format!("pipe:[{pipe}]").into())),
        }
    }

    fn is_jvm(&self, pid: Pid) -> Fact<bool> {
        self.read("is_jvm", pid, |process| process.program() == "java")
    }
}

impl Files for Fake {
    fn owner_of(&self, _: &std::path::Path) -> Option<u32> {
        None
    }

    fn resolve(&self, path: &std::path::Path) -> Fact<(PathBuf, FileKind)> {
        Ok((path.into(), FileKind::Other))
    }

    fn small_file(&self, _: &std::path::Path, _: u64) -> Fact<Option<SmallFile>> {
        Ok(None)
    }

    fn why_it_cannot_run(&self, _: &std::path::Path) -> Option<String> {
        None
    }

    fn own_user(&self) -> u32 {
        0
    }
}

impl Managers for Fake {
    fn ask_client(&self, call: &Call) -> Fact<(Exit, Written)> {
        self.machine().ask_client(call)
    }
}

impl System for Fake {}

struct FakeHandle {
    fake: Fake,
    pid: Pid,
    start: Duration,
}

impl Handle for FakeHandle {
    fn has_ended(&self) -> Fact<bool> {
        let process = &self.fake.machine()[self.pid];
        Ok(!process.is_live() || process.start != self.start)
    }

    fn signal(&self, signal: Signal) -> Fact<()> {
        if self.has_ended()? {
            return Err(Fault::Gone);
        }
        self.fake.clone().kill(self.pid, signal)
    }

    fn exit(&self) -> Fact<Option<Exit>> {
        let process = &self.fake.machine()[self.pid];
        Ok(process.exit.map(|(_, exit)| exit))
    }

    fn may_be_kept(&self) -> bool {
        true
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
