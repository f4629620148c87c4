//! Narrowing all processes down to the few that are worth pinning and reading in full.

use super::{
    Pattern, Pinned, Query, Scope, Selector,
    pidfile::Pidfile,
    pinned::{ARGUMENTS, inspect},
    ports::Listeners,
};
use crate::{
    model::{Fault, Note, Pid, Problem, Unknown, file_name, programs::is_comm_of},
    os::{Procs, Reader},
};
use std::sync::Arc;

/// Processes for which the exact selectors hold, and for which the others may.
#[derive(Default)]
pub struct Candidates {
    pub processes: Vec<Pinned>,
    /// Those that only a variant of PATTERN matches. They have not been read any further.
    pub near_misses: Vec<Pid>,
    pub pidfiles: Vec<Pidfile>,
    /// Whether the search could not see other users' processes.
    pub hidepid: bool,
    pub warnings: Vec<Note>,
    pub unknowns: Vec<Unknown>,
}

pub fn search(
    reader: &Reader,
    scope: &Scope,
    variants: &[(&str, Pattern)],
) -> Result<Candidates, Problem> {
    let mut found = Candidates::default();
    let mut listeners = None;
    let mut picked: Option<Vec<Pid>> = None;
    for selector in &scope.query.selectors {
        let mut pids = match selector {
            Selector::Pids(pids) => pids.clone(),
            Selector::Pidfiles(paths) => {
                for path in paths {
                    found
                        .pidfiles
                        .extend(Pidfile::read(reader, path, &mut found.warnings)?);
                }
                found.pidfiles.iter().map(|pidfile| pidfile.pid).collect()
            }
            Selector::Ports(ports) => listeners
                .insert(Listeners::on(reader, ports)?)
                .holders(reader, &mut found.unknowns)?,
            Selector::Pattern(_) | Selector::Names(_) | Selector::Users(_) | Selector::Dirs(_) => {
                continue;
            }
        };
        if let Some(earlier) = &picked {
            pids.retain(|pid| earlier.contains(pid));
        }
        picked = Some(pids);
    }
    let mut pids = match picked {
        Some(pids) => pids,
        None => scan(reader, &scope.query, variants, &mut found)?,
    };
    pids.sort_unstable();
    pids.dedup();

    // Those reads were of processes that were not pinned, so nothing that they saw is relied on.
    for (&pid, inspected) in pids
        .iter()
        .zip(inspect(reader, &pids, scope.query.needs_commands()))
    {
        match inspected {
            Ok(pinned) => found.processes.extend(pinned),
            Err(fault) => found.unknowns.push(Unknown::process(pid, &fault)),
        }
    }
    if let Some(listeners) = listeners {
        listeners.keep_holders(reader, &mut found.processes, &mut found.unknowns);
    }
    Ok(found)
}

pub fn all_pids(reader: &Reader) -> Result<Vec<Pid>, Problem> {
    let pids = reader.one("the list", |procs| procs.pids());
    pids.map_err(|fault| Problem::unknown("list the processes", &fault))
}

#[derive(PartialEq)]
enum Chance {
    None,
    NearMiss,
    MayMatch,
}

/// Looks briefly at every process on the machine, and returns those that may match.
fn scan(
    reader: &Reader,
    query: &Arc<Query>,
    variants: &[(&str, Pattern)],
    found: &mut Candidates,
) -> Result<Vec<Pid>, Problem> {
    let listed = reader.one("the list", |procs| {
        Ok((procs.pids()?, procs.hides_processes()?))
    });
    let (pids, hidepid) = listed.map_err(|fault| Problem::unknown("list the processes", &fault))?;
    found.hidepid = hidepid;

    let query = Arc::clone(query);
    let variants: Vec<Pattern> = variants
        .iter()
        .map(|(_, pattern)| pattern.clone())
        .collect();
    let chances = reader.each(ARGUMENTS, &pids, move |procs, &pid| {
        let line = procs.command(pid)?.joined();
        Ok(
            if query
                .selectors
                .iter()
                .all(|selector| may_hold(selector, procs, pid, &line))
            {
                Chance::MayMatch
            } else if variants.iter().any(|variant| variant.is_match(&line)) {
                Chance::NearMiss
            } else {
                Chance::None
            },
        )
    });

    let mut candidates = Vec::new();
    for (pid, chance) in pids.into_iter().zip(chances) {
        match chance {
            Ok(Chance::None) | Err(Fault::Gone) => {}
            Err(Fault::Hidden) if hidepid => {}
            Ok(Chance::NearMiss) => found.near_misses.push(pid),
            Ok(Chance::MayMatch) | Err(_) => candidates.push(pid),
        }
    }
    Ok(candidates)
}

/// False only if the selector cannot hold. It runs for every process, so it reads one file at most.
fn may_hold(selector: &Selector, procs: &dyn Procs, pid: Pid, line: &[u8]) -> bool {
    match selector {
        Selector::Pattern(pattern) => pattern.is_match(line),
        Selector::Names(names) => may_have_name(names, procs, pid, line),
        Selector::Users(_) | Selector::Dirs(_) => true,
        Selector::Pids(_) | Selector::Pidfiles(_) | Selector::Ports(_) => true,
    }
}

fn may_have_name(names: &[Vec<u8>], procs: &dyn Procs, pid: Pid, line: &[u8]) -> bool {
    if names
        .iter()
        .any(|name| memchr::memmem::find(line, name).is_some())
    {
        return true;
    }
    match procs.exe(pid) {
        Ok(exe) => names
            .iter()
            .any(|name| name == file_name(exe.as_os_str().as_encoded_bytes())),
        Err(fault) if fault.is_failure() => true,
        Err(_) => match procs.stat(pid) {
            Ok(stat) => names.iter().any(|name| is_comm_of(name, &stat.comm)),
            Err(_) => true,
        },
    }
}
