//! The first search, for a command that may go through a manager: which service is meant, and
//! whether the manager would act on just what was selected.

use super::{
    lookup::{self, Preference},
    runner,
    supervision::{Restarts, Supervision, supervisions},
    supervisord,
};
use crate::{
    model::{Code, Found, Managed, Note, Problem, Query, Selector, ServiceName},
    observe::{
        context::{Context, READ_TIMEOUT, Scope, Situation},
        net::listeners::listeners_of,
        pinned::Pinned,
        select::{Selected, resolve::resolve, select},
    },
    os::Reader,
};
use std::sync::Arc;

/// Looks up `--service`, if that is given, and notes it in the scope.
pub fn resolve_service(
    reader: &Reader,
    scope: &mut Scope,
    warnings: &mut Vec<Note>,
) -> Result<(), Problem> {
    let Some(name) = scope.query.service() else {
        return Ok(());
    };
    let user = scope.query.only_user();
    let preference = user.map_or(Preference::None, Preference::User);
    let situation = &Situation::default();
    let context = &Context::new(reader, scope, situation);
    let Some(service) = lookup::find(context, name, preference, warnings)? else {
        return Ok(());
    };

    // `--user` has named the manager's user, and the service may run as another.
    if user == Some(service.manager.process.status.uid) {
        let selectors = &mut Arc::make_mut(&mut scope.query).selectors;
        selectors.retain(|selector| !matches!(selector, Selector::Users(_)));
    }
    note_service(reader, scope, service);
    Ok(())
}

/// Adds what the manager's list does not show. What cannot be found out only costs a warning, or shows later.
fn note_service(reader: &Reader, scope: &mut Scope, mut service: Managed) {
    let restarts = scope.query.restarts_as_set_up();
    if scope.query.asks_manager && supervisord::is_of_supervisord(&service) {
        supervisord::read_settings(reader, &mut service);
        if restarts {
            supervisord::look_ahead(reader, &mut service);
        }
    }
    if restarts && service.has_no_listener() {
        let listeners = listeners_of(reader, &[service.manager.process.pid]).unwrap_or_default();
        let of_tcp = listeners.iter().filter(|it| it.is_tcp());
        service.ports_of_manager = of_tcp.map(|it| it.port).collect();
    }
    scope.managed = Some(Arc::new(service));
}

/// Whether it is for a manager or a `run` to restart the matches. With a COMMAND, that must call their
/// manager. A mere start of a unit that does not restart itself leaves the stop to gracestop.
pub fn is_for_its_manager(reader: &Reader, query: &Query) -> Result<bool, Problem> {
    let reader = &reader.with_timeout(READ_TIMEOUT);
    let scope = Scope::read(reader, resolve(reader, query, &mut Vec::new())?)?;
    let situation = &Situation::default();
    let context = &Context::new(reader, &scope, situation);
    let roots = roots_of(&select(context, Vec::new())?);
    let supervision = supervisions(context, &roots).into_iter().next();
    let Some(command) = query.client_command() else {
        let has_a_runner = |root| runner::is_involved(context, root);
        return Ok(supervision.is_some() || query.overlaps && roots.iter().any(has_a_runner));
    };
    Ok(supervision.is_some_and(|supervision| {
        let is_a_start = supervision.restarts == Restarts::No && command.says_start();
        let client = supervision.chain.manager.client.as_ref();
        client.is_some_and(|client| command.calls(client)) && !is_a_start
    }))
}

/// The selectors of a restart through a manager need not name the service. Their matches, or
/// else the words of COMMAND, show which it is, and that then takes their place in the scope.
pub fn select_service_of_matches(
    reader: &Reader,
    scope: &mut Scope,
    mut warnings: Vec<Note>,
) -> Result<Selected, Problem> {
    let situation = &Situation::default();
    let context = &Context::new(reader, scope, situation);
    let matches = select(context, Vec::new())?;
    if matches.selection.refusal.is_some() || !matches.selection.unknowns.is_empty() {
        return Ok(matches);
    }

    let roots = roots_of(&matches);
    if scope.query.overlaps && !roots.is_empty() {
        // A manager has no part in an overlap, but it knows where the output goes.
        if let Ok(Some(service)) = service_of(context, &roots, &mut Vec::new()) {
            note_service(reader, scope, service);
        }
        return Ok(matches);
    }
    let service = match service_of(context, &roots, &mut warnings)? {
        Some(service) => service,
        None => service_in_command(context)?.ok_or_else(|| Problem::unmanaged(roots.first()))?,
    };

    let name = service.service_name();
    let is_named = scope.query.client_command().is_some();
    note_service(reader, scope, service);
    scope.select_only_the_service();
    let mut selected = select(&Context::new(reader, scope, situation), warnings)?;
    let refusal = mismatch(&roots, &selected.selection.found, &name, is_named);
    selected.selection.refusal = selected.selection.refusal.or(refusal);
    Ok(selected)
}

/// The service that these processes belong to.
fn service_of(
    context: &Context,
    roots: &[Pinned],
    warnings: &mut Vec<Note>,
) -> Result<Option<Managed>, Problem> {
    let supervisions = supervisions(context, roots);
    let named = |it: &Supervision| Some((it.service()?, it.chain.above.pid));
    let Some((name, manager)) = supervisions.iter().find_map(named) else {
        return Ok(None);
    };
    lookup::find(context, &name, Preference::Process(manager), warnings)
}

/// The service that a word of COMMAND names. That is a guess, and only says what is to be watched.
fn service_in_command(context: &Context) -> Result<Option<Managed>, Problem> {
    let Some(command) = context.scope.query.client_command() else {
        return Ok(None);
    };
    for word in command.operands() {
        let name = ServiceName {
            manager: command.manager(),
            name: word.into(),
        };
        if let Some(service) = lookup::find(context, &name, Preference::None, &mut Vec::new())? {
            return Ok(Some(service));
        }
    }
    Ok(None)
}

fn roots_of(selected: &Selected) -> Vec<Pinned> {
    let all = selected.selection.found.iter().zip(&selected.pins);
    all.filter(|(found, _)| found.above.is_none())
        .map(|(_, pin)| pin.clone())
        .collect()
}

/// Each match must belong to the service. Unless COMMAND says what is meant, each of its main
/// processes must have a match too.
fn mismatch(
    matches: &[Pinned],
    service: &[Found],
    name: &ServiceName,
    is_named: bool,
) -> Option<Note> {
    let mut unselected = Vec::from_iter(0..service.len());
    unselected.retain(|&id| service[id].above.is_none());
    for process in matches {
        let Some(id) = service.iter().position(|it| it.process.is_same(process)) else {
            let message = format!(
                "{process} matches, but is not of the service {name}; stop it first, with gracestop stop --pid {}, or use --service alone",
                process.pid
            );
            return Some(Note::new(Code::Unmanaged, message).about(process.pid));
        };
        let main = std::iter::successors(Some(id), |&id| service[id].above).last();
        unselected.retain(|&other| Some(other) != main);
    }

    if is_named {
        return None;
    }
    let other = &service[*unselected.first()?].process;
    let message = format!(
        "its manager would restart {other} too; if that is meant, use gracestop restart --service {name}"
    );
    Some(Note::new(Code::Supervised, message).about(other.pid))
}
