//! Finding out whether COMMAND can be run, without running it.

use crate::{
    model::Escaped,
    os::raw::{self, Setup},
    programs::{
        interpreters,
        interpreters::FileToRun,
        kinds::{SEARCH_PATH_FOR_SCRIPTS, SHELLS, file_name, is_among},
    },
};
use rustix::{
    fs::{Access, AtFlags, CWD, accessat},
    io::Errno,
};
use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs::{self, File, Metadata},
    io::{self, Read, Seek, SeekFrom},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// Where a command starts, and looks for programs.
#[derive(Clone)]
pub struct Place {
    directory: PathBuf,
    search_path: OsString,
}

impl Place {
    pub fn new(directory: &Path, variables: &BTreeMap<OsString, OsString>) -> Place {
        let search_path = variables.get(OsStr::new("PATH")).cloned();
        Place {
            directory: directory.into(),
            search_path: search_path.unwrap_or("/bin:/usr/bin".into()),
        }
    }

    fn of(&self, name: &[u8]) -> PathBuf {
        self.directory.join(OsStr::from_bytes(name))
    }

    /// Where a search of PATH looks for this name.
    fn in_path(&self, name: &[u8]) -> Vec<PathBuf> {
        let name = OsStr::from_bytes(name);
        let entries = env::split_paths(&self.search_path);
        entries
            .map(|it| self.directory.join(it).join(name))
            .collect()
    }
}

/// The file that a command names, if that and the files that it needs are there.
pub fn find(words: &[&[u8]], place: &Place) -> io::Result<PathBuf> {
    let path = executable(words[0], place)?;
    check_interpreter(&path, place)?;
    let (file, result) = match interpreters::file_to_run(words) {
        Some(FileToRun::Script(file)) => (file, check_script(&path, file, place)),
        Some(FileToRun::Jar(file)) => (file, check_jar(&place.of(file))),
        None => return Ok(path),
    };
    result.map_err(|error| about("its file", file, error))?;
    Ok(path)
}

fn check_script(interpreter: &Path, script: &[u8], place: &Place) -> io::Result<()> {
    let check = |path: &PathBuf| check_access(path, Access::READ_OK);
    // `sh` may be a link to bash.
    let interpreter = interpreter.canonicalize()?;
    let name = file_name(interpreter.as_os_str().as_bytes());
    let searches = is_among(SEARCH_PATH_FOR_SCRIPTS, name) && !script.contains(&b'/');
    if searches && place.in_path(script).iter().any(|it| check(it).is_ok()) {
        return Ok(());
    }
    let path = place.of(script);
    check(&path)?;
    // Other languages do not mind them. Opening a FIFO would block.
    if is_among(SHELLS, name) && path.is_file() {
        check_line_ending(&first_line(&path))?;
    }
    Ok(())
}

fn check_line_ending(line: &[u8]) -> io::Result<()> {
    if line.ends_with(b"\r") {
        return Err(io::Error::other("it has Windows line endings (CRLF)"));
    }
    Ok(())
}

/// The launcher of a JVM insists that a jar ends with the last record of a zip file. A jar inside
/// it has such a record too, which is why the place matters.
fn check_jar(path: &Path) -> io::Result<()> {
    const SIGNATURE: &[u8] = b"PK\x05\x06";
    /// The record's last two bytes give the length of a comment that follows.
    const RECORD: usize = 22;

    let size = regular_file(path)?.len();
    let mut jar = File::open(path)?;
    let longest = RECORD as u64 + u64::from(u16::MAX);
    jar.seek(SeekFrom::Start(size.saturating_sub(longest)))?;
    let mut end = Vec::new();
    jar.read_to_end(&mut end)?;

    let is_last_record = |start: usize| match end[start..].split_first_chunk::<RECORD>() {
        Some(([.., low, high], comment)) => {
            usize::from(u16::from_le_bytes([*low, *high])) == comment.len()
        }
        None => false,
    };
    if memchr::memmem::find_iter(&end, SIGNATURE).any(is_last_record) {
        return Ok(());
    }
    Err(io::Error::other(
        "it is not a whole jar, as after an unfinished copy",
    ))
}

