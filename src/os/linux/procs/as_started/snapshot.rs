//! All that /proc shows of how a process was started. Nothing is judged here.

use crate::{
    model::{Fact, Fault, Pid, Settings, unless_gone},
    os::{
        fault,
        linux::procs::{memory, procfs::Proc, records},
        system::files::FileId,
    },
};
use rustix::{
    fs::{FileType, stat},
    process::getpriority_process,
    thread::{CpuSet, sched_getaffinity},
};
use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

const NAMESPACES: [&str; 8] = [
    "ns/user",
    "ns/mnt",
    "ns/net",
    "ns/pid",
    "ns/ipc",
    "ns/uts",
    "ns/cgroup",
    "ns/time",
];

/// The lines of `status` that say what a process may do.
const RIGHTS: [&str; 9] = [
    "Uid",
    "Gid",
    "Groups",
    "CapPrm",
    "CapEff",
    "CapBnd",
    "NoNewPrivs",
    "Seccomp",
    "Seccomp_filters",
];

#[derive(PartialEq)]
pub struct Snapshot {
    pub command: Vec<u8>,
    pub environment: Vec<u8>,
    /// What the kernel told the program at its start. That has random addresses, so no two starts look alike.
    pub auxiliary_vector: Vec<u8>,
    pub program: OpenFile,
    pub directory: OpenFile,
    /// A stream that is closed is `None`.
    pub streams: Vec<Option<OpenFile>>,
    pub settings: Settings,

    /// The value of each of `RIGHTS`, which is empty if this kernel has no such line.
    pub rights: BTreeMap<&'static str, String>,
    pub namespaces: BTreeMap<&'static str, Option<Vec<u8>>>,
    pub root: OpenFile,
    pub security_label: Vec<u8>,
    /// The files of its cgroups that set a limit.
    pub cgroup_limits: Vec<PathBuf>,
}

/// What a link such as `cwd` or `fd/1` leads to.
#[derive(PartialEq)]
pub struct OpenFile {
    /// The name that it has now, or had last. That may be another file's by now.
    pub path: PathBuf,
    pub id: FileId,
    pub kind: FileType,
}

impl Snapshot {
    pub fn read(proc: &Proc, pid: Pid) -> Fact<Snapshot> {
        let read = |name| proc.read(pid.into(), name);
        let open_file = |name| OpenFile::read(proc, pid, name);
        let status = String::from_utf8_lossy(&read("status")?).into_owned();
        let mut namespaces = BTreeMap::new();
        for name in NAMESPACES {
            namespaces.insert(name, unless_gone(proc.link(pid.into(), name))?);
        }
        let streams = ["fd/0", "fd/1", "fd/2"].map(|name| unless_gone(open_file(name)));
        Ok(Snapshot {
            command: read("cmdline")?,
            environment: read("environ")?,
            auxiliary_vector: read("auxv")?,
            program: open_file("exe")?,
            directory: open_file("cwd")?,
            streams: streams.into_iter().collect::<Fact<_>>()?,
            settings: settings(proc, pid, &status)?,
            rights: RIGHTS
                .map(|key| (key, value_in(&status, key).into()))
                .into(),
            namespaces,
            root: open_file("root")?,
            // The read fails where no security module is loaded.
            security_label: read("attr/current").unwrap_or_default(),
            cgroup_limits: memory::limits_in_force(&read("cgroup")?),
        })
    }
}

fn value_in<'a>(status: &'a str, key: &str) -> &'a str {
    let mut lines = status.split('\n');
    let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    value.unwrap_or_default().trim()
}

fn settings(proc: &Proc, pid: Pid, status: &str) -> Fact<Settings> {
    let process = rustix::process::Pid::from_raw(pid.get());
    let cpus = sched_getaffinity(process).map_err(|errno| fault(errno, "its CPUs"))?;
    let umask = u32::from_str_radix(value_in(status, "Umask"), 8);
    let limits = records::limits(&proc.read(pid.into(), "limits")?);
    if limits.is_empty() {
        return Err(records::malformed("limits"));
    }
    Ok(Settings {
        limits,
        umask: umask.map_err(|_| Fault::Unsupported("reading the umask"))?,
        nice: getpriority_process(process).map_err(|errno| fault(errno, "its priority"))?,
        cpus: (0..CpuSet::MAX_CPU).filter(|&it| cpus.is_set(it)).collect(),
        oom_score_adj: proc.read(pid.into(), "oom_score_adj")?,
    })
}

impl OpenFile {
    fn read(proc: &Proc, pid: Pid, name: &'static str) -> Fact<OpenFile> {
        let mut path = proc.link(pid.into(), name)?;
        let link = format!("/proc/{pid}/{name}");
        let file = stat(&link).map_err(|errno| fault(errno, &link))?;
        // A file may also have these words in its name.
        if file.st_nlink == 0 {
            path.truncate(path.strip_suffix(b" (deleted)").unwrap_or(&path).len());
        }
        Ok(OpenFile {
            path: OsString::from_vec(path).into(),
            id: (file.st_dev, file.st_ino),
            kind: FileType::from_raw_mode(file.st_mode),
        })
    }

    /// Whether `path` leads to this very file.
    pub fn is_at(&self, path: &Path) -> bool {
        stat(path).is_ok_and(|file| (file.st_dev, file.st_ino) == self.id)
    }

    /// Whether `path` leads to this file, or to one that has taken its place.
    pub fn is_named_by(&self, path: &Path) -> bool {
        self.is_at(path) || fs::canonicalize(path).is_ok_and(|real| real == self.path)
    }
}
