//! Narrowing all processes down to the few that are worth pinning and reading in full.

use super::{Criteria, Pattern, Process, Scope, pidfile::Pidfile, programs::is_comm_of, unreadable};
use crate::{
    model::{Fact, Fault, Inode, Note, Outcome, Pid, Port, Problem, file_name},
    os::{Sys, threads::filter_map},
};
use std::{collections::HashSet, sync::Arc};

/// Processes for which the exact selectors hold, and for which the others may.
#[derive(Default)]
pub struct Candidates {
    pub processes: Vec<Arc<Process>>,
    pub pidfiles: Vec<Pidfile>,
    pub warnings: Vec<Note>,
    /// What could not be seen, and so may be a match.
    pub unknowns: Vec<Problem>,
}

/// A command line makes a candidate if any of `patterns` matches it.
pub fn search(scope: &Scope, criteria: &Criteria, patterns: &[&Pattern]) -> Result<Candidates, Problem> {
    let system = scope.system;
    let mut found = Candidates::default();
    let mut picked: Option<Vec<Pid>> = Some(criteria.pids.clone()).filter(|pids| !pids.is_empty());
    let mut narrow = |mut pids: Vec<Pid>| {
        pids.retain(|pid| picked.as_ref().is_none_or(|picked| picked.contains(pid)));
        picked = Some(pids);
    };
    if !criteria.pidfiles.is_empty() {
        for path in &criteria.pidfiles {
            found.pidfiles.extend(Pidfile::read(path, &mut found.warnings)?);
        }
        narrow(found.pidfiles.iter().map(|pidfile| pidfile.pid).collect());
    }
    let mut sockets = HashSet::new();
    if !criteria.ports.is_empty() {
        sockets = listeners(system, &criteria.ports)?.into_iter().map(|(inode, _)| inode).collect();
        narrow(holders(system, &criteria.ports, &sockets, &mut found.unknowns)?);
    }
    let mut pids = match picked {
        Some(pids) => pids,
        None => filter_map(&all(system)?, |&pid| may_match(system, pid, criteria, patterns).then_some(pid)),
    };
    pids.sort_unstable();
    pids.dedup();

    // The first pass read processes that were not pinned, so nothing that it saw is relied on.
    let inspect = |pid| {
        let process = Process::inspect(system, pid, scope.commands)?;
        let closed = !sockets.is_empty() && system.sockets(pid, &sockets)?.is_empty();
        if closed { Err(Fault::Gone) } else { Ok(Arc::new(process)) }
    };
    for result in filter_map(&pids, |&pid| Some(inspect(pid).map_err(|fault| unreadable(pid, &fault)))) {
        match result {
            Ok(process) => found.processes.push(process),
            Err(gap) => found.unknowns.extend(gap),
        }
    }
    Ok(found)
}

fn all(system: Sys) -> Result<Vec<Pid>, Problem> {
    system.pids().map_err(|fault| Problem::unknown("list the processes", &fault))
}

/// This runs for every process on the machine, so it reads one file, or two for `--name`.
fn may_match(system: Sys, pid: Pid, criteria: &Criteria, patterns: &[&Pattern]) -> bool {
    let line = match system.command(pid) {
        Ok(command) => command.joined(),
        Err(Fault::Gone) => return false,
        Err(Fault::Hidden) => return !system.hides_processes(),
        Err(_) => return true,
    };
    if !patterns.is_empty() {
        return patterns.iter().any(|pattern| pattern.is_match(&line));
    }
    let any_name = |is: &dyn Fn(&[u8]) -> bool| criteria.names.iter().any(|name| is(name));
    any_name(&|name| memchr::memmem::find(&line, name).is_some())
        || match system.exe(pid) {
            Ok(exe) => any_name(&|name| name == file_name(exe.as_os_str().as_encoded_bytes())),
            Err(Fault::Failed(_)) => true,
            Err(_) => system.stat(pid).ok().is_none_or(|stat| any_name(&|name| is_comm_of(name, &stat.comm))),
        }
}

fn listeners(system: Sys, ports: &[Port]) -> Result<Vec<(Inode, Port)>, Problem> {
    let mut found = Vec::new();
    for port in ports {
        let sockets = system.listeners(port.protocol, Some(port.number));
        let sockets =
            sockets.map_err(|fault| Problem::unknown(format_args!("look up port {port}"), &fault))?;
        found.extend(sockets.iter().map(|socket| (socket.inode, socket.port)));
    }
    Ok(found)
}

fn holders(
    system: Sys,
    ports: &[Port],
    sockets: &HashSet<Inode>,
    unknowns: &mut Vec<Problem>,
) -> Result<Vec<Pid>, Problem> {
    if sockets.is_empty() {
        return Ok(Vec::new());
    }
    let held: Vec<(Pid, Fact<HashSet<Inode>>)> =
        filter_map(&all(system)?, |&pid| match system.sockets(pid, sockets) {
            Ok(held) if held.is_empty() => None,
            Err(Fault::Gone | Fault::Hidden) => None,
            held => Some((pid, held)),
        });
    // Asking again leaves out a socket that was closed during the search.
    let mut unowned = listeners(system, ports)?;
    unowned.retain(|(inode, _)| {
        sockets.contains(inode) && !held.iter().flat_map(|(_, held)| held).any(|held| held.contains(inode))
    });
    unowned.dedup_by_key(|(_, port)| *port);
    unknowns.extend(unowned.iter().map(|(_, port)| {
        let message =
            format!("port {port} is in use by a process that cannot be seen; run as its user or as root");
        Note::new("hidden", message).means(Outcome::Denied)
    }));
    Ok(held.into_iter().map(|(pid, _)| pid).collect())
}
