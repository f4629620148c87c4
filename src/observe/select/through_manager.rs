//! What would go wrong with a request to a manager, as far as that can be foreseen.

use super::resolve::resolve_path;
use crate::{
    model::{Code, Escaped, Managed, Note, Pid, Problem, ServiceName, Successor},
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
        Successor::Manager(Some(command)) if !is_called(service, &command.service) => {
            format!(
                "COMMAND restarts {}, and --service is {name}; leave COMMAND out",
                command.service
            )
        }
        Successor::Manager(_) => format!(
            "{manager} could not start {service} again, since {}; put that right, or use gracestop stop --service {name}",
            why_it_cannot_start(context, service)?
        ),
        Successor::None => return None,
    };
    Some(Note::new(Code::Manager, cause))
}

fn is_called(service: &Managed, other: &ServiceName) -> bool {
    let has_the_name = service.name == other.name
        || service
            .entries
            .iter()
            .all(|entry| entry.names.contains(&other.name));
    has_the_name && other.manager == Some(service.manager.client.key)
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
