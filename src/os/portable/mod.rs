//! The back end for any system that sysinfo knows. It offers no handles, descriptors, sockets or signal
//! masks.

mod unsupported;

use super::system::{System, files::Files, managers::Managers, net::Net, procs::Procs};
use crate::model::{CommandLine, Environment, Fact, Fault, Mark, Pid, Stat, Status};
use nix::unistd;
use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, UpdateKind};

/// Holds the readers that are not in use. Each read takes one for itself, so that a stalled read
/// blocks no other.
struct Portable(Mutex<Vec<sysinfo::System>>);

pub fn open() -> anyhow::Result<Arc<dyn System>> {
    let portable = Portable(Mutex::default());
    // sysinfo reports no error: where it cannot read, it finds nothing or the wrong process.
    // The executable is no test, since macOS gives its path as it was typed.
    let own = portable.own_pid();
    let parent = portable.stat(own).map(|stat| stat.parent);
    let name = std::env::args_os().next().unwrap_or_default();
    let has_our_name = |command: CommandLine| command.args().next() == Some(name.as_bytes());
    anyhow::ensure!(
        parent == Ok(Pid::new(unistd::getppid().as_raw()))
            && portable.command(own).is_ok_and(has_our_name),
        "cannot use /proc: it does not show gracestop itself"
    );
    Ok(Arc::new(portable))
}

pub fn adopt_orphans() -> anyhow::Result<bool> {
    Err(Fault::Unsupported("adopting orphans, which `run` needs,").into())
}

pub fn rename(_: &std::ffi::CStr) {}

/// Without handles, few descriptors are needed.
pub fn raise_nofile_limit() {}

pub fn mark(processes: &[&crate::model::Process], _: Mark) -> Vec<Fact<()>> {
    vec![Err(Fault::Unsupported("marking a process")); processes.len()]
}

/// The limits of the old release cannot be read, so there is nothing to compare them with.
pub fn inherited_limits() -> Vec<crate::model::Limit> {
    Vec::new()
}

pub use unsupported::{
    EditorLink, Escort, GateTable, Line, Sharing, Steering, hang_up, run_if_editor,
};

fn ask(
    call: fn(Option<unistd::Pid>) -> nix::Result<unistd::Pid>,
    pid: Pid,
) -> nix::Result<Option<Pid>> {
    call(Some(unistd::Pid::from_raw(pid.get()))).map(|id| Pid::new(id.as_raw()))
}

/// On macOS a signal to a zombie succeeds, but it is in no group.
fn why_unseen(pid: Pid) -> Fault {
    match ask(unistd::getpgid, pid) {
        Err(nix::errno::Errno::ESRCH) => Fault::Gone,
        _ => Fault::Hidden,
    }
}

#[cfg(target_os = "macos")]
fn arguments_and_environment(pid: Pid) -> Fact<(CommandLine, Environment)> {
    let record = super::raw::macos::procargs(pid);
    record
        .and_then(|record| super::procargs::read(&record))
        .ok_or_else(|| why_unseen(pid))
}

fn nothing() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().without_tasks()
}

impl Portable {
    fn with_reader<T>(&self, read: impl FnOnce(&mut sysinfo::System) -> Fact<T>) -> Fact<T> {
        let idle = || super::lock(&self.0);
        let reader = idle().pop();
        let mut reader = reader
            .map_or_else(sysinfo::System::new, Ok)
            .map_err(|error| Fault::Failed(error.to_string()))?;
        let result = read(&mut reader);
        idle().push(reader);
        result
    }

    /// `pick` gives `None` for a fact that may not be seen.
    fn read<T>(
        &self,
        pid: Pid,
        kind: ProcessRefreshKind,
        pick: impl FnOnce(&Process) -> Option<T>,
    ) -> Fact<T> {
        let id = sysinfo::Pid::from_u32(pid.get().unsigned_abs());
        self.with_reader(|reader| {
            reader.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, kind);
            match reader.process(id).and_then(pick) {
                Some(fact) => Ok(fact),
                None => Err(why_unseen(pid)),
            }
        })
    }
}

