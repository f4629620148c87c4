//! Where a gate may stand: before the targets' listeners, and never before another process's.

use super::{listeners::tcp_listeners, owners::Owners, rivals::foreign_listeners};
use crate::{
    model::{Endpoint, Fault, GatePlan, Port, Problem, Socket},
    observe::context::Context,
    os::{Reader, Sockets},
};
/// Where the kernel's usual range of ephemeral ports begins. A wider one takes in the ports that
/// services choose for themselves.
const FIRST_USUAL_EPHEMERAL: u16 = 32_768;

/// `earlier` are the places of an earlier plan. A hook may have closed their listeners since.
pub fn plan(context: &Context, earlier: &[Socket]) -> GatePlan {
    try_to_plan(context, earlier).unwrap_or_else(|problem| GatePlan {
        obstacle: Some(problem.note.message),
        ..GatePlan::default()
    })
}

fn try_to_plan(context: &Context, earlier: &[Socket]) -> Result<GatePlan, Problem> {
    let reader = context.reader;
    let unknown = |fault: Fault| Problem::unknown("list the listeners", &fault);
    let listeners = tcp_listeners(reader).map_err(unknown)?;
    let ephemeral = reader
        .one("the port range", |system| system.ephemeral_ports())
        .map_err(unknown)?;
    let targets = context.targets();
    let owners = Owners::read(reader, &targets);
    let is_own = |listener: &&Socket| owners.has(listener);
    let own = Vec::from_iter(listeners.iter().filter(is_own).chain(earlier).copied());
    let mut plan = GatePlan::default();
    if own.is_empty() {
        let unread = owners.unread().next();
        let unseen = unread.and_then(|(pid, _)| targets.iter().find(|target| target.pid == pid));
        plan.obstacle = unseen.map(|target| {
            let process = &target.process;
            format!("the sockets of {process} are hidden, or in another network namespace")
        });
        return Ok(plan);
    }

    let mut nearby = listeners;
    nearby.retain(|listener| own.iter().any(|own| own.overlaps(listener)));
    let foreign = foreign_listeners(context, &nearby, &owners)?;
    plan.shared = foreign.iter().map(|other| other.listener.port).collect();
    for place in narrowed(&own, context.scope.query.endpoints()) {
        if let Some(other) = foreign.iter().find(|other| other.listener.overlaps(&place)) {
            let (port, holder) = (place.port, other.name());
            plan.obstacle = Some(format!(
                "port {port} also serves {holder}, which is no target"
            ));
        } else if !plan.places.contains(&place) {
            plan.places.push(place);
        }
    }
    let ports = plan.places.iter().map(|place| place.port);
    plan.ephemeral = ports
        .filter(|port| ephemeral.contains(&port.number))
        .collect();
    plan.unused = plan.ephemeral.clone();
    plan.unused
        .retain(|&port| port.number >= FIRST_USUAL_EPHEMERAL && !has_clients(reader, port));
    Ok(plan)
}

fn has_clients(reader: &Reader, port: Port) -> bool {
    let connections = reader.sockets(Sockets::Connections, Some(port.number));
    connections.is_ok_and(|connections| !connections.is_empty())
}

/// What `--port` leaves of the listeners.
fn narrowed(listeners: &[Socket], endpoints: &[Endpoint]) -> Vec<Socket> {
    if endpoints.is_empty() {
        return listeners.to_vec();
    }
    let mut places = Vec::new();
    for listener in listeners {
        for endpoint in endpoints.iter().filter(|&&it| listener.serves(it)) {
            let address = endpoint.address.unwrap_or(listener.address);
            places.push(Socket {
                address,
                ..*listener
            });
        }
    }
    places
}
