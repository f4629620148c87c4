//! Whether a new release could run beside the targets, and what it would have to share with them.

use super::{
    gate,
    listeners::{all_listeners, unix_listeners},
    owners::Owners,
};
use crate::{
    model::{GatePlan, OverlapPlan, Port, Problem, Protocol, Socket},
    observe::{context::Context, pinned::Pinned},
    os::Reader,
    programs::kinds::DATA_STORES,
};

pub fn plan(context: &Context) -> Result<OverlapPlan, Problem> {
    let reader = context.reader;
    let targets = context.targets();
    let gate = gate::plan(context, &[]);
    check_for_tcp(&gate)?;
    if let Some(obstacle) = gate.obstacle {
        return Err(Problem::no_overlap_or_hold(obstacle));
    }
    if let Some(store) = targets.iter().find(|it| it.is_one_of(DATA_STORES)) {
        let cause = format!("{store} owns its data, and two copies would lose some of that");
        return Err(Problem::no_overlap(cause));
    }

    let all =
        all_listeners(reader).map_err(|fault| Problem::unknown("list the listeners", &fault))?;
    let owners = Owners::read(reader, &targets);
    let with_owner = |socket: &Socket| Some((*socket, owners.owner(socket)?));
    let listeners = Vec::from_iter(all.iter().filter(|it| it.is_tcp()).filter_map(with_owner));
    for (listener, _) in &listeners {
        let alike = all.iter().filter(|other| other.can_share_with(listener));
        if alike.count() > 1 {
            let cause = format!("there are several listeners on {}", listener.endpoint());
            return Err(Problem::no_overlap(cause));
        }
    }
    let endpoints = context.scope.query.endpoints();
    let named = Vec::from_iter(endpoints.iter().map(|it| it.port));
    check_other_listeners(reader, &all, &owners, &named, !listeners.is_empty())?;
    check_memory(context, &targets)?;

    let ports = gate.places.iter().map(|place| place.port);
    let (required, optional) =
        ports.partition(|port| named.contains(port) || !gate.ephemeral.contains(port));
    let sockets = Vec::from_iter(listeners.iter().map(|&(socket, _)| socket));
    let user = targets.first().map(|root| root.status.uid);
    Ok(OverlapPlan {
        listeners,
        required,
        optional,
        unused: gate::unused_among(reader, &sockets),
        user: user.unwrap_or(reader.own_user()),
    })
}

/// A service that listens only on a Unix path can be neither steered nor held.
pub fn check_for_tcp(gate: &GatePlan) -> Result<(), Problem> {
    match gate.unix.first() {
        Some(path) if gate.places.is_empty() => Err(no_tcp(path)),
        _ => Ok(()),
    }
}

fn no_tcp(port: &Port) -> Problem {
    let cause = format!("the service listens on {port}, and on no TCP port");
    match port.protocol {
        Protocol::Udp => Problem::no_overlap_but(cause, "a plain restart"),
        _ => Problem::no_overlap_or_hold(cause),
    }
}

/// The clients of a Unix path or a UDP port could not be steered. If any ports are `named`, only those count.
fn check_other_listeners(
    reader: &Reader,
    all: &[Socket],
    owners: &Owners,
    named: &[Port],
    has_tcp: bool,
) -> Result<(), Problem> {
    let ephemeral = reader.ephemeral_ports();
    let is_a_client = |port: Port| ephemeral.as_ref().is_ok_and(|it| it.contains(&port.number));
    let mut others = named.to_vec();
    if named.is_empty() {
        let mut listeners = all.to_vec();
        listeners.retain(|it| !is_a_client(it.port));
        listeners.extend(unix_listeners(reader));
        listeners.retain(|it| owners.has(it));
        others.extend(listeners.iter().map(|it| it.port));
    }
    let Some(port) = others.iter().find(|it| it.protocol != Protocol::Tcp) else {
        return Ok(());
    };
    if !has_tcp {
        return Err(no_tcp(port));
    }
    Err(Problem::no_overlap(format!(
        "the service listens on {port}, whose clients cannot be steered (if it has none, name the ports that count with --port)"
    )))
}

/// What cannot be read here is taken to fit.
fn check_memory(context: &Context, targets: &[Pinned]) -> Result<(), Problem> {
    let reader = context.reader;
    let runner = context.situation.runner.as_ref();
    let parent = runner.map_or(reader.own_pid(), |it| it.pid);
    let each = reader.each("its use of memory", targets, |system, it| {
        system.memory(it.pid)
    });
    let needed: u64 = each.into_iter().flatten().sum();
    match reader.one("the free memory", move |system| {
        system.available_memory(parent)
    }) {
        Ok(available) if available < needed => {
            let [needed, available] = [needed, available].map(|bytes| bytes >> 20);
            Err(Problem::no_overlap(format!(
                "a second copy would take {needed} MiB of memory, and {available} MiB are available"
            )))
        }
        _ => Ok(()),
    }
}