/// Lets the kernel load it. Only that shows a missing loader, a file that is still being written,
/// or a program for another kind of machine.
pub fn try_to_load(path: &Path, setup: Setup) -> io::Result<()> {
    let Err(error) = raw::load_without_running(path, setup) else {
        return Ok(());
    };
    match error.raw_os_error() {
        // Tracing is forbidden here, so there is no trial.
        Some(libc::EPERM) => Ok(()),
        // A text with no #! line is given to the shell.
        Some(libc::ENOEXEC) if !first_line(path).contains(&0) => Ok(()),
        Some(libc::ENOENT) => Err(io::Error::other(
            "its loader is missing; was it built for another system?",
        )),
        _ => Err(error),
    }
}

/// Whether the program has a user, a group or capabilities of its own, which only root's tracer leaves it.
pub fn is_privileged(name: &[u8], place: &Place) -> io::Result<bool> {
    Ok(raw::gains_rights(executable(name, place)?.as_path()))
}

pub fn executable(name: &[u8], place: &Place) -> io::Result<PathBuf> {
    let path = place.of(name);
    if name.contains(&b'/') {
        check_executable(&path)?;
        return Ok(path);
    }
    let mut candidates = place.in_path(name).into_iter();
    let found = candidates.find(|path| check_executable(path).is_ok());
    found.ok_or_else(|| {
        io::Error::other(if path.is_file() {
            "it is not in PATH; put ./ before a file in this directory"
        } else if name.contains(&b' ') {
            "it is not in PATH; give its arguments as words of their own, or use sh -c"
        } else {
            "it is not in PATH"
        })
    })
}

fn check_executable(path: &Path) -> io::Result<()> {
    regular_file(path)?;
    check_access(path, Access::EXEC_OK)
}

/// Checks with the effective ids, which are those of `--as`.
fn check_access(path: &Path, access: Access) -> io::Result<()> {
    match accessat(CWD, path, access, AtFlags::EACCESS) {
        // A check with the effective ids takes Linux 5.8, and a container's profile may forbid it.
        Err(Errno::NOSYS | Errno::PERM) if access == Access::READ_OK => File::open(path).map(drop),
        // This asks with root's real ids, and `try_to_load` then asks with the user's.
        Err(Errno::NOSYS | Errno::PERM) => Ok(rustix::fs::access(path, access)?),
        result => Ok(result?),
    }
}

fn regular_file(path: &Path) -> io::Result<Metadata> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(metadata)
}

fn check_interpreter(path: &Path, place: &Place) -> io::Result<()> {
    let line = first_line(path);
    let Some(line) = line.strip_prefix(b"#!") else {
        return Ok(());
    };
    check_line_ending(line)?;
    let mut words = line
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    let Some(interpreter) = words.next() else {
        return Ok(());
    };
    check_executable(&place.of(interpreter))
        .map_err(|error| about("its interpreter", interpreter, error))?;

    let is_name = |word: &&[u8]| !word.starts_with(b"-") && !word.contains(&b'=');
    match words.next().filter(is_name) {
        Some(name) if file_name(interpreter) == b"env" => executable(name, place)
            .map(drop)
            .map_err(|error| about("its interpreter", name, error)),
        _ => Ok(()),
    }
}

/// Reads as much of the line as the kernel does. A program need not be readable, and then this is empty.
pub fn first_line(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    start.truncate(memchr::memchr(b'\n', &start).unwrap_or(start.len()));
    start
}

fn about(what: &str, name: &[u8], error: io::Error) -> io::Error {
    io::Error::other(format!("{what} {}: {error}", Escaped(name)))
}
