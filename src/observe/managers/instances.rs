//! The managers that run on this host, and the way to each.

use crate::{
    model::{CommandLine, Fault, Instance, Pid, Problem, Socket},
    observe::{
        context::Context,
        net::owners::Owners,
        pinned::{ARGUMENTS, Inspected, Pinned, inspect_one},
        select::resolve::resolve_path,
    },
    os::{FileKind, Sockets, System},
    programs::{
        clients::Clues,
        kinds::is_among,
        managers::{MANAGERS, Manager},
    },
};
use std::{path::Path, sync::Arc};

/// `key` leaves out the other kinds of manager. A manager that this user has no way to is an error.
pub fn instances(
    context: &Context,
    key: Option<&str>,
) -> Result<Vec<Result<Instance, Problem>>, Problem> {
    let reader = context.reader;
    let (mut processes, unread) = suspects(context)?;
    processes.retain(|process| !process.status.contained);
    processes.sort_by_key(|process| (process.stat.start, process.pid));

    let owners = Owners::read(reader, &processes);
    let listeners = reader.sockets(Sockets::UnixListeners, None);
    let mut found = Vec::from_iter(unread.map(Err));
    for process in &processes {
        let Ok(Some(manager)) = Manager::of(process) else {
            continue;
        };
        let (name, Some(client)) = (manager.name, &manager.client) else {
            continue;
        };
        if key.is_some_and(|key| key != client.key) || is_an_impostor(process, manager) {
            continue;
        }

        let is_own = |it: &&Socket| owners.owner(it) == Some(process.pid);
        let own = listeners.iter().flatten().filter(is_own);
        let sockets = Vec::from_iter(own.filter_map(|it| Some(it.port.path()?.into())));
        if sockets.is_empty() && is_a_new_child(process, &processes) {
            continue;
        }

        let args = process.command.iter().flat_map(CommandLine::args);

        let clues = Clues {
            args: args
                .map(|arg| String::from_utf8_lossy(arg).into())
                .collect(),
            directory: reader.directory_of(process.pid).ok(),
            sockets,
            user: process.status.uid,
            is_init: process.pid == Pid::INIT,
        };
        let Some(mut route) = (client.route)(&clues) else {
            // The way to it may be among what could not be read.
            let mut unread = owners.unread().filter(|&(pid, _)| pid == process.pid);
            let fault = match (&clues.directory, &listeners) {
                (None, _) => Some(&Fault::Hidden),
                (_, Err(fault)) => Some(fault),
                _ => unread.next().map(|(_, fault)| fault),
            };
            let what = format!("ask {name} ({})", process.pid);
            found.extend(fault.map(|fault| Err(Problem::unknown(what, fault))));
            continue;
        };
        let is_a_file =
            |path: &Path| matches!(resolve_path(reader, path), Ok((_, FileKind::Other)));
        route.settings.take_if(|(_, path)| !is_a_file(path));

        found.push(Ok(Instance {
            name,
            client,
            process: Arc::clone(&process.process),
            route,
        }));
    }

    if reader.one("the list", |system| system.hides_processes()) == Ok(true) {
        let what = "see the managers of other users (hidepid)";
        found.push(Err(Problem::unknown(what, &Fault::Hidden)));
    }
    Ok(found)
}

/// The processes that may be managers, and why there may be more.
fn suspects(context: &Context) -> Result<(Vec<Pinned>, Option<Problem>), Problem> {
    let pids = context.all_pids()?;
    let mut processes = Vec::new();
    let mut unread = None;
    let reads = context.reader.each(ARGUMENTS, &pids, suspect);
    for (pid, read) in pids.iter().zip(reads) {
        match read {
            Ok(process) => processes.extend(process),
            Err(fault) if fault.is_failure() => {
                let what = format!("tell whether process {pid} is a manager");
                unread = Some(Problem::unknown(what, &fault));
            }
            Err(_) => {}
        }
    }
    Ok((processes, unread))
}

/// This runs for every process, and pins only the likely ones. systemd is started as `init`.
fn suspect(system: &dyn System, &pid: &Pid) -> Inspected {
    if !names_a_manager(&system.command(pid)?) && pid != Pid::INIT {
        return Ok(None);
    }
    match inspect_one(system, pid, true)? {
        Some(process) => process.command.clone().map(|_| Some(process)),
        None => Ok(None),
    }
}

/// Anyone can start a setuid program under a manager's name, and its arguments would then steer a
/// client that runs as root.
fn is_an_impostor(process: &Pinned, manager: &Manager) -> bool {
    let program = process.program();
    let is_genuine = is_among(manager.programs, program) || is_among(manager.interpreters, program);
    process.exe.is_some() && !is_genuine
}

/// A manager's fork has the manager's arguments until it runs its program, and its name for a
/// moment longer.
fn is_a_new_child(process: &Pinned, managers: &[Pinned]) -> bool {
    let mut managers = managers.iter();
    let parent = managers.find(|it| Some(it.pid) == process.stat.parent);
    let (Some(parent), Ok(command)) = (parent, &process.command) else {
        return false;
    };
    parent.command == process.command || !names_a_manager(command)
}

fn names_a_manager(command: &CommandLine) -> bool {
    let line = command.joined();
    let mut programs = MANAGERS.iter().flat_map(|manager| manager.programs);
    programs.any(|program| memchr::memmem::find(&line, program.as_bytes()).is_some())
}
