//! The file of `--write-pidfile`. It is replaced in one step, so a reader never sees half of it.

use super::links;
use crate::os::{
    paths::{Entry, is_regular},
    random, users,
};
use rustix::fs::{self, AtFlags, Mode, OFlags};
use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

pub fn remove(path: &Path) -> io::Result<()> {
    let entry = links::find(path)?;
    fs::unlinkat(&entry.directory, &entry.name, AtFlags::empty())?;
    Ok(())
}

pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let entry = links::find(path)?;
    let draft = Draft::beside(&entry, content)?;
    fs::renameat(&entry.directory, &draft.name, &entry.directory, &entry.name)?;
    Ok(())
}

/// Tries all of `write` but its last step.
pub fn rehearse(path: &Path) -> io::Result<()> {
    let entry = links::find(path)?;
    Draft::beside(&entry, b"4194304\n")?;

    let directory = fs::fstat(&entry.directory)?;
    let is_sticky = Mode::from_raw_mode(directory.st_mode).contains(Mode::SVTX);
    let may_replace = |owner| [0, directory.st_uid, owner].contains(&users::own());
    if is_sticky && entry.stat()?.is_some_and(|old| !may_replace(old.st_uid)) {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(())
}

/// The new content under a name of its own, which is removed on drop.
struct Draft<'a> {
    entry: &'a Entry,
    name: String,
}

impl Draft<'_> {
    fn beside<'a>(entry: &'a Entry, content: &[u8]) -> io::Result<Draft<'a>> {
        // Renaming over it would replace a device such as /dev/null.
        if entry.stat()?.is_some_and(|old| !is_regular(&old)) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let name = format!(".gracestop{:016x}", random());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(0o644);
        let mut file = File::from(fs::openat(&entry.directory, &name, flags, mode)?);
        let draft = Draft { entry, name };
        file.write_all(content)?;
        // The umask has no say in who may read it.
        fs::fchmod(&file, mode)?;
        Ok(draft)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = fs::unlinkat(&self.entry.directory, &self.name, AtFlags::empty());
    }
}
