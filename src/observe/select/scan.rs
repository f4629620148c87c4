//! A brief look at every process, for the few that are worth pinning and reading in full.

use super::{matching::has_one_of, search::Search};
use crate::{
    model::{Fact, Fault, Note, Pattern, Pid, Query, Selector},
    observe::pinned::ARGUMENTS,
    os::{Procs, Reader},
    programs::kinds::{file_name, is_comm_of},
};
use std::sync::Arc;

#[derive(PartialEq)]
pub enum Chance {
    None,
    NearMiss,
    /// `--env` stands alone, and this user may not read the environment.
    HiddenEnvironment,
    MayMatch,
}

/// Returns the processes that may match, and notes in `search` what it has seen of the others.
pub fn scan(
    reader: &Reader,
    query: &Arc<Query>,
    near: &[Pattern],
    pids: &[Pid],
    search: &mut Search,
) -> Vec<Pid> {
    let query = Arc::clone(query);
    let near = near.to_vec();
    let chances = reader.each(ARGUMENTS, pids, move |procs, &pid| {
        chance(procs, &query, &near, pid)
    });
    if chances.contains(&Ok(Chance::HiddenEnvironment)) {
        let message = "--env could read only the environments of your own processes; \
                       run as root to cover the others";
        search.warnings.push(Note::new("env", message));
    }

    let mut promising = Vec::new();
    for (&pid, chance) in pids.iter().zip(chances) {
        match chance {
            Ok(Chance::None | Chance::HiddenEnvironment) | Err(Fault::Gone) => {}
            Err(Fault::Hidden) if search.hidepid => {}
            Ok(Chance::NearMiss) => search.near_misses.push(pid),
            Ok(Chance::MayMatch) | Err(_) => promising.push(pid),
        }
    }
    promising
}

/// `Chance::MayMatch` unless a selector cannot hold. It runs for every process, so it reads as
/// little as it can.
pub fn chance(procs: &dyn Procs, query: &Query, near: &[Pattern], pid: Pid) -> Fact<Chance> {
    let mut line = Vec::new();
    if query.has(|selector| matches!(selector, Selector::Pattern(_) | Selector::Names(_))) {
        line = procs.command(pid)?.joined();
    }
    for selector in &query.selectors {
        let may_hold = match selector {
            Selector::Pattern(pattern) => Ok(pattern.is_match(&line)),
            Selector::Names(names) => may_have_name(names, procs, pid, &line),
            Selector::Exes(paths) => query.runs_one_of(paths, procs, pid),
            Selector::Variables(entries) => match has_one_of(entries, procs, pid) {
                Err(Fault::Hidden) if query.has_only_variables() => {
                    return Ok(Chance::HiddenEnvironment);
                }
                answer => answer,
            },
            Selector::Users(_) | Selector::Dirs(_) | Selector::Older { .. } => Ok(true),
            Selector::Pids(_)
            | Selector::Pidfiles(_)
            | Selector::Ports(_)
            | Selector::Parents(_) => Ok(true),
        };
        if matches!(may_hold, Ok(false) | Err(Fault::Gone)) {
            let is_near = near.iter().any(|pattern| pattern.is_match(&line));
            return Ok(if is_near {
                Chance::NearMiss
            } else {
                Chance::None
            });
        }
    }
    Ok(Chance::MayMatch)
}

fn may_have_name(names: &[Vec<u8>], procs: &dyn Procs, pid: Pid, line: &[u8]) -> Fact<bool> {
    let is_in_line = |name: &Vec<u8>| memchr::memmem::find(line, name).is_some();
    if names.iter().any(is_in_line) {
        return Ok(true);
    }
    let comm = procs.stat(pid)?.comm;
    if names.iter().any(|name| is_comm_of(name, &comm)) {
        return Ok(true);
    }
    match procs.exe(pid) {
        Ok(exe) => {
            let exe = file_name(exe.as_os_str().as_encoded_bytes());
            Ok(names.iter().any(|name| name == exe))
        }
        Err(Fault::Hidden) => Ok(false),
        Err(fault) => Err(fault),
    }
}
