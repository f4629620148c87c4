//! Where a gate may stand: before the targets' listeners, and never before another process's.

use super::{
    Pinned, Scope, pinned::inspect, requests::Holdings, search::all_pids, sockets::Sockets,
};
use crate::{
    model::{Endpoint, Fault, GatePlan, Pid, Problem, Protocol, Socket},
    os::Reader,
};
use std::collections::HashSet;

/// `earlier` are the places of an earlier plan. A hook may have closed their listeners since.
pub fn plan_gate(
    reader: &Reader,
    scope: &Scope,
    targets: &[Pinned],
    earlier: &[Socket],
) -> GatePlan {
    try_to_plan(reader, scope, targets, earlier).unwrap_or_else(|problem| GatePlan {
        obstacle: Some(problem.note.message),
        ..GatePlan::default()
    })
}

fn try_to_plan(
    reader: &Reader,
    scope: &Scope,
    targets: &[Pinned],
    earlier: &[Socket],
) -> Result<GatePlan, Problem> {
    let unknown = |fault: Fault| Problem::unknown("list the listeners", &fault);
    let (listeners, ephemeral) = reader
        .one("the listeners", |procs| {
            Ok((
                procs.listeners(Protocol::Tcp, None)?,
                procs.ephemeral_ports()?,
            ))
        })
        .map_err(unknown)?;
    let holdings = Holdings::read(reader, targets);
    let is_own = |listener: &&Socket| holdings.holder(listener.inode).is_some();
    let own = Vec::from_iter(listeners.iter().filter(is_own).chain(earlier).copied());
    let mut plan = GatePlan::default();
    if own.is_empty() {
        let unseen = targets
            .iter()
            .find(|target| holdings.unseen.contains(&target.pid));
        plan.obstacle = unseen.map(|target| {
            let process = &target.process;
            format!("the sockets of {process} are hidden, or in another network namespace")
        });
        return Ok(plan);
    }

    let mut nearby = listeners;
    nearby.retain(|listener| own.iter().any(|own| own.overlaps(listener)));
    let foreign = foreign_listeners(reader, scope, targets, &nearby, &holdings)?;
    plan.shared = foreign.iter().map(|(socket, _)| socket.port).collect();
    for place in narrowed(&own, scope.query.endpoints()) {
        if let Some((_, holder)) = foreign.iter().find(|(other, _)| other.overlaps(&place)) {
            let port = place.port;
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
    Ok(plan)
}

/// What `--port` leaves of the listeners.
fn narrowed(listeners: &[Socket], endpoints: &[Endpoint]) -> Vec<Socket> {
    if endpoints.is_empty() {
        return listeners.to_vec();
    }
    let mut places = Vec::new();
    for listener in listeners {
        for endpoint in endpoints
            .iter()
            .filter(|&&endpoint| listener.serves(endpoint))
        {
            let address = endpoint.address.unwrap_or(listener.address);
            places.push(Socket {
                address,
                ..*listener
            });
        }
    }
    places
}

/// Those of the listeners that a process other than a target holds, each with a name for that.
fn foreign_listeners(
    reader: &Reader,
    scope: &Scope,
    targets: &[Pinned],
    listeners: &[Socket],
    holdings: &Holdings,
) -> Result<Vec<(Socket, String)>, Problem> {
    let mut known: HashSet<Pid> = targets.iter().map(|target| target.pid).collect();
    let mut others = all_pids(reader)?;
    others.retain(|pid| !known.contains(pid) && *pid != reader.own_pid());
    let sockets = Sockets::new(listeners);
    let holders = sockets.holders_among(reader, &others).pids;

    // A server may have forked since the last look.
    let takes_every_child = scope.query.children && scope.query.exclude.is_empty();
    let mut foreign = Vec::new();
    for (&pid, holder) in holders.iter().zip(inspect(reader, &holders, false)) {
        let unknown = |fault| Problem::unknown(format_args!("read process {pid}"), &fault);
        let Some(holder) = holder.map_err(unknown)? else {
            continue;
        };
        if takes_every_child
            && holder
                .stat
                .parent
                .is_some_and(|parent| known.contains(&parent))
        {
            known.insert(pid);
            continue;
        }
        let held = match sockets.held_by(reader, &[pid]).remove(0) {
            Err(Fault::Gone) => continue,
            held => held.map_err(unknown)?,
        };
        let listeners = listeners
            .iter()
            .filter(|listener| held.contains(&listener.inode));
        foreign.extend(listeners.map(|&listener| (listener, holder.process.to_string())));
    }
    for &listener in listeners {
        if holdings.holder(listener.inode).is_none() {
            foreign.push((listener, "a process that cannot be seen".into()));
        }
    }
    Ok(foreign)
}
