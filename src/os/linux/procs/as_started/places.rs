//! The directory in which a process was started, and the files of its streams.

use super::{
    origin::Origin,
    snapshot::{OpenFile, Snapshot},
};
use crate::{model::Escaped, programs::variables::LINK_OF_CHDIR};
use rustix::fs::FileType;
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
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
    origin: &Origin,
) -> Result<PathBuf, String> {
    let present = &old.directory.path;
    let variable = |name| variables.get(OsStr::new(name)).map(PathBuf::from);
    let named = variable(LINK_OF_CHDIR).or(variable("PWD"));
    let named = named.or(origin.directory_of_launcher.clone());
    let doubt = match named.filter(|it| it.is_absolute()) {
        Some(named) if old.directory.is_named_by(&named) => return Ok(named),
        Some(named) if named.ancestors().any(Path::is_symlink) => {
            "was started through a link that leads elsewhere now; say where to start it"
        }
        Some(named) if origin.has_daemonised || may_have_left(&named, present, args) => {
            "seems to have been started in another directory; name that other one"
        }
        None if origin.has_daemonised && present.parent().is_none() => {
            "has gone there as a daemon does; say where it was started"
        }
        _ => return Ok(present.clone()),
    };
    let present = Escaped::of(present);
    Err(format!(
        "it runs in {present}, and {doubt} with --chdir DIR"
    ))
}

/// The relative paths among its arguments tell best. With none, a directory close by may be the result of
/// `cd app`, which would fail from there, or of `mv shop shop.old`.
fn may_have_left(named: &Path, present: &Path, args: &[OsString]) -> bool {
    let paths = args.iter().map(path_in);
    let paths = Vec::from_iter(paths.filter(|it| it.is_relative() && it.file_name().is_some()));
    let has_a_path_in = |directory: &Path| paths.iter().any(|it| directory.join(it).exists());
    let is_below = named.parent().is_some() && present.starts_with(named);
    let is_close = is_below || present.parent() == named.parent();
    has_a_path_in(named) || is_close && !has_a_path_in(present)
}

/// `--chdir` does not change the arguments, so a full path among them would still lead to the old release.
pub fn check_move(old: &Snapshot, args: &[OsString], chosen: &Path) -> Result<(), String> {
    for path in args.iter().map(path_in) {
        let Ok(part) = path.strip_prefix(&old.directory.path) else {
            continue;
        };
        let counterpart = chosen.join(part).canonicalize();
        if counterpart.is_ok_and(|it| path.canonicalize().is_ok_and(|own| own != it)) {
            return Err("its arguments name files in its old directory".into());
        }
    }
    Ok(())
}

/// A path may be a word of its own, or the value in `--config=shop.conf`.
fn path_in(arg: &OsString) -> &Path {
    let value = arg.as_bytes().rsplit(|&byte| byte == b'=').next();
    Path::new(OsStr::from_bytes(value.unwrap_or_default()))
}

/// The new release reads /dev/null. That does for a terminal, which no service depends on.
pub fn check_input(old: &Snapshot, args: &[OsString]) -> Result<(), String> {
    let is_a_descriptor = |it: &Path| it.starts_with("/dev/fd") || it.starts_with("/proc/self/fd");
    let is_a_stream = |it: &Path| ["0", "1", "2"].iter().any(|fd| it.ends_with(fd));
    if args
        .iter()
        .map(path_in)
        .any(|it| is_a_descriptor(it) && !is_a_stream(it))
    {
        return Err("an argument names a file that it was handed open".into());
    }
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
