//! The log and the pid file of the new release.

use crate::{model::Pid, os::TAIL_SIZE};
use rustix::io::ioctl_fionbio;
use std::{
    fs::{self, File, OpenOptions, Permissions},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};
use tempfile::NamedTempFile;

/// A FIFO with no one at its other end must not hang the restart.
const NEVER_BLOCK: i32 = libc::O_NONBLOCK | libc::O_NOCTTY;

pub fn open_log(path: &Path) -> io::Result<File> {
    let log = OpenOptions::new()
        .append(true)
        .create(true)
        .custom_flags(NEVER_BLOCK)
        .open(path)?;
    ioctl_fionbio(&log, false)?;
    Ok(log)
}

pub fn try_log(path: &Path) -> io::Result<()> {
    let existed = path.exists();
    let is_empty = open_log(path)?.metadata()?.len() == 0;
    if !existed && is_empty {
        let _ = path.canonicalize().and_then(fs::remove_file);
    }
    Ok(())
}

/// The last whole lines from `start` on, or from the beginning if the log has been cut since.
pub fn read_end(path: &Path, start: u64) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Ok(Vec::new());
    }
    let start = if start > metadata.len() { 0 } else { start };
    let from = start.max(metadata.len().saturating_sub(TAIL_SIZE as u64));
    let mut log = OpenOptions::new()
        .read(true)
        .custom_flags(NEVER_BLOCK)
        .open(path)?;
    log.seek(SeekFrom::Start(from))?;
    let mut end = Vec::new();
    log.take(TAIL_SIZE as u64).read_to_end(&mut end)?;
    if from > start {
        let first_line = memchr::memchr(b'\n', end.trim_ascii_end());
        end.drain(..first_line.map_or(0, |newline| newline + 1));
    }
    Ok(end)
}

pub fn write_pidfile(path: &Path, pid: Pid) -> io::Result<()> {
    draft_pidfile(path, pid)?.persist(path)?;
    Ok(())
}

pub fn try_pidfile(path: &Path) -> io::Result<()> {
    const STICKY: u32 = 0o1000;
    let user = draft_pidfile(path, Pid::HIGHEST)?
        .as_file()
        .metadata()?
        .uid();
    let directory = fs::metadata(directory_of(path))?;
    let old = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        old => old?,
    };
    if directory.mode() & STICKY != 0 && ![0, directory.uid(), old.uid()].contains(&user) {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(())
}

fn draft_pidfile(path: &Path, pid: Pid) -> io::Result<NamedTempFile> {
    // Renaming over it would replace a device such as /dev/null.
    let is_other = fs::metadata(path).is_ok_and(|old| !old.is_file());
    if is_other || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut draft = NamedTempFile::with_prefix_in(".gracestop", directory_of(path))?;
    draft.write_all(format!("{pid}\n").as_bytes())?;
    draft
        .as_file()
        .set_permissions(Permissions::from_mode(0o644))?;
    Ok(draft)
}

fn directory_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}
