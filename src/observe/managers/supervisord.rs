//! What only supervisord's files, and the environment that it gives its children, can show. What
//! cannot be read here is taken not to be there.

use super::supervision::Managers;
use crate::{
    model::{Code, Fact, Managed, Note, Pid},
    observe::{
        context::{Context, ancestors},
        net::{
            listeners::tcp_listeners,
            owners::{Owners, holders_of},
        },
        pinned::Pinned,
    },
    os::{Reader, System},
    programs::clients::supervisorctl,
};
use std::path::{Path, PathBuf};

const LONGEST_FILE: u64 = 1 << 20;

fn is_of_supervisord(service: &Managed) -> bool {
    service.manager.client.key == "supervisord"
}

pub fn read_settings(reader: &Reader, service: &mut Managed) {
    if !is_of_supervisord(service) {
        return;
    }
    let named = service
        .manager
        .route
        .settings
        .iter()
        .map(|(_, path)| path.clone());
    let paths = Vec::from_iter(named.chain(supervisorctl::USUAL_FILES.map(PathBuf::from)));
    let settings = reader.one("its settings", move |system| {
        Ok(paths.iter().find_map(|path| with_includes(system, path)))
    });
    let settings = settings.ok().flatten().unwrap_or_default();
    for entry in &mut service.entries {
        entry.signals_group = supervisorctl::signals_group(&settings, entry);
    }
}

fn with_includes(system: &dyn System, path: &Path) -> Option<String> {
    let read = |path: &Path| {
        let file = system.small_file(path, LONGEST_FILE).ok()??;
        Some(String::from_utf8_lossy(&file.content).into_owned() + "\n")
    };
    let mut settings = read(path)?;
    for pattern in supervisorctl::includes(&settings) {
        let paths = system.matching(&path.parent()?.join(pattern));
        settings.extend(paths.iter().filter_map(|path| read(path)));
    }
    Some(settings)
}

/// For a service whose `processes` have no port. An earlier restart by supervisord may have left its
/// server running, which no request to supervisord would stop.
pub fn refusal_for_orphan(
    context: &Context,
    service: &Managed,
    processes: &[Pinned],
) -> Option<Note> {
    let reader = context.reader;
    if !is_of_supervisord(service) {
        return None;
    }
    let listeners = tcp_listeners(reader).ok()?;
    if !Owners::of(reader, &listeners, processes).is_empty() {
        return None;
    }

    let holders = holders_of(context, &listeners).ok()?;
    let ids = Vec::from_iter(service.ids().into_iter().map(String::from));
    let manager = service.manager.process.pid;
    let is_orphan = move |system: &dyn System, pid: Pid| -> Fact<bool> {
        let environment = system.environment(pid)?;
        let value = |name| String::from_utf8_lossy(environment.get(name).unwrap_or_default());
        let id = format!(
            "{}:{}",
            value("SUPERVISOR_GROUP_NAME"),
            value("SUPERVISOR_PROCESS_NAME")
        );
        Ok(ids.contains(&id) && !ancestors(system, pid)?.contains(&manager))
    };
    let pids = Vec::from_iter(holders.iter().map(|holder| holder.pid));
    let mut orphans = context.readable(&reader.filter("its environment", &pids, is_orphan));
    // What the present run has started is none.
    orphans.retain(|it| processes.iter().all(|present| it.is_older_than(present)));
    // Another supervisord may have a program of that name.
    let supervisions = Managers::new(context).of(&orphans);
    let (orphan, _) = orphans
        .iter()
        .zip(supervisions)
        .find(|(_, it)| it.is_none())?;

    let message = format!(
        "{} is left from an earlier run of {service} and still listens, and supervisord cannot stop it; stop it first, with gracestop stop --pid {}",
        orphan.process, orphan.pid
    );
    Some(Note::new(Code::Unmanaged, message).about(orphan.pid))
}
