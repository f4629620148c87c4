//! Checking the selectors' values, and putting them in the form in which they are compared.

use crate::{
    model::{
        Code, Escaped, Fact, Fault, Note, Outcome, Pid, Problem, Query, Selector, User,
        duration::FOREVER,
    },
    os::{FileKind, Reader},
};
use std::path::{Path, PathBuf};

pub fn resolve(reader: &Reader, query: &Query, warnings: &mut Vec<Note>) -> Result<Query, Problem> {
    // A directory service or an automounter may take its time.
    let reader = reader.with_timeout(FOREVER);
    let mut query = query.clone();
    for selector in &mut query.selectors {
        resolve_one(&reader, selector, warnings)?;
    }
    Ok(query)
}

fn resolve_one(
    reader: &Reader,
    selector: &mut Selector,
    warnings: &mut Vec<Note>,
) -> Result<(), Problem> {
    match selector {
        Selector::Pattern(pattern) => {
            if let Some(note) = pattern.too_broad() {
                return Err(note.means(Outcome::Refused));
            }
        }
        Selector::Users(users) => {
            for user in users {
                if let User::Name(name) = user {
                    *user = User::Id(user_id(reader, name)?);
                }
            }
        }
        Selector::Dirs(dirs) => {
            for dir in dirs {
                *dir = directory(reader, dir, warnings)?;
            }
        }
        Selector::Exes(paths) => {
            for path in paths.clone() {
                paths.push(executable(reader, &path, warnings)?);
            }
        }
        Selector::Parents(parents) if parents.contains(&Pid::INIT) => {
            let message = "--parent 1 would select every daemon and orphan; name the service";
            return Err(Note::new(Code::BroadParent, message).means(Outcome::Refused));
        }
        Selector::Older { at, .. } => *at = reader.clock(),
        _ => {}
    }
    Ok(())
}

fn user_id(reader: &Reader, name: &str) -> Result<u32, Problem> {
    let owned = name.to_owned();
    let id = reader.one("the user", move |system| Ok(system.user_id(&owned)));
    id.ok().flatten().ok_or_else(|| {
        let name = Escaped::of(name);
        let message = format!("there is no user named '{name}'; give a known name or a number");
        Note::new(Code::UnknownUser, message).means(Outcome::Error)
    })
}

fn directory(reader: &Reader, dir: &Path, warnings: &mut Vec<Note>) -> Result<PathBuf, Problem> {
    let note = |what: &str| Note::new(Code::Cwd, format!("--cwd {}: {what}", Escaped::of(dir)));
    let failed = |fault: Fault| note(&fault.to_string()).means(Outcome::Error);
    let (resolved, kind) = resolve_path(reader, dir).map_err(failed)?;
    if kind != FileKind::Directory {
        let what = "no such directory; only a process in a deleted one can match";
        warnings.push(note(what));
    }
    Ok(resolved)
}

fn executable(reader: &Reader, path: &Path, warnings: &mut Vec<Note>) -> Result<PathBuf, Problem> {
    let note = |what: &str| Note::new(Code::Exe, format!("--exe {}: {what}", Escaped::of(path)));
    let failed = |fault: Fault| note(&fault.to_string()).means(Outcome::Error);
    let (resolved, kind) = resolve_path(reader, path).map_err(failed)?;
    if kind == FileKind::Directory {
        let what = "it is a directory; give the program's own path";
        return Err(note(what).means(Outcome::Error));
    }
    if kind == FileKind::Missing {
        let what = "no such file; only a process that runs a deleted one can match";
        warnings.push(note(what));
    }
    Ok(resolved)
}

pub fn resolve_path(reader: &Reader, path: &Path) -> Fact<(PathBuf, FileKind)> {
    let path = path.to_owned();
    reader.one("the path", move |system| system.resolve(&path))
}
