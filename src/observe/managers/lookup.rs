//! Finding the one service that has a name.

use super::{instances::instances, questions::services};
use crate::{
    model::{
        Code, Escaped, Instance, Managed, Note, Outcome, Pid, Problem, ServiceName, name_some,
    },
    observe::{context::Context, select::resolve::resolve_path},
};
use std::{collections::BTreeSet, path::Path};

/// Which of several managers with one name for a service is meant.
#[derive(Clone, Copy)]
pub enum Preference {
    None,
    Process(Pid),
    User(u32),
}

/// Returns `None` if no manager knows the name, and then adds a hint to the `warnings`.
pub fn find(
    context: &Context,
    wanted: &ServiceName,
    preference: Preference,
    warnings: &mut Vec<Note>,
) -> Result<Option<Managed>, Problem> {
    let mut managers = instances(context, wanted.manager)?;
    if let Preference::Process(pid) = preference {
        managers.retain(|manager| manager.as_ref().is_ok_and(|it| it.process.pid == pid));
    }

    let mut found = Vec::new();
    let mut problems = Vec::new();
    for manager in &managers {
        let manager = manager.clone();
        match manager.and_then(|it| service_of(context, it, &wanted.name)) {
            Ok(service) => found.extend(service),
            Err(problem) => problems.push(problem),
        }
    }
    if let (Preference::User(uid), 2..) = (preference, found.len()) {
        found.retain(|service| service.manager.process.status.uid == uid);
    }

    if found.len() > 1 {
        return Err(ambiguity(&found));
    }
    if let Some(service) = found.pop() {
        // The managers of other users are none of the caller's business.
        problems.retain(|problem| problem.outcome != Outcome::Denied);
        warnings.extend(problems.into_iter().map(|problem| problem.note));
        return Ok(Some(service));
    }
    if let Some(problem) = problems.into_iter().max_by_key(|problem| problem.outcome) {
        return Err(problem);
    }
    let asked = Vec::from_iter(managers.into_iter().flatten());
    warnings.push(hint(context, &asked, &wanted.name));
    Ok(None)
}

fn service_of(
    context: &Context,
    manager: Instance,
    name: &str,
) -> Result<Option<Managed>, Problem> {
    let mut names = vec![name.to_owned()];
    if name.contains('/') {
        let resolved = resolve_path(context.reader, Path::new(name));
        names.extend(resolved.map(|(path, _)| path.components().as_path().display().to_string()));
    }

    let mut entries = services(context, &manager, Some(name))?;
    entries.retain(|entry| entry.names.iter().any(|known| names.contains(known)));
    Ok((!entries.is_empty()).then(|| Managed {
        manager,
        name: name.into(),
        entries,
        ports_of_manager: Vec::new(),
    }))
}

fn ambiguity(found: &[Managed]) -> Problem {
    let managers = name_some(found.iter().map(|service| &service.manager));
    let [one, other] = [&found[0], &found[1]];
    let names = [one, other].map(Managed::service_name);
    let users = [one, other].map(|service| service.manager.process.status.uid);
    let advice = if names[0].manager != names[1].manager {
        format!("use --service {} or --service {}", names[0], names[1])
    } else if users[0] != users[1] {
        let [one, other] = users;
        format!("add --user {one} or --user {other}, for the user of the manager")
    } else {
        "give its directory, or select its process in another way, as with --port".into()
    };
    let message = format!("{managers} each have a service '{one}'; {advice}");
    Note::new(Code::AmbiguousService, message).means(Outcome::Refused)
}

fn hint(context: &Context, managers: &[Instance], name: &str) -> Note {
    let mut near = BTreeSet::new();
    for manager in managers {
        for entry in services(context, manager, None).unwrap_or_default() {
            let known = entry.names.into_iter().find(|known| is_near(known, name));
            let manager = Some(manager.client.key);
            near.extend(known.map(|name| ServiceName { manager, name }.to_string()));
        }
    }

    let unknown = format!("no manager knows a service '{}'", Escaped::of(name));
    let near = Vec::from_iter(near.into_iter().take(5)).join(", ");
    let message = if managers.is_empty() {
        format!("{unknown}, since no such manager runs; select it by PATTERN or --port")
    } else if near.is_empty() {
        let asked = name_some(managers.iter());
        format!("{unknown}; gracestop has asked {asked}")
    } else {
        format!("{unknown}; similar names are {near}")
    };
    Note::new(Code::Hint, message)
}

fn is_near(known: &str, wanted: &str) -> bool {
    let [known, wanted] = [known, wanted].map(str::to_lowercase);
    known.contains(&wanted) || strsim::jaro(&known, &wanted) > 0.8
}
