//! The first search, for a command that may go through a manager: which service is meant, and
//! whether the manager would act on just what was selected.

use super::{
    lookup::{self, Preference},
    questions::look_ahead,
    supervision::{Managers, Restarts},
    supervisord,
};
use crate::{
    model::{Code, Found, Managed, Note, Outcome, Problem, Query, Selector, ServiceName, User},
    observe::{
        context::{Context, Scope, Situation},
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
    let user =
        scope
            .query
            .selectors
            .iter()
            .enumerate()
            .find_map(|(index, selector)| match selector {
                Selector::Users(users) => match users[..] {
                    [User::Id(uid)] => Some((index, uid)),
                    _ => None,
                },
                _ => None,
            });
    let preference = user.map_or(Preference::None, |(_, uid)| Preference::User(uid));
    let service = lookup::find(
        &Context::new(reader, scope, &Situation::default()),
        name,
        preference,
        warnings,
    )?;

    // It has named the manager's user, and the service may run as another.
    if let (Some((index, uid)), Some(service)) = (user, &service) {
        if service.manager.process.status.uid == uid {
            scope.query = Arc::new(scope.query.replacing(index, None));
        }
    }
    note_service(reader, scope, service);
    Ok(())
}

fn note_service(reader: &Reader, scope: &mut Scope, mut service: Option<Managed>) {
    if let Some(service) = &mut service {
        if scope.query.asks_manager {
            supervisord::read_settings(reader, service);
        }
        if scope.query.restarts_as_set_up() {
            look_ahead(reader, service);
        }
    }
    scope.managed = service.map(Arc::new);
}

/// Whether the matches are run by a manager that COMMAND calls, so that it is for COMMAND to stop them.
/// A mere start of a unit that does not restart itself leaves that to gracestop.
pub fn is_for_its_manager(reader: &Reader, query: &Query) -> Option<bool> {
    let command = query.client_command()?;
    let scope = Scope::read(reader, resolve(reader, query, &mut Vec::new()).ok()?).ok()?;
    let situation = &Situation::default();
    let context = &Context::new(reader, &scope, situation);
    let roots = roots_of(&select(context, Vec::new()).ok()?);
    let supervision = Managers::new(context)
        .of(&roots)
        .into_iter()
        .flatten()
        .next()?;
    let is_a_start = supervision.restarts == Restarts::No && command.says_start();
    Some(command.calls(supervision.manager.client.as_ref()?) && !is_a_start)
}

/// For a restart through a manager whose selectors do not name the service. Their matches, or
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
    let service = match service_of(context, &roots, &mut warnings)? {
        Some(service) => service,
        None => service_in_command(context)?.ok_or_else(|| unmanaged(roots.first()))?,
    };

    let name = service.service_name();
    let is_named = scope.query.client_command().is_some();
    note_service(reader, scope, Some(service));
    scope.query = Arc::new(Query {
        selectors: vec![Selector::Service(name.clone())],
        ..Query::clone(&scope.query)
    });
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
    let mut supervisions = Managers::new(context).of(roots).into_iter().flatten();
    let Some((name, manager)) = supervisions.find_map(|it| Some((it.service?, it.above.pid)))
    else {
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

fn unmanaged(root: Option<&Pinned>) -> Problem {
    let cause = match root {
        Some(root) => format!("no manager runs {}", root.process),
        None => "nothing matches, so no manager can be found; name the service with --service NAME"
            .into(),
    };
    let message = format!("{cause}; to start it without a manager, add --log FILE -- COMMAND");
    Note::new(Code::Unmanaged, message).means(Outcome::Refused)
}

/// Each match must belong to the service. Unless COMMAND says what is meant, each of its main
/// processes must have a match too.
fn mismatch(
    matches: &[Pinned],
    service: &[Found],
    name: &ServiceName,
    is_named: bool,
) -> Option<Note> {
    let mut unselected =
        Vec::from_iter((0..service.len()).filter(|&id| service[id].above.is_none()));
    for process in matches {
        let Some(id) = service
            .iter()
            .position(|found| found.process.is_same(process))
        else {
            let message = format!(
                "{} matches, but is not of the service {name}; stop it first, with gracestop stop --pid {}, or use --service alone",
                process.process, process.pid
            );
            return Some(Note::new(Code::Unmanaged, message).about(process.pid));
        };
        let main = std::iter::successors(Some(id), |&id| service[id].above).last();
        unselected.retain(|&other| Some(other) != main);
    }

    let other = &service[*unselected.first().filter(|_| !is_named)?].process;
    let message = format!(
        "its manager would restart {other} too; if that is meant, use gracestop restart --service {name}"
    );
    Some(Note::new(Code::Supervised, message).about(other.pid))
}
