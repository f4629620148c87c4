//! Following a path one name at a time, so that the owner of each symbolic link can be checked
//! before the link is followed. The result is an open directory, which nobody can swap afterwards.

use rustix::{
    fs::{self, AtFlags, CWD, FileType, Mode, OFlags, Stat},
    io::Errno,
};
use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Component, Path},
};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// A name in a directory. It need not exist.
pub struct Entry {
    pub directory: OwnedFd,
    pub name: OsString,
    /// The name is a link in /proc, such as `fd/1`, which only the kernel can follow.
    is_kernel_link: bool,
}

/// A symbolic link on the way.
pub struct Link<'a> {
    pub name: &'a OsStr,
    pub owner: u32,
    pub directory: Stat,
}

impl Entry {
    /// Where `path` leads. Each link is shown to `check` before it is followed.
    pub fn find(path: &Path, mut check: impl FnMut(Link) -> io::Result<()>) -> io::Result<Entry> {
        let mut entry = Entry {
            directory: fs::openat(CWD, start_of(path), system::DIRECTORY, Mode::empty())?,
            name: OsString::new(),
            is_kernel_link: false,
        };
        // The next name is the last.
        let mut names = names_in(path);
        let mut links = 0;
        while let Some(name) = names.pop() {
            entry.name = name;
            entry.is_kernel_link = false;
            if let Some((owner, target)) = system::read_link(&entry)? {
                check(Link {
                    name: &entry.name,
                    owner,
                    directory: fs::fstat(&entry.directory)?,
                })?;
                links += 1;
                if links > MOST_LINKS {
                    return Err(Errno::LOOP.into());
                }
                entry.is_kernel_link = system::is_in_proc(&entry);
                if !entry.is_kernel_link {
                    let target = Path::new(&target);
                    names.extend(names_in(target));
                    entry.enter(start_of(target).as_ref())?;
                    continue;
                }
            }
            if !names.is_empty() {
                entry.enter(&entry.name.clone())?;
            }
        }
        Ok(entry)
    }

    fn enter(&mut self, name: &OsStr) -> io::Result<()> {
        let flags = system::DIRECTORY | self.no_follow();
        self.directory = fs::openat(&self.directory, name, flags, Mode::empty())?;
        Ok(())
    }

    fn no_follow(&self) -> OFlags {
        if self.is_kernel_link {
            OFlags::empty()
        } else {
            OFlags::NOFOLLOW
        }
    }

    /// A FIFO with no one at its other end does not make it wait.
    pub fn open(&self, flags: OFlags) -> io::Result<File> {
        let flags = flags | self.no_follow() | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let mode = Mode::from_raw_mode(0o666);
        Ok(fs::openat(&self.directory, &self.name, flags, mode)?.into())
    }

    /// `None` if nothing has the name.
    pub fn stat(&self) -> io::Result<Option<Stat>> {
        let mut flags = AtFlags::empty();
        flags.set(AtFlags::SYMLINK_NOFOLLOW, !self.is_kernel_link);
        match fs::statat(&self.directory, &self.name, flags) {
            Err(Errno::NOENT) => Ok(None),
            stat => Ok(Some(stat?)),
        }
    }
}

pub fn is_regular(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode).is_file()
}

pub fn is_same_file(one: &Stat, other: &Stat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

fn start_of(path: &Path) -> &'static str {
    if path.is_absolute() { "/" } else { "." }
}

/// Returns the names from the last to the first. A path that ends in a slash names a directory.
fn names_in(path: &Path) -> Vec<OsString> {
    let mut names = Vec::new();
    if path.as_os_str().as_bytes().ends_with(b"/") {
        names.push(".".into());
    }
    let parts = path.components().filter(|part| *part != Component::RootDir);
    names.extend(parts.rev().map(|part| part.as_os_str().to_owned()));
    names
}

#[cfg(target_os = "linux")]
mod system {
    use super::*;

    pub const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

    /// The owner and the target, if the entry is a link. Both come from one descriptor, so they are
    /// those of one link.
    pub fn read_link(entry: &Entry) -> io::Result<Option<(u32, OsString)>> {
        let link = match entry.open(OFlags::PATH) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            link => link?,
        };
        let stat = fs::fstat(&link)?;
        if !FileType::from_raw_mode(stat.st_mode).is_symlink() {
            return Ok(None);
        }
        let target = fs::readlinkat(&link, "", Vec::new())?;
        Ok(Some((
            stat.st_uid,
            OsStr::from_bytes(target.as_bytes()).into(),
        )))
    }

    pub fn is_in_proc(entry: &Entry) -> bool {
        fs::fstatfs(&entry.directory).is_ok_and(|it| it.f_type == fs::PROC_SUPER_MAGIC)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    pub const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

    pub fn read_link(entry: &Entry) -> io::Result<Option<(u32, OsString)>> {
        let is_link = |stat: &Stat| FileType::from_raw_mode(stat.st_mode).is_symlink();
        let Some(stat) = entry.stat()?.filter(is_link) else {
            return Ok(None);
        };
        let target = fs::readlinkat(&entry.directory, &entry.name, Vec::new())?;
        Ok(Some((
            stat.st_uid,
            OsStr::from_bytes(target.as_bytes()).into(),
        )))
    }

    pub fn is_in_proc(_: &Entry) -> bool {
        false
    }
}
