//! What would go wrong with a request to a manager, as far as that can be foreseen.

use super::resolve::resolve_path;
use crate::{
    model::{Code, Escaped, Managed, Note, Pid, Problem, Successor},
    observe::{context::Context, pinned::Pinned},
    os::FileKind,
};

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
    service.entries.iter().find_map(|entry| {
        let is_missing = |path: &&std::path::PathBuf| {
            matches!(
                resolve_path(context.reader, path),
                Ok((_, FileKind::Missing))
            )
        };
        // Another user than root may not be able to see it.
        let missing = entry
            .program
            .as_ref()
            .filter(|_| context.reader.own_user() == 0)
            .filter(is_missing);
        let of_program = missing.map(|path| format!("{} is missing", Escaped::of(path)));
        entry.cannot_start.clone().or(of_program)
    })
}
