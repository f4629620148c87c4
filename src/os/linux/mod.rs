//! Linux: /proc, pidfds and sock_diag.

mod procfs;
mod records;
mod sockets;

use super::{Sys, System, failed, inode, raw, users};
use crate::model::{CommandLine, Fact, Fault, Inode, Pid, Protocol, Socket, Stat, Status};
use procfs::Proc;
use rustix::{
    process::{self, PidfdFlags, Resource, Rlimit},
    time::{ClockId, clock_gettime},
};
use std::{
    collections::HashSet,
    ffi::OsString,
    os::{fd::OwnedFd, unix::ffi::OsStringExt},
    path::PathBuf,
    sync::OnceLock,
    time::Duration,
};

struct Linux {
    proc: Proc,
    tick: Duration,
    hidepid: OnceLock<bool>,
    lists_children: OnceLock<bool>,
}

pub fn open() -> Fact<Sys> {
    let linux = Linux {
        proc: Proc::open()?,
        tick: Duration::from_secs(1) / rustix::param::clock_ticks_per_second() as u32,
        hidepid: OnceLock::new(),
        lists_children: OnceLock::new(),
    };
    // The PIDs in another namespace's /proc are not the ones that a signal would reach.
    let own = linux.own_pid();
    if linux.proc.own_pid() != Some(own) || linux.status(own)?.contained {
        return Err(Fault::Failed(
            "it belongs to another PID namespace; mount one for this namespace".into(),
        ));
    }
    Ok(Box::leak(Box::new(linux)))
}

fn malformed(file: &str) -> Fault {
    Fault::Failed(format!("its {file} has an unknown format"))
}

impl Linux {
    /// When the main thread has ended, the process's own directory is empty of memory and
    /// descriptors. A thread that still runs has them.
    fn through_a_thread<T>(&self, pid: Pid, read: impl Fn(procfs::Dir) -> Fact<T>) -> Fact<T> {
        let result = read(pid.into());
        if matches!(result, Err(Fault::Gone | Fault::Hidden))
            && self.stat(pid).is_ok_and(|stat| stat.main_thread_ended() && !stat.gone())
        {
            let mut results = self.proc.threads(pid)?.into_iter().rev().map(read);
            return results.find(|result| !matches!(result, Err(Fault::Gone))).unwrap_or(result);
        }
        result
    }

    fn path(&self, pid: Pid, link: &'static str) -> Fact<PathBuf> {
        let mut path = self.through_a_thread(pid, |dir| self.proc.link(dir, link))?;
        path.truncate(path.strip_suffix(b" (deleted)").unwrap_or(&path).len());
        Ok(OsString::from_vec(path).into())
    }

    /// Whether its namespace of some kind is gracestop's, if that can be seen.
    fn shares(&self, pid: Pid, namespace: &'static str) -> Option<bool> {
        let of = |pid| self.path(pid, namespace).ok();
        Some(of(pid)? == of(self.own_pid())?)
    }

    fn mounted_with_hidepid(&self) -> bool {
        let mounts = self.proc.read(self.own_pid().into(), "mountinfo").unwrap_or_default();
        records::has_hidepid(&mounts)
    }
}

impl System for Linux {
    fn pids(&self) -> Fact<Vec<Pid>> {
        self.proc.pids()
    }

    fn clock(&self) -> Duration {
        clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
    }

    fn tick(&self) -> Duration {
        self.tick
    }

    fn stat(&self, pid: Pid) -> Fact<Stat> {
        match self.proc.read(pid.into(), "stat") {
            Ok(record) => records::stat(&record, self.tick).ok_or_else(|| malformed("stat")),
            // Under hidepid, a process that may not be seen has no directory.
            Err(Fault::Gone) if raw::kill(pid, None) != Err(Fault::Gone) && self.hides_processes() => {
                Err(Fault::Hidden)
            }
            Err(fault) => Err(fault),
        }
    }

    fn status(&self, pid: Pid) -> Fact<Status> {
        // Before Linux 4.1 the file does not list a process's namespaces.
        let contained = || self.shares(pid, "ns/pid") == Some(false);
        records::status(&self.proc.read(pid.into(), "status")?, contained).ok_or_else(|| malformed("status"))
    }

