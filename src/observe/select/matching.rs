//! Whether the selectors hold for one process.

use crate::{
    model::{Containers, Fact, Fault, Pid, Process, Query, Role, Selector, User},
    observe::pinned::{Pinned, with_command},
    os::System,
    programs::kinds::is_comm_of,
};
use std::path::PathBuf;

/// A process, and whether the selectors hold for it.
pub struct Suspect {
    pub pinned: Pinned,
    pub matches: Fact<bool>,
}

impl Selector {
    fn holds(&self, system: &dyn System, process: &Process, query: &Query) -> Fact<bool> {
        match self {
            Selector::Pattern(pattern) => {
                let command = process.command.as_ref().map_err(Fault::clone)?;
                Ok(pattern.is_match(&command.joined()))
            }
            Selector::Names(names) => {
                first_decisive(true, names.iter().map(|name| process.is_named(name)))
            }
            Selector::Exes(paths) => match &process.exe {
                Some(exe) => Ok(paths.contains(exe)),
                None => query.runs_one_of(paths, system, process.pid),
            },
            Selector::Variables(entries) => match has_one_of(entries, system, process.pid) {
                Err(Fault::Hidden) if query.has_only_variables() => Ok(false),
                result => result,
            },
            Selector::Parents(pids) => Ok(pids.iter().any(|&pid| process.stat.parent == Some(pid))),
            Selector::Users(users) => Ok(users.contains(&User::Id(process.status.uid))),
            Selector::Dirs(dirs) => {
                let cwd = system.cwd(process.pid)?;
                Ok(dirs.iter().any(|dir| cwd.starts_with(dir)))
            }
            Selector::Older { age, at } => Ok(process.stat.start + *age < *at),
            // The search has made suspects only of the processes that these pick.
            Selector::Pids(_)
            | Selector::Pidfiles(_)
            | Selector::Ports(_)
            | Selector::Service(_) => Ok(true),
        }
    }
}

impl Query {
    /// The test of `--exe`. Where the executable is hidden and nothing else tells the service from
    /// its user's other processes, the kernel's name for it does.
    pub fn runs_one_of(&self, paths: &[PathBuf], system: &dyn System, pid: Pid) -> Fact<bool> {
        let tells_apart = |selector: &Selector| {
            let is_hidden_too = matches!(selector, Selector::Exes(_) | Selector::Variables(_));
            selector.role() != Role::Narrows && !is_hidden_too
        };
        match system.exe(pid) {
            Ok(exe) => Ok(paths.contains(&exe)),
            Err(Fault::Hidden)
                if !self.has(tells_apart) && !is_comm_of_one(paths, &system.stat(pid)?.comm) =>
            {
                Ok(false)
            }
            Err(fault) => Err(fault),
        }
    }

    /// Whether a suspect matches. One selector that does not hold settles it, even if another
    /// cannot be checked.
    pub fn holds(&self, system: &dyn System, process: &Process) -> Fact<bool> {
        if self.containers == Containers::Ignore && process.status.contained {
            return Ok(false);
        }
        if process.is_shortened() {
            return self.holds(system, &with_command(system, process)?);
        }
        let selectors = self.selectors.iter();
        first_decisive(false, selectors.map(|it| it.holds(system, process, self)))
    }
}

/// The test of `--env`.
pub fn has_one_of(entries: &[Vec<u8>], system: &dyn System, pid: Pid) -> Fact<bool> {
    let environment = system.environment(pid)?;
    let is_wanted = |entry: &[u8]| entries.iter().any(|wanted| wanted == entry);
    Ok(environment.entries().any(is_wanted))
}

/// Whether the kernel would have this name for a process that was started from one of the files.
pub fn is_comm_of_one(paths: &[PathBuf], comm: &[u8]) -> bool {
    let mut names = paths.iter().filter_map(|path| path.file_name());
    names.any(|name| is_comm_of(name.as_encoded_bytes(), comm))
}

/// `any` or `all` in three-valued logic: one `decisive` answer outweighs those that are unknown.
fn first_decisive(decisive: bool, results: impl Iterator<Item = Fact<bool>>) -> Fact<bool> {
    let mut unknown: Option<Fault> = None;
    for result in results {
        match result {
            Ok(result) if result == decisive => return Ok(decisive),
            result => unknown = unknown.or(result.err()),
        }
    }
    unknown.map_or(Ok(!decisive), Err)
}
