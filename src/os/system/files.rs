//! The files and users that the command line names.

use crate::{
    model::{Fact, Fault},
    os::{
        launch::program,
        paths::{Entry, is_regular},
        users,
    },
};
use rustix::fs::OFlags;
use std::{
    fs,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

pub trait Files {
    /// A regular file of `limit` bytes at most, or `None` if there is no such path.
    fn small_file(&self, path: &Path, limit: u64) -> Fact<Option<SmallFile>> {
        match read_small(path, limit) {
            Ok(file) => Ok(Some(file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(Fault::Hidden),
            Err(error) => Err(Fault::Failed(error.to_string())),
        }
    }

    /// The paths that match a shell's pattern.
    fn matching(&self, pattern: &Path) -> Vec<PathBuf> {
        let paths = glob::glob(&pattern.to_string_lossy()).into_iter().flatten();
        paths.flatten().collect()
    }

    /// Why this program could not be run, if that shows without running it.
    fn why_it_cannot_run(&self, program: &Path) -> Option<String> {
        let place = program::Place::new(Path::new("."), &std::env::vars_os().collect());
        let error = program::find(&[program.as_os_str().as_encoded_bytes()], &place).err()?;
        Some(error.to_string())
    }

    /// `None` unless it is a regular file.
    fn owner_of(&self, path: &Path) -> Option<u32> {
        let metadata = fs::metadata(path).ok()?;
        metadata.is_file().then(|| metadata.uid())
    }

    /// The path with its links resolved, and what is there.
    fn resolve(&self, path: &Path) -> Fact<(PathBuf, FileKind)> {
        let resolved = resolve_links(path).map_err(|error| Fault::Failed(error.to_string()))?;
        let kind = match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => FileKind::Directory,
            Ok(_) => FileKind::Other,
            Err(_) => FileKind::Missing,
        };
        Ok((resolved, kind))
    }

    /// Whether the path goes through a link to something that is missing.
    fn is_dangling(&self, path: &Path) -> bool {
        resolve_links(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    fn own_user(&self) -> u32 {
        users::own()
    }

    fn user_id(&self, name: &str) -> Option<u32> {
        users::id(name)
    }

    /// The name is already escaped.
    fn user_name(&self, uid: u32) -> String {
        users::Names::default().of(uid)
    }
}

/// A file's device and inode.
pub type FileId = (u64, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Missing,
    Directory,
    Other,
}

pub struct SmallFile {
    pub id: FileId,
    pub content: Vec<u8>,
    /// The owners of the file, and of the symbolic link to it if there is one. Root gets those of every
    /// link on the way.
    pub owners: Vec<u32>,
    pub world_writable: bool,
    /// The time since the file was last written.
    pub age: Duration,
    /// How far that time lies in the future.
    pub ahead: Duration,
}

/// Anything but a regular file is not even opened: a FIFO would block, and opening a device can act
/// on it.
pub fn read_small(path: &Path, limit: u64) -> io::Result<SmallFile> {
    let mut owners = vec![fs::symlink_metadata(path)?.uid()];
    let entry = Entry::find(path, |link| {
        if users::own() == 0 {
            owners.push(link.owner);
        }
        Ok(())
    })?;
    if !is_regular(&entry.stat()?.ok_or(io::ErrorKind::NotFound)?) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = entry.open(OFlags::RDONLY)?;
    let mut content = Vec::new();
    (&file).take(limit).read_to_end(&mut content)?;
    let metadata = file.metadata()?;
    if metadata.len() > limit {
        return Err(io::Error::other(format!("it is larger than {limit} bytes")));
    }
    let (age, ahead) = match metadata.modified()?.elapsed() {
        Ok(age) => (age, Duration::ZERO),
        Err(future) => (Duration::ZERO, future.duration()),
    };
    owners.push(metadata.uid());
    Ok(SmallFile {
        id: (metadata.dev(), metadata.ino()),
        content,
        owners,
        world_writable: metadata.mode() & 0o002 != 0,
        age,
        ahead,
    })
}

/// Resolves symbolic links as far as the path exists: a service may run in a release directory
/// that has been deleted. A dangling link is an error, since it no longer says what was meant.
fn resolve_links(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let exists = |part: &&Path| {
        !fs::symlink_metadata(part).is_err_and(|e| e.kind() == io::ErrorKind::NotFound)
    };
    let existing = path.ancestors().find(exists).unwrap_or(&path);
    let missing = path.strip_prefix(existing).map_err(io::Error::other)?;
    Ok(existing.canonicalize()?.join(missing))
}
