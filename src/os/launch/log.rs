//! The log of the new release. It is opened before the first signal, and not by name again after it.

use super::links;
use crate::os::{
    TAIL_SIZE,
    paths::{Entry, is_regular, is_same_file},
    read_at, users,
};
use rustix::{
    fs::{AtFlags, FileType, OFlags, Stat, fstat, fstatvfs, unlinkat},
    io::ioctl_fionbio,
    process::{Resource, getrlimit},
};
use std::{fs::File, io, path::Path, sync::Arc};

pub struct LogFile {
    pub writer: File,
    /// There is a reader only for a regular file that the user may read.
    reader: Option<File>,
    entry: Entry,
    was_created: bool,
}

impl LogFile {
    /// Keeps the `earlier` one, unless the path has come to lead to another file.
    pub fn open(path: &Path, earlier: Option<Arc<LogFile>>) -> io::Result<Arc<LogFile>> {
        let entry = links::find(path)?;
        let found = entry.stat()?;
        if let (Some(earlier), Some(found)) = (earlier, &found) {
            if is_same_file(&fstat(&earlier.writer)?, found) {
                return Ok(earlier);
            }
        }

        let writer = entry.open(OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)?;
        ioctl_fionbio(&writer, false)?;
        let stat = fstat(&writer)?;
        if is_regular(&stat) && links::may_be_planted(&stat, &fstat(&entry.directory)?) {
            return Err(io::Error::other(
                "it has several hard links, and another user may have made this one",
            ));
        }
        Ok(Arc::new(LogFile {
            reader: reader_of(&entry, &stat),
            writer,
            entry,
            was_created: found.is_none(),
        }))
    }

    /// Fails if the first line of the release could not be written.
    pub fn check_room(&self) -> io::Result<()> {
        let stat = fstat(&self.writer)?;
        if FileType::from_raw_mode(stat.st_mode).is_char_device() {
            // A device that takes nothing says so even to a write of no bytes.
            rustix::io::write(&self.writer, &[])?;
        }
        if !is_regular(&stat) {
            return Ok(());
        }

        let disk = fstatvfs(&self.writer)?;
        let free = if users::own() == 0 {
            disk.f_bfree
        } else {
            disk.f_bavail
        };
        // A file system with no fixed size shows no blocks at all.
        if free == 0 && disk.f_blocks > 0 {
            return Err(io::Error::other("its disk is full"));
        }
        let size_limit = getrlimit(Resource::Fsize).current;
        if size_limit.is_some_and(|limit| stat.st_size as u64 >= limit) {
            return Err(io::Error::other(
                "it has reached the limit on file size (ulimit -f)",
            ));
        }
        Ok(())
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.writer.metadata()?.len())
    }

    /// The last whole lines from `start` on, or from the beginning if the log has been cut since.
    pub fn tail(&self, start: u64) -> io::Result<Vec<u8>> {
        let Some(reader) = &self.reader else {
            return Ok(Vec::new());
        };
        let size = self.size()?;
        let start = if start > size { 0 } else { start };
        let from = start.max(size.saturating_sub(TAIL_SIZE as u64));
        let mut tail = read_at(reader, from, TAIL_SIZE as u64)?;
        if from > start {
            let first_line = memchr::memchr(b'\n', tail.trim_ascii_end());
            tail.drain(..first_line.map_or(0, |newline| newline + 1));
        }
        Ok(tail)
    }

    /// A restart that starts nothing leaves no empty log behind.
    pub fn remove_if_unused(&self) -> io::Result<()> {
        let stat = fstat(&self.writer)?;
        let named = self.entry.stat()?;
        let has_its_name = named.is_some_and(|it| is_same_file(&it, &stat));
        if self.was_created && stat.st_size == 0 && has_its_name {
            unlinkat(&self.entry.directory, &self.entry.name, AtFlags::empty())?;
        }
        Ok(())
    }
}

fn reader_of(entry: &Entry, log: &Stat) -> Option<File> {
    if !is_regular(log) {
        return None;
    }
    let reader = entry.open(OFlags::RDONLY).ok()?;
    is_same_file(&fstat(&reader).ok()?, log).then_some(reader)
}