    fn command(&self, pid: Pid) -> Fact<CommandLine> {
        // A process has no arguments for a moment during `exec`.
        for _ in 0..20 {
            let raw = self.proc.read(pid.into(), "cmdline")?;
            if !raw.is_empty() {
                return Ok(CommandLine::new(raw));
            }
            match self.stat(pid)? {
                stat if stat.kernel_thread || stat.gone() => return Err(Fault::Gone),
                stat if stat.exiting => break,
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        let mut lines =
            self.proc.threads(pid)?.into_iter().flat_map(|thread| self.proc.read(thread, "cmdline"));
        Ok(CommandLine::new(lines.find(|raw| !raw.is_empty()).unwrap_or_default()))
    }

    fn exe(&self, pid: Pid) -> Fact<PathBuf> {
        self.path(pid, "exe")
    }

    fn cwd(&self, pid: Pid) -> Fact<PathBuf> {
        self.path(pid, "cwd")
    }

    fn hides_processes(&self) -> bool {
        *self.hidepid.get_or_init(|| {
            let own = users::own();
            let sees_others = self.status(Pid::INIT).is_ok_and(|init| init.uid != own || own == 0);
            !sees_others && self.mounted_with_hidepid()
        })
    }

    fn handle(&self, pid: Pid) -> Option<OwnedFd> {
        process::pidfd_open(process::Pid::from_raw(pid.get())?, PidfdFlags::empty()).ok()
    }

    fn children(&self, pid: Pid, threads: u32) -> Fact<Vec<Pid>> {
        let of = |thread| self.proc.read(thread, "children");
        if !self
            .lists_children
            .get_or_init(|| of(procfs::Dir::main_thread(self.own_pid())) != Err(Fault::Gone))
        {
            return Err(Fault::Unsupported("listing children"));
        }
        let threads = if threads > 1 { self.proc.threads(pid)? } else { vec![procfs::Dir::main_thread(pid)] };
        let mut children = Vec::new();
        for thread in threads {
            // The kernel can skip a child when the one before it exits during the read.
            for _ in 0..2 {
                match of(thread) {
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

    fn suspended(&self, pid: Pid) -> Fact<bool> {
        let stats = self.proc.threads(pid)?.into_iter().flat_map(|thread| self.proc.read(thread, "stat"));
        let mut stats = stats.filter_map(|record| records::stat(&record, self.tick));
        Ok(stats.all(|stat| matches!(stat.state, 'T' | 't') || stat.main_thread_ended()))
    }

    fn stream(&self, pid: Pid, fd: u8) -> Fact<PathBuf> {
        self.path(pid, ["fd/0", "fd/1", "fd/2"][usize::from(fd)])
    }

    fn listeners(&self, protocol: Protocol, port: Option<u16>) -> Fact<Vec<Socket>> {
        sockets::listeners(protocol, port)
    }

    fn connections(&self) -> Fact<Vec<Socket>> {
        sockets::connections()
    }

    fn sockets(&self, pid: Pid, among: &HashSet<Inode>) -> Fact<HashSet<Inode>> {
        self.through_a_thread(pid, |dir| {
            let mut held = HashSet::new();
            self.proc.descriptors(dir, |link| {
                held.extend(inode("socket", link).filter(|inode| among.contains(inode)));
                held.len() < among.len()
            })?;
            Ok(held)
        })
    }

    fn shares_network(&self, pid: Pid) -> bool {
        self.shares(pid, "ns/net") == Some(true)
    }

    fn is_jvm(&self, pid: Pid) -> Fact<bool> {
        Ok(memchr::memmem::find(&self.proc.read(pid.into(), "maps")?, b"/libjvm.so").is_some())
    }

    fn unit(&self, pid: Pid) -> Option<Vec<u8>> {
        records::unit(&self.proc.read(pid.into(), "cgroup").ok()?).map(<[u8]>::to_vec)
    }

    fn adopt_orphans(&self) -> Fact<()> {
        process::set_child_subreaper(Some(process::getpid())).map_err(|errno| failed(errno, "prctl"))
    }

    fn make_room(&self) {
        let maximum = process::getrlimit(Resource::Nofile).maximum;
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        // Growing the descriptor table takes microseconds now, and many milliseconds at each
        // doubling once there are threads.
        let _ =
            rustix::io::fcntl_dupfd_cloexec(&self.proc, maximum.unwrap_or(u64::MAX).min(16_384) as i32 - 1);
    }
}
