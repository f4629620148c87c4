//! The facts about processes, from /proc.

mod as_started;
mod jars;
mod managers;
pub mod marking;
mod memory;
mod pidfd;
pub mod procfs;
pub mod records;

use crate::{
    model::{
        Activity, CommandLine, Environment, Exit, Fact, Fault, Jars, Launch, Limit, Mark, Pid,
        Process, Stat, Status, if_known, remembered, unless_gone,
    },
    os::{
        raw,
        system::{
            files::FileId,
            procs::{Handle, Procs},
        },
        users,
    },
};
use anyhow::ensure;
use procfs::{Dir, Proc, SystemFile};
use records::malformed;
use rustix::time::{ClockId, clock_gettime};
use std::{
    ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf, sync::OnceLock, time::Duration,
};

pub struct Linux {
    pub proc: Proc,
    own_pid: Pid,
    tick: Duration,
    hidepid: OnceLock<bool>,
    /// `None` where lxcfs has covered it.
    loadavg: OnceLock<Option<SystemFile>>,
}

impl Linux {
    pub fn open() -> anyhow::Result<Linux> {
        let linux = Linux {
            proc: Proc::open()?,
            own_pid: Pid::new(std::process::id()).expect("a running process has a PID"),
            tick: Duration::from_secs(1) / rustix::param::clock_ticks_per_second() as u32,
            hidepid: OnceLock::new(),
            loadavg: OnceLock::new(),
        };
        // The PIDs in another namespace's /proc are not the ones that a signal would reach.
        let own = linux.own_pid();
        ensure!(
            linux.proc.own_pid() == Some(own) && !linux.status(own)?.contained,
            "it belongs to another PID namespace; mount one for this namespace"
        );
        Ok(linux)
    }

    /// When the main thread has ended, the process's own directory is empty of memory and
    /// descriptors. A thread that still runs has them. `read` gives `None` for an empty directory.
    pub fn via_live_thread<T>(
        &self,
        pid: Pid,
        read: impl Fn(Dir) -> Fact<Option<T>>,
    ) -> Fact<Option<T>> {
        let result = read(pid.into());
        if !matches!(result, Ok(None) | Err(Fault::Gone | Fault::Hidden)) {
            return result;
        }
        if if_known(self.stat(pid))?.is_none_or(|stat| !stat.main_thread_ended() || stat.gone()) {
            return result;
        }
        let mut results = self.proc.threads(pid)?.into_iter().rev().map(read);
        results
            .find(|result| !matches!(result, Ok(None) | Err(Fault::Gone)))
            .unwrap_or(result)
    }

    fn parse_stat(&self, record: &[u8]) -> Fact<Stat> {
        records::stat(record, self.tick).ok_or_else(|| malformed("stat"))
    }

    /// A file that shows a part of the process's memory.
    fn memory_file(&self, pid: Pid, name: &'static str) -> Fact<Vec<u8>> {
        let raw = self.via_live_thread(pid, |dir| {
            let raw = self.proc.read(dir, name)?;
            Ok((!raw.is_empty()).then_some(raw))
        })?;
        Ok(raw.unwrap_or_default())
    }

    /// Where a link in the process's directory points, or `None` if there is no such link.
    fn link(&self, pid: Pid, name: &'static str) -> Fact<Option<PathBuf>> {
        let link = self.via_live_thread(pid, |dir| unless_gone(self.proc.link(dir, name)))?;
        let Some(mut path) = link else {
            return Ok(None);
        };
        path.truncate(path.strip_suffix(b" (deleted)").unwrap_or(&path).len());
        Ok(Some(OsString::from_vec(path).into()))
    }

    /// Whether its namespace of some kind is gracestop's, if that can be seen.
    pub fn shares(&self, pid: Pid, namespace: &'static str) -> Option<bool> {
        let of = |pid| self.link(pid, namespace).ok()?;
        Some(of(pid)? == of(self.own_pid())?)
    }
}

impl Procs for Linux {
    fn own_pid(&self) -> Pid {
        self.own_pid
    }

    fn pids(&self) -> Fact<Vec<Pid>> {
        self.proc.pids()
    }

    fn newest_pid(&self) -> Fact<Pid> {
        let file = remembered(&self.loadavg, || if_known(self.proc.system_file("loadavg")))?;
        let load = file.as_ref().map_or(Ok(Vec::new()), SystemFile::read)?;
        // gVisor writes 0.
        let newest = records::words(&load).last().and_then(records::decimal);
        newest.ok_or(Fault::Unsupported("reading the newest PID"))
    }

    fn clock(&self) -> Duration {
        clock_gettime(ClockId::Boottime)
            .try_into()
            .unwrap_or_default()
    }

    fn tick(&self) -> Duration {
        self.tick
    }

    fn stat(&self, pid: Pid) -> Fact<Stat> {
        match self.proc.read(pid.into(), "stat") {
            Ok(record) => self.parse_stat(&record),
            // Under hidepid, a process that may not be seen has no directory.
            Err(Fault::Gone)
                if raw::kill(pid, None) != Err(Fault::Gone) && self.hides_processes()? =>
            {
                Err(Fault::Hidden)
            }
            Err(fault) => Err(fault),
        }
    }

    fn status(&self, pid: Pid) -> Fact<Status> {
        // Before Linux 4.1 the file does not list a process's namespaces.
        let contained = || self.shares(pid, "ns/pid") == Some(false);
        records::status(&self.proc.read(pid.into(), "status")?, contained)
            .ok_or_else(|| malformed("status"))
    }

