//! A manager may listen on a port for a service. Its listener then counts as the service's, and the
//! manager is never stopped for it.

use super::{
    supervision::{stop_command, supervisions},
    systemd::units_on_port,
};
use crate::{
    model::{Pid, Port, Process},
    observe::{context::Context, lineage::ancestors},
    os::{Reader, System},
    programs::managers::{Manager, Naming},
};

/// The manager that this process is, if it is one that may listen for another.
pub fn port_manager(owner: &Process) -> Option<&'static Manager> {
    let manager = Manager::of(owner).ok()?;
    manager.filter(|manager| manager.listens_for_others)
}

/// Whether `owner` is a manager whose listener stands for this service. It does if it is above the
/// service, or if it publishes ports and the service runs in a container.
pub fn listens_for(context: &Context, owner: &Process, service: &[&Process]) -> bool {
    let Some(manager) = port_manager(owner) else {
        return false;
    };
    if manager.restarts.is_none() && service.iter().any(|process| process.status.contained) {
        return true;
    }
    let owner = owner.pid;
    let pids = Vec::from_iter(service.iter().map(|process| process.pid));
    if owner == Pid::INIT || context.scope.ancestors.contains(&owner) {
        // Such a manager is above every orphan, or above all that gracestop starts.
        let supervisions = supervisions(context, &context.readable(&pids));
        return supervisions.iter().any(|it| it.chain.above.pid == owner);
    }
    let is_below = move |system: &dyn System, pid| Ok(ancestors(system, pid)?.contains(&owner));
    let below = context.reader.filter("its ancestors", &pids, is_below);
    !below.is_empty()
}

/// The command that frees the port, if its owner is a manager.
pub fn command_to_free(reader: &Reader, owner: &Process, port: Port) -> Option<String> {
    let manager = port_manager(owner)?;
    if manager.restarts == Some(Naming::Unit) {
        let user = (owner.pid != Pid::INIT).then_some(owner.status.uid);
        let units = units_on_port(reader, user, port.number).unwrap_or_default();
        return Some(stop_command(reader, manager, user, &units));
    }
    Some(match &manager.client {
        Some(client) => format!("gracestop stop --service {}:NAME", client.key),
        None => stop_command(reader, manager, None, &[]),
    })
}