impl Procs for Portable {
    fn pids(&self) -> Fact<Vec<Pid>> {
        let pids: Vec<Pid> = self.with_reader(|reader| {
            reader.refresh_processes_specifics(ProcessesToUpdate::All, true, nothing());
            let tasks = reader.processes().values();
            let processes = tasks.filter(|task| task.thread_kind().is_none());
            let pids = processes.filter_map(|process| Pid::new(process.pid().as_u32()));
            Ok(pids.collect())
        })?;
        if pids.contains(&self.own_pid()) {
            Ok(pids)
        } else {
            Err(Fault::Failed("the list is incomplete".into()))
        }
    }

    /// macOS shows the arguments of another user's process to root alone.
    fn hides_processes(&self) -> Fact<bool> {
        Ok(cfg!(target_os = "macos") && self.own_user() != 0)
    }

    fn clock(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn stat(&self, pid: Pid) -> Fact<Stat> {
        self.read(pid, nothing().with_cpu().with_tasks(), |process| {
            let tasks = process.tasks().into_iter().flatten();
            let others = tasks.filter(|&&task| task != process.pid());
            Some(Stat {
                comm: process.name().as_bytes().to_vec(),
                state: match process.status() {
                    ProcessStatus::Run => 'R',
                    ProcessStatus::Stop | ProcessStatus::Tracing => 'T',
                    ProcessStatus::Zombie => 'Z',
                    ProcessStatus::UninterruptibleDiskSleep => 'D',
                    _ => 'S',
                },
                parent: process.parent().and_then(|it| Pid::new(it.as_u32())),
                group: ask(unistd::getpgid, pid).unwrap_or_default(),
                session: ask(unistd::getsid, pid).unwrap_or_default(),
                threads: others.count() as u32 + 1,
                start: Duration::from_secs(process.start_time()),
                cpu: Duration::from_millis(process.accumulated_cpu_time()),
                kernel_thread: process.thread_kind().is_some(),
                ..Stat::default()
            })
        })
    }

    fn status(&self, pid: Pid) -> Fact<Status> {
        self.read(pid, nothing().with_user(UpdateKind::Always), |process| {
            let uid = **process.effective_user_id()?;
            let gid = *process.effective_group_id()?;
            Some(Status {
                process: pid,
                uid,
                gid,
                contained: false,
                inner_pid: pid,
                masks: None,
            })
        })
    }

    #[cfg(target_os = "macos")]
    fn command(&self, pid: Pid) -> Fact<CommandLine> {
        Ok(arguments_and_environment(pid)?.0)
    }

    #[cfg(target_os = "macos")]
    fn environment(&self, pid: Pid) -> Fact<Environment> {
        Ok(arguments_and_environment(pid)?.1)
    }

    #[cfg(not(target_os = "macos"))]
    fn command(&self, pid: Pid) -> Fact<CommandLine> {
        self.read(pid, nothing().with_cmd(UpdateKind::Always), |process| {
            Some(CommandLine::new(
                process.cmd().join("\0".as_ref()).into_encoded_bytes(),
            ))
        })
    }

    #[cfg(not(target_os = "macos"))]
    fn environment(&self, pid: Pid) -> Fact<Environment> {
        self.read(pid, nothing().with_environ(UpdateKind::Always), |process| {
            // sysinfo shows an environment that it may not read as an empty one.
            let entries = process.environ();
            (!entries.is_empty() || self.may_signal(pid))
                .then(|| Environment::new(entries.join("\0".as_ref()).into_encoded_bytes()))
        })
    }

    fn exe(&self, pid: Pid) -> Fact<PathBuf> {
        self.read(pid, nothing().with_exe(UpdateKind::Always), |process| {
            known(process.exe())
        })
    }

    fn cwd(&self, pid: Pid) -> Fact<PathBuf> {
        self.read(pid, nothing().with_cwd(UpdateKind::Always), |process| {
            known(process.cwd())
        })
    }
}

impl Net for Portable {}

impl Files for Portable {}

impl Managers for Portable {}

impl System for Portable {}

fn known(path: Option<&Path>) -> Option<PathBuf> {
    path.filter(|path| path.is_absolute())
        .map(Path::to_path_buf)
}
