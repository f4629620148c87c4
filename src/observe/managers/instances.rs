//! The managers that run on this host, and the way to each.

use crate::{
    model::{CommandLine, Fact, Fault, Instance, Pid, Problem},
    observe::{
        context::Context,
        net::owners::Owners,
        pinned::{ARGUMENTS, Pinned, inspect},
        select::resolve::resolve_path,
    },
    os::{FileKind, Sockets, System},
    programs::{
        clients::Clues,
        kinds::is_among,
        managers::{MANAGERS, Manager},
    },
};
use std::sync::Arc;

/// `key` leaves out the other kinds. One that this user has no way to is an error.
pub fn instances(
    context: &Context,
    key: Option<&str>,
) -> Result<Vec<Result<Instance, Problem>>, Problem> {
    let reader = context.reader;
    let (mut processes, unread) = candidates(context)?;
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

        let own = listeners
            .iter()
            .flatten()
            .filter(|it| owners.owner(it) == Some(process.pid));
        let sockets = Vec::from_iter(own.filter_map(|it| Some(it.port.path()?.into())));
        if sockets.is_empty() && is_a_new_child(process, &processes) {
            continue;
        }

        let clues = Clues {
            sockets,
            ..clues(context, process)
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
        route
            .settings
            .take_if(|(_, path)| !matches!(resolve_path(reader, path), Ok((_, FileKind::Other))));

        found.push(Ok(Instance {
            name,
            client,
            process: Arc::clone(&process.process),
            route,
        }));
    }

    if reader.one("the list", |system| system.hides_processes()) == Ok(true) {
        found.push(Err(Problem::unknown(
            "see the managers of other users (hidepid)",
            &Fault::Hidden,
        )));
    }
    Ok(found)
}

/// The processes that may be managers, and why there may be more.
fn candidates(context: &Context) -> Result<(Vec<Pinned>, Option<Problem>), Problem> {
    let mut unread = None;
    let mut note = |pid: Pid, fault: Fault| {
        if fault.is_failure() {
            unread = Some(Problem::unknown(
                format_args!("tell whether process {pid} is a manager"),
                &fault,
            ));
        }
    };
    let all = context.all_pids()?;
    let answers = context.reader.each(ARGUMENTS, &all, |system, &pid| {
        may_be_a_manager(system, pid)
    });
    let mut pids = Vec::new();
    for (&pid, answer) in all.iter().zip(answers) {
        match answer {
            Ok(is_likely) => pids.extend(is_likely.then_some(pid)),
            Err(fault) => note(pid, fault),
        }
    }
    let mut processes = Vec::new();
    for (&pid, inspected) in pids.iter().zip(inspect(context.reader, &pids, true)) {
        match inspected {
            Ok(Some(process)) => match &process.command {
                Ok(_) => processes.push(process),
                Err(fault) => note(pid, fault.clone()),
            },
            Ok(None) => {}
            Err(fault) => note(pid, fault),
        }
    }
    Ok((processes, unread))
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

/// It runs for every process. systemd is started as `init`.
fn may_be_a_manager(system: &dyn System, pid: Pid) -> Fact<bool> {
    Ok(names_a_manager(&system.command(pid)?) || pid == Pid::INIT)
}

fn names_a_manager(command: &CommandLine) -> bool {
    let line = command.joined();
    let mut programs = MANAGERS.iter().flat_map(|manager| manager.programs);
    programs.any(|program| memchr::memmem::find(&line, program.as_bytes()).is_some())
}

/// All but its sockets.
fn clues(context: &Context, process: &Pinned) -> Clues {
    let args = process.command.iter().flat_map(|command| command.args());
    Clues {
        args: args
            .map(|arg| String::from_utf8_lossy(arg).into_owned())
            .collect(),
        directory: context
            .reader
            .about("its directory", process.pid, |system, pid| system.cwd(pid))
            .ok(),
        sockets: Vec::new(),
        user: process.status.uid,
        is_init: process.pid == Pid::INIT,
    }
}
