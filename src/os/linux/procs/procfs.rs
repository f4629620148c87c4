//! Reading files, links and directories in /proc, with as few system calls as can be.

use crate::{
    model::{Fact, Fault, Pid},
    os::{failed, fault, lock, system::files::FileId},
};
use rustix::{
    fs::{self, AtFlags, Mode, OFlags, RawDir},
    io::{self, Errno},
};
use std::{
    collections::HashMap,
    ffi::{CStr, CString},
    fmt,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    sync::Mutex,
};

/// The directory of a process, or of one of its threads.
#[derive(Clone, Copy)]
pub struct Dir {
    process: Pid,
    thread: Option<Pid>,
}

impl Dir {
    pub fn main_thread(process: Pid) -> Dir {
        Dir {
            process,
            thread: Some(process),
        }
    }
}

impl From<Pid> for Dir {
    fn from(process: Pid) -> Dir {
        Dir {
            process,
            thread: None,
        }
    }
}

impl fmt::Display for Dir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.process)?;
        if let Some(thread) = self.thread {
            write!(f, "/task/{thread}")?;
        }
        Ok(())
    }
}

/// A short file about the whole system. Reading it takes no process's lock, and so cannot stall.
pub struct SystemFile(OwnedFd);

impl SystemFile {
    pub fn read(&self) -> Fact<Vec<u8>> {
        let mut buffer = [MaybeUninit::uninit(); 128];
        let read = io::pread(&self.0, &mut buffer, 0).map_err(|errno| failed(errno, "/proc"))?;
        Ok(read.0.to_vec())
    }
}

pub struct Proc {
    root: OwnedFd,
    /// For each process, the descriptor at which a search last found what it wanted.
    last_finds: Mutex<HashMap<Pid, CString>>,
}

impl Proc {
    pub fn open() -> anyhow::Result<Proc> {
        match fs::open("/proc", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(root) if is_the_kernels(&root) => Ok(Proc {
                root,
                last_finds: Mutex::default(),
            }),
            Ok(_) | Err(Errno::NOENT) => anyhow::bail!("it is not mounted"),
            Err(errno) => Err(errno.into()),
        }
    }

    /// gracestop's PID as this /proc knows it.
    pub fn own_pid(&self) -> Option<Pid> {
        number(&fs::readlinkat(&self.root, "self", Vec::new()).ok()?)
    }

    pub fn pids(&self) -> Fact<Vec<Pid>> {
        self.numbers(".").map_err(|errno| failed(errno, "/proc"))
    }

    pub fn system_file(&self, path: &'static str) -> Fact<SystemFile> {
        let file = self
            .file(path)
            .map_err(|errno| failed(errno, format_args!("/proc/{path}")))?;
        // lxcfs covers some with its own, which are about another namespace.
        if !is_the_kernels(&file) {
            return Err(Fault::Unsupported(path));
        }
        Ok(SystemFile(file))
    }

    pub fn threads(&self, process: Pid) -> Fact<Vec<Dir>> {
        let threads = self.at(process.into(), "task", |path| self.numbers(path))?;
        let dir = |thread| Dir { process, thread };
        Ok(threads.into_iter().map(Some).map(dir).collect())
    }

    pub fn read(&self, dir: Dir, name: &'static str) -> Fact<Vec<u8>> {
        // These files come in one piece, so a short read is the end. Lists come a page at a time.
        let one_piece = matches!(name, "cmdline" | "stat" | "status");
        self.at(dir, name, |path| {
            let file = self.file(path)?;
            let mut content = Vec::new();
            let mut buffer = [MaybeUninit::uninit(); 8192];
            loop {
                let (read, unused) = io::read(&file, &mut buffer)?;
                content.extend_from_slice(read);
                if read.is_empty() || (one_piece && !unused.is_empty()) {
                    return Ok(content);
                }
            }
        })
    }

    pub fn link(&self, dir: Dir, name: &'static str) -> Fact<Vec<u8>> {
        self.at(dir, name, |path| {
            Ok(fs::readlinkat(&self.root, path, Vec::new())?.into_bytes())
        })
    }

    /// Shows `visit` the start of each descriptor's link, until it returns false.
    ///
    /// The holder of a port is searched twice, before it is pinned and after. So the descriptor
    /// that ended the last search is read first, and `visit` may see that link twice.
    pub fn descriptors(&self, dir: Dir, mut visit: impl FnMut(&[u8]) -> bool) -> Fact<()> {
        let mut last_find = lock(&self.last_finds).remove(&dir.process);
        self.each_descriptor(dir, |all, next| {
            for name in last_find.take().as_deref().into_iter().chain([next]) {
                let goes_on = match fs::readlinkat_raw(all, name, &mut [MaybeUninit::uninit(); 32])
                {
                    Ok((link, _)) => visit(link),
                    Err(Errno::NOENT | Errno::NAMETOOLONG) => true,
                    Err(errno) => return Err(errno),
                };
                if !goes_on {
                    lock(&self.last_finds).insert(dir.process, name.to_owned());
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    /// Shows `visit` each descriptor's number and its whole link.
    pub fn descriptors_in_full(&self, dir: Dir, mut visit: impl FnMut(&str, &[u8])) -> Fact<()> {
        self.each_descriptor(dir, |all, name| {
            if let Ok(link) = fs::readlinkat(all, name, Vec::new()) {
                visit(&name.to_string_lossy(), link.as_bytes());
            }
            Ok(true)
        })
    }

    pub fn has_file_open(&self, dir: Dir, file: FileId) -> Fact<bool> {
        let mut is_open = false;
        self.each_descriptor(dir, |all, name| {
            let open = fs::statat(all, name, AtFlags::empty());
            is_open = open.is_ok_and(|open| (open.st_dev, open.st_ino) == file);
            Ok(!is_open)
        })?;
        Ok(is_open)
    }

    fn each_descriptor(
        &self,
        dir: Dir,
        visit: impl FnMut(&OwnedFd, &CStr) -> io::Result<bool>,
    ) -> Fact<()> {
        self.at(dir, "fd", |path| self.entries(path, visit))
    }

    fn at<T>(
        &self,
        dir: Dir,
        name: &'static str,
        read: impl FnOnce(&str) -> io::Result<T>,
    ) -> Fact<T> {
        let path = format!("{dir}/{name}");
        read(&path).map_err(|errno| fault(errno, format_args!("/proc/{path}")))
    }

    fn file(&self, path: &str) -> io::Result<OwnedFd> {
        fs::openat(&self.root, path, OFlags::CLOEXEC, Mode::empty())
    }

    fn numbers(&self, path: &str) -> io::Result<Vec<Pid>> {
        let mut numbers = Vec::new();
        self.entries(path, |_, name| {
            numbers.extend(number(name));
            Ok(true)
        })?;
        Ok(numbers)
    }

    /// Shows `visit` the directory and each name in it, until it returns false.
    fn entries(
        &self,
        path: &str,
        mut visit: impl FnMut(&OwnedFd, &CStr) -> io::Result<bool>,
    ) -> io::Result<()> {
        let dir = self.file(path)?;
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut entries = RawDir::new(&dir, &mut buffer);
        while let Some(entry) = entries.next().transpose()? {
            let name = entry.file_name();
            if !name.to_bytes().starts_with(b".") && !visit(&dir, name)? {
                break;
            }
        }
        Ok(())
    }
}

fn is_the_kernels(file: &OwnedFd) -> bool {
    fs::fstatfs(file).is_ok_and(|fs| fs.f_type == fs::PROC_SUPER_MAGIC)
}

fn number(name: &CStr) -> Option<Pid> {
    name.to_str().ok()?.parse().ok()
}
