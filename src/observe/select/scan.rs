//! A brief look at every process, for the few that are worth pinning and reading in full.

use super::matching::has_one_of;
use crate::{
    model::{Code, Fact, Fault, Note, Pattern, Pid, Query, Selector},
    observe::pinned::ARGUMENTS,
    os::{Reader, System},
    programs::kinds::{file_name, is_comm_of},
};
use std::sync::Arc;

#[derive(PartialEq)]
pub enum Prefilter {
    None,
    NearMiss,
    /// `--env` stands alone, and this user may not read the environment.
    HiddenEnvironment,
    MayMatch,
}

#[derive(Default)]
pub struct Scan {
    pub promising: Vec<Pid>,
    pub near_misses: Vec<Pid>,
    pub warning: Option<Note>,
}

/// Under `hidepid`, a process that is hidden is passed over.
pub fn scan(
    reader: &Reader,
    query: &Arc<Query>,
    near: &[Pattern],
    pids: &[Pid],
    hidepid: bool,
) -> Scan {
    let mut scan = Scan::default();
    let query = Arc::clone(query);
    let near = near.to_vec();
    let results = reader.each(ARGUMENTS, pids, move |system, &pid| {
        prefilter(system, &query, &near, pid)
    });
    if results.contains(&Ok(Prefilter::HiddenEnvironment)) {
        let message = "--env could read only the environments of your own processes; \
                       run as root to cover the others";
        scan.warning = Some(Note::new(Code::Env, message));
    }

    for (&pid, result) in pids.iter().zip(results) {
        match result {
            Ok(Prefilter::None | Prefilter::HiddenEnvironment) | Err(Fault::Gone) => {}
            Err(Fault::Hidden) if hidepid => {}
            Ok(Prefilter::NearMiss) => scan.near_misses.push(pid),
            Ok(Prefilter::MayMatch) | Err(_) => scan.promising.push(pid),
        }
    }
    scan
}

/// `Prefilter::MayMatch` unless a selector cannot hold. It runs for every process, so it reads as
/// little as it can.
pub fn prefilter(
    system: &dyn System,
    query: &Query,
    near: &[Pattern],
    pid: Pid,
) -> Fact<Prefilter> {
    let mut line = Vec::new();
    if query.has(|selector| matches!(selector, Selector::Pattern(_) | Selector::Names(_))) {
        line = system.command(pid)?.joined();
    }
    for selector in &query.selectors {
        let may_hold = match selector {
            Selector::Pattern(pattern) => Ok(pattern.is_match(&line)),
            Selector::Names(names) => may_have_name(names, system, pid, &line),
            Selector::Exes(paths) => query.runs_one_of(paths, system, pid),
            Selector::Variables(entries) => match has_one_of(entries, system, pid) {
                Err(Fault::Hidden) if query.has_only_variables() => {
                    return Ok(Prefilter::HiddenEnvironment);
                }
                result => result,
            },
            // The other selectors are tested once the process is pinned.
            _ => Ok(true),
        };
        if matches!(may_hold, Ok(false) | Err(Fault::Gone)) {
            let is_near = near.iter().any(|pattern| pattern.is_match(&line));
            return Ok(if is_near {
                Prefilter::NearMiss
            } else {
                Prefilter::None
            });
        }
    }
    Ok(Prefilter::MayMatch)
}

fn may_have_name(names: &[Vec<u8>], system: &dyn System, pid: Pid, line: &[u8]) -> Fact<bool> {
    let is_in_line = |name: &Vec<u8>| memchr::memmem::find(line, name).is_some();
    if names.iter().any(is_in_line) {
        return Ok(true);
    }
    let comm = system.stat(pid)?.comm;
    if names.iter().any(|name| is_comm_of(name, &comm)) {
        return Ok(true);
    }
    match system.exe(pid) {
        Ok(exe) => {
            let exe = file_name(exe.as_os_str().as_encoded_bytes());
            Ok(names.iter().any(|name| name == exe))
        }
        Err(Fault::Hidden) => Ok(false),
        Err(fault) => Err(fault),
    }
}
