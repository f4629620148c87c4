//! What would go wrong with a request to a manager, as far as that can be foreseen.

use super::supervisord;
use crate::{
    model::{Code, Escaped, Managed, Note, Pid, Problem, Successor},
    observe::{context::Context, pinned::Pinned, select::resolve::resolve_path},
    os::FileKind,
    programs::clients::Services,
};
use std::path::Path;

/// `mains` are the main processes of the service, and `roots` the topmost targets.
pub fn refusal(context: &Context, mains: &[Pid], roots: &[Pinned]) -> Option<Note> {
    let service = context.scope.managed.as_ref()?;
    let query = &context.scope.query;
    let manager = service.manager.name;
    let name = service.service_name();
    let mut left_out = context.readable(mains);
    left_out.retain(|main| roots.iter().all(|root| root.pid != main.pid));

    let unnamed = service
        .entries
        .iter()
        .find_map(|it| it.cannot_be_named.as_ref());
    let unnamed = unnamed.filter(|_| {
        query
            .client_command()
            .is_none_or(|it| it.is_plain_restart_of(service))
    });

    let cause = match &query.successor {
        Successor::AsCaller(_) | Successor::AsChosenUser => {
            let message = format!(
                "{manager} starts {service}, and not COMMAND; use gracestop restart --service {name}"
            );
            return Some(Note::new(Code::Supervised, message));
        }
        _ if !query.asks_manager => return None,
        _ if query.overlaps => {
            return Some(Problem::no_overlap(format_args!("{manager} starts {service}")).note);
        }
        _ if service
            .entries
            .iter()
            .any(|entry| entry.has_no_main_process) =>
        {
            format!(
                "{manager} knows no main process of {service}, so gracestop could not watch it; select its processes by PATTERN, with --stop-cmd"
            )
        }
        _ if !left_out.is_empty() => format!(
            "the selectors leave out {}, but {manager} would stop it too; use --service {name} alone",
            left_out[0].process
        ),
        _ if unnamed.is_some() => format!(
            "{manager} could act on the wrong service, since {}; rename that one, and start it anew",
            unnamed?
        ),
        Successor::Manager(_) if !query.restarts_as_set_up() => return None,
        Successor::Manager(_) => format!(
            "{manager} could not start {service} again, since {}; put that right, or use gracestop stop --service {name}",
            why_it_cannot_start(context, service)?
        ),
        Successor::None => return None,
    };
    Some(Note::new(Code::Manager, cause))
}

/// `processes` are all that the manager still has of the service.
pub fn orphan(context: &Context, processes: &[Pinned]) -> Option<Note> {
    let service = context
        .scope
        .managed
        .as_ref()
        .filter(|_| context.scope.query.asks_manager)?;
    supervisord::refusal_for_orphan(context, service, processes)
}

/// What the request will not do, although the user is likely to expect it.
pub fn warning(context: &Context) -> Option<Note> {
    let service = context.scope.managed.as_ref()?;
    let query = &context.scope.query;
    let manager = service.manager.name;
    let message = if query.restarts_as_set_up() {
        service.entries.iter().find(|entry| entry.is_outdated)?;
        format!(
            "the settings of {service} have changed, and {manager} has not loaded them, so it restarts with the old ones; to load them, use {}",
            service.manager.client.reload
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
