//! Whether a new release could run beside the targets, and what it would have to share with them.

use super::{
    gate,
    listeners::{all_listeners, unix_listeners},
    owners::Owners,
};
use crate::{
    model::{Fact, OverlapPlan, Pid, Problem, Socket},
    observe::{context::Context, pinned::Pinned},
    os::{FileKind, Reader, System},
};
use std::{collections::BTreeSet, path::PathBuf};

pub fn plan(context: &Context) -> Result<OverlapPlan, Problem> {
    let reader = context.reader;
    let targets = context.targets();
    let gate = gate::plan(context, &[]);
    if let Some(obstacle) = gate.obstacle {
        return Err(Problem::no_overlap(obstacle));
    }

    let all =
        all_listeners(reader).map_err(|fault| Problem::unknown("list the listeners", &fault))?;
    let owners = Owners::read(reader, &targets);
    let with_owner = |socket: &Socket| Some((*socket, owners.owner(socket)?));
    let listeners = Vec::from_iter(all.iter().filter(|it| it.is_tcp()).filter_map(with_owner));
    for (listener, _) in &listeners {
        if all
            .iter()
            .filter(|other| other.can_share_with(listener))
            .count()
            > 1
        {
            let place = listener.endpoint();
            return Err(Problem::no_overlap(format!(
                "there are several listeners on {place}"
            )));
        }
    }
    if listeners.is_empty() {
        check_other_listeners(reader, &all, &owners)?;
    }
    check_memory(reader, &targets)?;

    let is_named = |port| {
        context
            .scope
            .query
            .endpoints()
            .iter()
            .any(|it| it.port == port)
    };
    let mut required = Vec::from_iter(gate.places.iter().map(|place| place.port));
    required.retain(|&port| is_named(port) || !gate.ephemeral.contains(&port));
    let user = targets
        .first()
        .map_or(reader.own_user(), |root| root.status.uid);
    Ok(OverlapPlan {
        listeners,
        required,
        user,
    })
}

/// A service with no TCP port may still have clients, and those could not be steered.
fn check_other_listeners(reader: &Reader, udp: &[Socket], owners: &Owners) -> Result<(), Problem> {
    let ephemeral = reader.one("the port range", |system| system.ephemeral_ports());
    let is_a_client = |socket: &&Socket| {
        ephemeral
            .as_ref()
            .is_ok_and(|it| it.contains(&socket.port.number))
    };
    let unix = unix_listeners(reader);
    let mut others = udp.iter().filter(|it| !is_a_client(it)).chain(&unix);
    match others.find(|listener| owners.has(listener)) {
        Some(Socket { port, .. }) => Err(Problem::no_overlap(format!(
            "the service listens on {port}, and on no TCP port"
        ))),
        None => Ok(()),
    }
}

/// What cannot be read here is taken to fit.
fn check_memory(reader: &Reader, targets: &[Pinned]) -> Result<(), Problem> {
    let each = reader.each("its use of memory", targets, |system, it| {
        system.memory(it.pid)
    });
    let needed: u64 = each.into_iter().flatten().sum();
    match reader.one("the free memory", |system| system.available_memory()) {
        Ok(available) if available < needed => {
            let [needed, available] = [needed, available].map(|bytes| bytes >> 20);
            Err(Problem::no_overlap(format!(
                "a second copy would take {needed} MiB of memory, and {available} MiB are available"
            )))
        }
        _ => Ok(()),
    }
}

/// The paths of these processes' Unix listeners, as far as they exist.
pub fn socket_paths(reader: &Reader, pids: &[Pid]) -> BTreeSet<PathBuf> {
    let owners = Owners::read(reader, pids);
    let listeners = unix_listeners(reader);
    let named = Vec::from_iter(
        listeners
            .iter()
            .filter_map(|it| Some((owners.owner(it)?, it.port.path()?))),
    );
    let if_it_exists = |system: &dyn System, &(pid, name): &(Pid, &std::path::Path)| -> Fact<_> {
        let (path, kind) = system.resolve(&system.cwd(pid)?.join(name))?;
        Ok((kind != FileKind::Missing).then_some(path))
    };
    reader
        .each("its sockets' paths", &named, if_it_exists)
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}