    fn exit_of_zombie(&self, pid: Pid, start: Duration) -> Fact<Exit> {
        // A zombie has no executable, but only a user who may see its status is told so.
        let may_see = self.proc.link(pid.into(), "exe") == Err(Fault::Gone);
        let record = self.proc.read(pid.into(), "stat")?;
        let stat = self.parse_stat(&record)?;
        if stat.start != start || !stat.gone() {
            return Err(Fault::Gone);
        }
        match records::wait_status(&record) {
            None => Err(malformed("stat")),
            Some(0) if !may_see => Err(Fault::Hidden),
            Some(status) => Ok(Exit::from_wait_status(status)),
        }
    }

    fn command(&self, pid: Pid) -> Fact<CommandLine> {
        // A process has no arguments for a moment during `exec`. The pauses add up to 25 ms.
        for pause in (0..9).map(|doublings| Duration::from_micros(50 << doublings)) {
            let raw = self.proc.read(pid.into(), "cmdline")?;
            if !raw.is_empty() {
                return Ok(CommandLine::new(raw));
            }
            match self.stat(pid)? {
                stat if stat.gone() => return Err(Fault::Gone),
                stat if stat.kernel_thread => return Ok(CommandLine::default()),
                stat if stat.exiting => break,
                _ => std::thread::sleep(pause),
            }
        }
        Ok(CommandLine::new(self.memory_file(pid, "cmdline")?))
    }

    fn environment(&self, pid: Pid) -> Fact<Environment> {
        let mut raw = self.memory_file(pid, "environ")?;
        if raw.is_empty() {
            // A read of the command line waits out an `exec`, and tells if the process is gone.
            self.command(pid)?;
            raw = self.memory_file(pid, "environ")?;
        }
        Ok(Environment::new(raw))
    }

    // Of the processes that can be targets, only one that is exiting lacks these two links.
    fn exe(&self, pid: Pid) -> Fact<PathBuf> {
        self.link(pid, "exe")?.ok_or(Fault::Gone)
    }

    fn cwd(&self, pid: Pid) -> Fact<PathBuf> {
        self.link(pid, "cwd")?.ok_or(Fault::Gone)
    }

    fn limits(&self, pid: Pid) -> Fact<Vec<Limit>> {
        Ok(records::limits(&self.proc.read(pid.into(), "limits")?))
    }

    fn memory(&self, pid: Pid) -> Fact<u64> {
        Ok(records::memory(
            &self.proc.read(pid.into(), "smaps_rollup")?,
        ))
    }

    fn available_memory(&self, parent: Pid) -> Fact<u64> {
        let cgroups = self.proc.read(parent.into(), "cgroup")?;
        Ok(memory::available(&cgroups))
    }

    fn hides_processes(&self) -> Fact<bool> {
        let read = || {
            let own = users::own();
            let init = self.status(Pid::INIT);
            if init.is_ok_and(|init| init.uid != own || own == 0) {
                return Ok(false);
            }
            let mounts = self.proc.read(self.own_pid().into(), "mountinfo")?;
            Ok(records::has_hidepid(&mounts))
        };
        remembered(&self.hidepid, read).copied()
    }

    fn handle(&self, pid: Pid) -> Option<Box<dyn Handle>> {
        Some(Box::new(pidfd::Pidfd::open(pid)?))
    }

    fn lists_children(&self) -> Fact<bool> {
        let list = self.proc.read(Dir::main_thread(self.own_pid()), "children");
        Ok(if_known(list)?.is_some())
    }

    fn children(&self, pid: Pid, threads: u32) -> Fact<Vec<Pid>> {
        let threads = match threads {
            ..=1 => vec![Dir::main_thread(pid)],
            _ => self.proc.threads(pid)?,
        };
        let mut children = Vec::new();
        for thread in threads {
            // The kernel can skip a child when the one before it exits during the read.
            for _ in 0..2 {
                match self.proc.read(thread, "children") {
                    Ok(list) if !list.is_empty() => children.extend(records::pids(&list)),
                    Ok(_) | Err(Fault::Gone) => break,
                    Err(fault) => return Err(fault),
                }
            }
        }
        children.sort_unstable();
        children.dedup();
        Ok(children)
    }

    fn activity(&self, pid: Pid) -> Fact<Activity> {
        let mut most = Activity::Suspended;
        for thread in self.proc.threads(pid)? {
            if let Some(record) = unless_gone(self.proc.read(thread, "stat"))? {
                most = most.max(Activity::of(self.parse_stat(&record)?.state));
            }
        }
        Ok(most)
    }

    fn has_mark(&self, pid: Pid, mark: Mark) -> Fact<bool> {
        match raw::linux::prlimit_locks(pid, None) {
            Ok([soft, _]) => Ok(soft == mark.0),
            Err(rustix::io::Errno::SRCH) => Ok(false),
            // The file is slower, but anyone may read it.
            Err(_) => Ok(self.limits(pid)?.iter().any(|limit| limit.soft == mark.0)),
        }
    }

    fn stream(&self, pid: Pid, fd: u8) -> Fact<Option<PathBuf>> {
        self.link(pid, ["fd/0", "fd/1", "fd/2"][usize::from(fd)])
    }

    fn launch_of(&self, process: &Process, given: &Launch) -> Fact<Result<Launch, String>> {
        as_started::launch_of(&self.proc, self.own_pid, process, given)
    }

    fn has_file_open(&self, pid: Pid, file: FileId) -> Fact<bool> {
        self.proc.has_file_open(pid.into(), file)
    }

    fn is_jvm(&self, pid: Pid) -> Fact<bool> {
        Ok(memchr::memmem::find(&self.proc.read(pid.into(), "maps")?, b"/libjvm.so").is_some())
    }

    fn jars(&self, pid: Pid) -> Fact<Jars> {
        jars::read(&self.proc, pid, self.tick, self.clock())
    }
}
