//! Where a gate may stand: before the targets' listeners, and never before another process's.

use super::{
    listeners::{tcp_listeners, unix_listeners_among},
    owners::Owners,
    rivals::{foreign_listeners, name_owners},
};
use crate::{
    model::{Code, Endpoint, Fault, GatePlan, Note, Outcome, Port, Problem, Socket},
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
    let ephemeral = reader.ephemeral_ports().map_err(unknown)?;
    let targets = context.targets();
    let owners = Owners::read(reader, &targets);
    let of_manager = listeners_of_manager(context, &listeners, &owners)?;
    let is_own = |listener: &&Socket| owners.has(listener) || of_manager.contains(listener);
    let own = Vec::from_iter(listeners.iter().filter(is_own).chain(earlier).copied());
    let endpoints = context.scope.query.endpoints();
    let unix = narrowed(&unix_listeners_among(reader, &owners), endpoints);
    let mut plan = GatePlan {
        unix: unix.iter().map(|it| it.port).collect(),
        ..GatePlan::default()
    };
    if own.is_empty() {
        let unread = owners.unread().next();
        let unseen = unread.and_then(|(pid, _)| targets.iter().find(|target| target.pid == pid));
        plan.obstacle = unseen.map(|target| {
            format!("the sockets of {target} are hidden, or in another network namespace")
        });
        return Ok(plan);
    }

    let mut nearby = listeners;
    nearby.retain(|listener| own.iter().any(|own| own.overlaps(listener)));
    nearby.retain(|listener| !of_manager.contains(listener));
    let foreign = foreign_listeners(context, &nearby, &owners)?;
    plan.shared = foreign.iter().map(|other| other.listener.port).collect();
    for place in narrowed(&own, endpoints) {
        if let Some(other) = foreign.iter().find(|other| other.listener.overlaps(&place)) {
            let (port, owner) = (place.port, name_owners(other.owner.as_slice()));
            let obstacle = format!("port {port} also serves {owner}, which is no target");
            plan.obstacle = Some(obstacle);
        } else if !plan.places.contains(&place) {
            plan.places.push(place);
        }
    }
    plan.ephemeral = plan.places.iter().map(|place| place.port).collect();
    plan.ephemeral.retain(|it| ephemeral.contains(&it.number));
    plan.unused = unused_among(reader, &plan.places);
    Ok(plan)
}

/// The listeners that the manager of `--service` keeps open for it, as for a socket unit or a cluster of pm2.
fn listeners_of_manager(
    context: &Context,
    all: &[Socket],
    owners: &Owners,
) -> Result<Vec<Socket>, Problem> {
    let Some(service) = &context.scope.managed else {
        return Ok(Vec::new());
    };
    let manager = Owners::of(context.reader, all, &[service.manager.process.pid]);
    let mut kept = Vec::from_iter(all.iter().copied().filter(|it| manager.has(it)));
    if !service.has_no_listener() {
        kept.retain(|listener| owners.has(listener));
        return Ok(kept);
    }

    // Nothing shows for which of its services the manager listens.
    let checked = &context.scope.query.checked_ports;
    if kept.iter().any(|listener| checked.contains(&listener.port)) {
        kept.retain(|listener| checked.contains(&listener.port));
    } else if kept.iter().any(|listener| listener.port != kept[0].port) {
        let message = format!(
            "{} listens on several ports; name that of {service} with restart --ready",
            service.manager
        );
        return Err(Note::new(Code::NoGate, message).means(Outcome::Error));
    }
    Ok(kept)
}

/// The ports of these listeners that the kernel may have chosen, and that nobody is likely to miss.
pub fn unused_among(reader: &Reader, listeners: &[Socket]) -> Vec<Port> {
    let ephemeral = reader.ephemeral_ports();
    let is_ephemeral = |number| {
        number >= FIRST_USUAL_EPHEMERAL && ephemeral.as_ref().is_ok_and(|it| it.contains(&number))
    };
    let ports = listeners.iter().map(|listener| listener.port);
    ports
        .filter(|&port| is_ephemeral(port.number) && !has_clients(reader, port))
        .collect()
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
        for address in endpoints.iter().flat_map(|it| it.addresses_at(listener)) {
            places.push(listener.at_address(address));
        }
    }
    places
}
