//! The first search, for a command that may go through a manager: which service is meant, and
//! whether the manager would act on just what was selected.

use super::{Selected, select};
use crate::{
    model::{Code, Found, Note, Outcome, Problem, Query, Selector, ServiceName, User},
    observe::{
        context::{Context, Scope, Situation},
        managed::lookup::{self, Preference},
        managers::Managers,
        pinned::Pinned,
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
    scope.managed = service.map(Arc::new);
    Ok(())
}

/// For a restart through a manager whose selectors do not name the service. COMMAND or their
/// matches show which it is, and that then takes their place in the scope.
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
    let supervision = Managers::new(context)
        .of(&roots)
        .into_iter()
        .flatten()
        .next();
    let named = scope
        .query
        .client_command()
        .map(|command| command.service.clone());
    let Some(name) = named
        .clone()
        .or_else(|| supervision.as_ref()?.service.clone())
    else {
        return Err(unmanaged(roots.first()));
    };
    let its_manager = supervision
        .filter(|it| it.manager.client.as_ref().map(|client| client.key) == name.manager);
    let preference = its_manager.map_or(Preference::None, |it| Preference::Process(it.above.pid));
    let service = lookup::find(context, &name, preference, &mut warnings)?;

    scope.managed = service.map(Arc::new);
    scope.query = Arc::new(Query {
        selectors: vec![Selector::Service(name.clone())],
        ..Query::clone(&scope.query)
    });
    let mut selected = select(&Context::new(reader, scope, situation), warnings)?;
    let refusal = mismatch(&roots, &selected.selection.found, &name, named.is_some());
    selected.selection.refusal = selected.selection.refusal.or(refusal);
    Ok(selected)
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

/// Each match must belong to the service. Unless the user has named that, each of its main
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
