//! What a manager would undo or get wrong, as far as that can be foreseen. Each is a refusal or a
//! warning before anything is stopped.

use super::{
    supervision::{Restarts, Supervision, supervisions},
    supervisord,
};
use crate::{
    model::{Action, Code, Escaped, Managed, Note, Pid, Purpose, Successor},
    observe::{context::Context, pinned::Pinned, select::resolve::resolve_path},
    os::{FileKind, System},
    programs::clients::Services,
};
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// The roots that a manager would restart, for a command that does not go through it. Each gets a
/// warning, or is a reason to refuse.
pub fn supervised(
    context: &Context,
    roots: &[Pinned],
    warnings: &mut Vec<Note>,
) -> (Vec<Supervision>, Option<Note>) {
    let query = &context.scope.query;
    if query.purpose == Purpose::Wait || query.asks_manager || query.service().is_some() {
        return (Vec::new(), None);
    }
    if query.successor == Successor::AsStarted {
        // That has a refusal of its own, for any manager.
        return (Vec::new(), None);
    }
    let mut restarted = supervisions(context, roots);
    restarted.retain(|it| it.restarts != Restarts::No);
    let mut refusal = None;
    for supervision in &restarted {
        let (manager, root) = (supervision.chain.manager.name, &supervision.process);
        let note = |message| Note::new(Code::Supervised, message).about(root.pid);
        let stop = supervision.advice(Action::Stop);
        if supervision.restarts == Restarts::Perhaps {
            warnings.push(note(format!(
                "{manager} could not be asked whether it restarts {root}; if so, use {stop}"
            )));
        } else if query.successor == Successor::None {
            warnings.push(note(format!(
                "{manager} is likely to restart {root}; to stop it for good, use {stop}"
            )));
        } else {
            let mut restart = supervision.advice(Action::Restart);
            if query.overlaps && supervision.chain.has_a_runner {
                restart += " --overlap";
            } else if query.overlaps {
                restart += " --hold-connections";
            }
            let message = format!("{manager} would restart {root} beside COMMAND; use {restart}");
            refusal.get_or_insert(note(message));
        }
    }
    (restarted, refusal)
}

/// Why the service of `--service` cannot be stopped or restarted as asked. `mains` are its main
/// processes, and `roots` the topmost targets.
pub fn of_service(context: &Context, mains: &[Pid], roots: &[Pinned]) -> Option<Note> {
    let service = context.scope.managed.as_ref()?;
    let query = &context.scope.query;
    let manager = service.manager.name;
    let name = service.service_name();
    if let Successor::AsCaller(_) | Successor::AsChosenUser = query.successor {
        let message = format!(
            "{manager} starts {service}, and not COMMAND; use gracestop restart --service {name}"
        );
        return Some(Note::new(Code::Supervised, message));
    }
    if !query.asks_manager || query.overlaps && !roots.is_empty() {
        return None;
    }

    let entries = &service.entries;
    let mut left_out = context.readable(mains);
    left_out.retain(|main| roots.iter().all(|root| root.pid != main.pid));
    let command = query.client_command();
    let names_it_itself = command.is_none_or(|it| it.is_plain_restart_of(service));
    let unnamed = entries.iter().find_map(|it| it.cannot_be_named.as_ref());
    let message = if entries.iter().any(|entry| entry.has_no_main_process) {
        format!(
            "{manager} knows no main process of {service}, so gracestop could not watch it; select its processes by PATTERN, with --stop-cmd"
        )
    } else if let Some(process) = left_out.first() {
        format!(
            "the selectors leave out {process}, but {manager} would stop it too; use --service {name} alone"
        )
    } else if names_it_itself && unnamed.is_some() {
        let cause = unnamed?;
        format!(
            "{manager} could act on the wrong service, since {cause}; rename that one, and start it anew"
        )
    } else if query.restarts_as_set_up() {
        let of_runner = || roots.iter().find_map(|root| dangling_link(context, root));
        let cause = why_it_cannot_start(context, service).or_else(of_runner)?;
        format!(
            "{manager} could not start {service} again, since {cause}; put that right, or use gracestop stop --service {name}"
        )
    } else {
        return None;
    };
    Some(Note::new(Code::Manager, message))
}

/// `processes` are all that the manager still has of the service.
pub fn orphan(context: &Context, processes: &[Pinned]) -> Option<Note> {
    let service = context.scope.managed.as_ref()?;
    if !context.scope.query.asks_manager || !supervisord::is_of_supervisord(service) {
        return None;
    }
    supervisord::refusal_for_orphan(context, service, processes)
}

/// What the request will not do, although the user is likely to expect it.
pub fn warning(context: &Context) -> Option<Note> {
    let service = context.scope.managed.as_ref()?;
    let query = &context.scope.query;
    let manager = service.manager.name;
    let message = if query.restarts_as_set_up() {
        service.entries.iter().find(|entry| entry.is_outdated)?;
        let mut cure = service.manager.client.reload.to_owned();
        if query.overlaps {
            cure += ", and restart without --overlap";
        }
        format!(
            "the settings of {service} have changed, and {manager} has not loaded them, so it restarts with the old ones; to load them, use {cure}"
        )
    } else if query.asks_manager && query.successor == Successor::None {
        let trigger = service.entries.iter().find_map(|it| it.trigger.as_ref())?;
        format!("{manager} will start {service} again, because of {trigger}")
    } else {
        return None;
    };
    Some(Note::new(Code::ManagerWarning, message))
}

fn why_it_cannot_start(context: &Context, service: &Managed) -> Option<String> {
    let mut entries = service.entries.iter();
    entries.find_map(|entry| {
        let of_program = || why_it_cannot_run(context, service, entry.program.as_ref()?);
        entry.cannot_start.clone().or_else(of_program)
    })
}

/// A directory that is simply gone proves nothing, since the manager may have another line by now.
fn dangling_link(context: &Context, main: &Pinned) -> Option<String> {
    if !context.scope.is_runner(main) {
        return None;
    }
    let args = main.command.as_ref().ok()?.args();
    let mut options = args.take_while(|&arg| arg != b"--");
    let value = match options.find_map(|arg| arg.strip_prefix(b"--chdir"))? {
        b"" => options.next()?,
        rest => rest.strip_prefix(b"=")?,
    };
    let link = PathBuf::from(OsStr::from_bytes(value));
    let read = move |system: &dyn System| Ok(link.is_absolute() && system.is_dangling(&link));
    let is_dangling = context.reader.one("the path", read).ok()?;
    is_dangling.then(|| format!("the link of --chdir {} leads nowhere", Escaped(value)))
}

fn why_it_cannot_run(context: &Context, service: &Managed, program: &Path) -> Option<String> {
    // Another user than root may not be able to see it.
    if context.reader.own_user() != 0 {
        return None;
    }
    let name = Escaped::of(program);
    if let (_, FileKind::Missing) = resolve_path(context.reader, program).ok()? {
        return Some(format!("{name} is missing"));
    }
    // The other managers may give it to an interpreter, or run it among other files.
    let Services::OneInItsDirectory = service.manager.client.services else {
        return None;
    };
    let program = program.to_owned();
    let cause = context.reader.one("its program", move |system| {
        Ok(system.why_it_cannot_run(&program))
    });
    Some(format!("{name} cannot be run: {}", cause.ok()??))
}
