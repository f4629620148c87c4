//! What supervisord's list does not show: its files, and the environment that it gives its children,
//! do. What cannot be read here is taken not to be there.

use super::{
    questions::run,
    supervision::{supervisions, supervisor_name},
};
use crate::{
    model::{Code, Managed, Note},
    observe::{
        context::Context,
        lineage::outside,
        net::{
            listeners::tcp_listeners,
            owners::{Owners, owners_of},
        },
        pinned::Pinned,
    },
    os::{Reader, System},
    programs::clients::supervisorctl,
};
use std::path::{Path, PathBuf};

const LONGEST_FILE: u64 = 1 << 20;

pub fn is_of_supervisord(service: &Managed) -> bool {
    service.manager.client.key == "supervisord"
}

pub fn read_settings(reader: &Reader, service: &mut Managed) {
    let named = service.manager.route.settings.clone().map(|(_, path)| path);
    let mut paths = Vec::from_iter(named);
    paths.extend(supervisorctl::USUAL_FILES.map(PathBuf::from));
    let settings = reader.one("its settings", move |system| {
        Ok(paths.iter().find_map(|path| with_includes(system, path)))
    });
    let settings = settings.ok().flatten().unwrap_or_default();
    for entry in &mut service.entries {
        entry.signals_group = supervisorctl::signals_group(&settings, entry);
        let directory = supervisorctl::setting_of(&settings, entry, "directory");
        entry.directory = directory.filter(|it| !it.contains('%')).map(PathBuf::from);
    }
}

/// Finds out what would be in the way of a restart.
pub fn look_ahead(reader: &Reader, service: &mut Managed) {
    let manager = &service.manager;
    supervisorctl::look_ahead(&mut service.entries, |words| {
        let reply = run(reader, manager, manager.call(words.iter().copied()));
        let stdout = reply.map(|(_, written)| written.stdout);
        String::from_utf8_lossy(&stdout.unwrap_or_default()).into_owned()
    });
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

/// If the service's `processes` have no port, an earlier restart by supervisord may have left its
/// server running. No request to supervisord would stop that.
pub fn refusal_for_orphan(
    context: &Context,
    service: &Managed,
    processes: &[Pinned],
) -> Option<Note> {
    let reader = context.reader;

    let listeners = tcp_listeners(reader).ok()?;
    if !Owners::of(reader, &listeners, processes).is_empty() {
        return None;
    }

    let owners = owners_of(context, &listeners).ok()?;
    let names = Vec::from_iter(service.entries.iter().map(|it| it.names[0].clone()));
    let is_of_the_service = move |system: &dyn System, pid| {
        let name = supervisor_name(system.environment(pid)?).unwrap_or_default();
        Ok(names.iter().any(|known| known.as_bytes() == name))
    };
    let namesakes = reader.filter("its environment", &owners, is_of_the_service);
    let mut orphans = outside(reader, &namesakes, vec![service.manager.process.pid]);
    // What the present run has started is no orphan.
    orphans.retain(|it| processes.iter().all(|present| it.is_older_than(present)));
    // Another supervisord may have a program of that name.
    let supervised = supervisions(context, &orphans);
    orphans.retain(|it| supervised.iter().all(|other| other.process.pid != it.pid));
    let orphan = orphans.first()?;

    let message = format!(
        "{orphan} is left from an earlier run of {service} and still listens, and supervisord cannot stop it; stop it first, with gracestop stop --pid {}",
        orphan.pid
    );
    Some(Note::new(Code::Unmanaged, message).about(orphan.pid))
}
