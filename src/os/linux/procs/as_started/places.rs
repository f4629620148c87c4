//! The directory in which a process was started, and the files of its streams.

use super::snapshot::{OpenFile, Snapshot};
use crate::{model::Escaped, programs::variables::LINK_OF_CHDIR};
use rustix::fs::FileType;
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

const NULL: &str = "/dev/null";

/// The kernel knows only where a process is now. PWD says where it was started, unless whatever started it
/// has changed the directory and not the variable.
pub fn directory(
    old: &Snapshot,
    args: &[OsString],
    variables: &BTreeMap<OsString, OsString>,
    has_daemonised: bool,
) -> Result<PathBuf, String> {
    let present = &old.directory.path;
    let variable = |name| variables.get(OsStr::new(name)).map(PathBuf::from);
    let named = variable(LINK_OF_CHDIR).or(variable("PWD"));
    let Some(named) = named.filter(|it| it.is_absolute()) else {
        return Ok(present.clone());
    };
    if old.directory.is_named_by(&named) {
        return Ok(named);
    }

    let is_link = |part: &Path| fs::symlink_metadata(part).is_ok_and(|it| it.is_symlink());
    let is_only_there = |path: &Path| named.join(path).exists() && !present.join(path).exists();
    let doubt = if named.ancestors().any(is_link) {
        "through a link that leads elsewhere now"
    } else if has_daemonised || args.iter().map(path_in).any(is_only_there) {
        "in another directory, by its PWD"
    } else {
        return Ok(present.clone());
    };
    let present = Escaped::of(present);
    Err(format!(
        "it runs in {present}, and was started {doubt}; say where to start it with --chdir DIR"
    ))
}

/// A path may be a word of its own, or the value in `--config=shop.conf`.
fn path_in(arg: &OsString) -> &Path {
    let value = arg.as_bytes().rsplit(|&byte| byte == b'=').next();
    Path::new(OsStr::from_bytes(value.unwrap_or_default()))
}

/// The new release reads /dev/null. That does for a terminal, which no service depends on.
pub fn check_input(old: &Snapshot) -> Result<(), String> {
    let Some(input) = &old.streams[0] else {
        return Ok(());
    };
    let path = input.path.to_string_lossy();
    let device = path.trim_end_matches(|it: char| it.is_ascii_digit());
    if [NULL, "/dev/pts/", "/dev/tty", "/dev/console"].contains(&device) {
        return Ok(());
    }
    Err(format!("its input is {}", kind_of(input)))
}

/// Returns the file of stdout, and that of stderr if it is another.
pub fn logs(old: &Snapshot) -> Result<(PathBuf, Option<PathBuf>), String> {
    let (log, error_log) = (log_of(&old.streams[1])?, log_of(&old.streams[2])?);
    let is_another = error_log != log;
    Ok((log, is_another.then_some(error_log)))
}

fn log_of(stream: &Option<OpenFile>) -> Result<PathBuf, String> {
    let Some(file) = stream.as_ref().filter(|it| !it.is_at(Path::new(NULL))) else {
        return Ok(NULL.into());
    };
    let place = if file.kind != FileType::RegularFile {
        kind_of(file).into()
    } else if file.is_at(&file.path) {
        return Ok(file.path.clone());
    } else {
        let path = Escaped::of(&file.path);
        format!("{path}, which has been deleted or is out of its user's reach")
    };
    Err(format!(
        "its output goes to {place}; name a file for it with --log FILE"
    ))
}

fn kind_of(file: &OpenFile) -> &'static str {
    match file.kind {
        FileType::Fifo => "a pipe",
        FileType::Socket => "a socket",
        FileType::CharacterDevice => "a terminal or another device",
        _ => "a file",
    }
}
