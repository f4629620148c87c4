//! Why `--port` may be refused: a manager keeps the port open, or a server that has closed it still drains.

use super::{
    ports::not_looked_up,
    search::{Criteria, Search},
};
use crate::{
    model::{
        Code, Endpoint, Fact, Note, Problem, Protocol, Socket, SpareReason, Spared, name_some,
    },
    observe::{
        context::Context,
        managers,
        net::{
            listeners::{listeners_of, only_port},
            owners::Owners,
        },
        pinned::Pinned,
        spare::SpareRules,
    },
    os::{Reader, Sockets},
};

/// Stopping a manager for its port would take its other services down, or leave this one running.
pub fn taken_by_manager(context: &Context, spared: &[Spared]) -> Option<Note> {
    let manager = spared.iter().find(|it| it.reason == SpareReason::Manager)?;
    let owner = &manager.process;
    let endpoints = context.scope.query.endpoints();
    let listeners = listeners_of(context.reader, &[owner.pid]).unwrap_or_default();
    let is_taken = |endpoint: &&Endpoint| endpoint.is_served_by(&listeners);
    let port = endpoints.iter().find(is_taken).or(endpoints.first())?.port;
    let manager = managers::port_manager(owner)?;
    let command = managers::command_to_free(context.reader, owner, port)?;
    let message = format!(
        "{} ({}) holds port {port} for another process; use {command}",
        manager.name, owner.pid
    );
    Some(Note::new(Code::Spared(SpareReason::Manager), message).about(owner.pid))
}

/// A server closes its listener first, and then finishes its requests. `--port` no longer selects
/// it then, but must not call it absent.
pub fn draining(
    context: &Context,
    search: &Search,
    targets: &[Pinned],
) -> Result<Option<Note>, Problem> {
    let reader = context.reader;
    let accepted_on = |endpoints| {
        accepted_on(reader, endpoints).map_err(|fault| not_looked_up(endpoints, &fault))
    };
    let all = accepted_on(&search.idle_ports)?;
    for endpoint in &search.idle_ports {
        let mut connections = all.clone();
        connections.retain(|socket| was_made_to(socket, *endpoint));
        if connections.is_empty() {
            continue;
        }
        let owners = Owners::among_all(context, &connections)?;
        let mut pids = owners.pids();
        pids.retain(|&pid| targets.iter().all(|it| it.pid != pid) && search.may_pick(pid));
        let criteria = Criteria::new(&context.scope.query, Some(&connections));
        let mut unknowns = Vec::new();
        let mut servers = criteria.suspects(reader, &pids, &mut unknowns);
        if let Some(unknown) = unknowns.pop() {
            return Err(unknown.problem);
        }
        let rules = SpareRules::new(context);
        servers.retain(|server| rules.excludes(&server.pinned) != Ok(true));

        let note = |what: String| {
            let message = format!("nothing listens on {endpoint}, but {what}");
            Note::new(Code::Draining, message)
        };
        if let Some(first) = servers.first() {
            let names = name_some(servers.iter().map(|server| &server.pinned));
            let pids = Vec::from_iter(servers.iter().map(|server| server.pinned.pid.to_string()));
            let what = format!(
                "a connection from it is still held by {names}, which may be draining; use --pid {}",
                pids.join(",")
            );
            return Ok(Some(note(what).about(first.pinned.pid)));
        }
        // Asking again leaves out a connection that was closed during the search.
        let open = accepted_on(std::slice::from_ref(endpoint))?;
        let is_hidden = |socket| connections.contains(socket) && !owners.has(socket);
        if open.iter().any(is_hidden) {
            let what = "a process that cannot be seen still holds a connection from it, and may be \
                        draining; run as its user or as root";
            return Ok(Some(note(what.into())));
        }
    }
    Ok(None)
}

/// The connections from these ports that a process has open. Any client may have an ephemeral port.
fn accepted_on(reader: &Reader, endpoints: &[Endpoint]) -> Fact<Vec<Socket>> {
    let mut endpoints = endpoints.to_vec();
    endpoints.retain(|endpoint| endpoint.port.protocol == Protocol::Tcp);
    if endpoints.is_empty() {
        return Ok(Vec::new());
    }
    let mut sockets = reader.sockets(Sockets::Connections, only_port(&endpoints))?;
    let is_wanted = |socket: &Socket| endpoints.iter().any(|&it| was_made_to(socket, it));
    sockets.retain(|socket| socket.inode != 0 && is_wanted(socket));
    if !sockets.is_empty() {
        let ephemeral = reader.ephemeral_ports()?;
        sockets.retain(|socket| !ephemeral.contains(&socket.port.number));
    }
    Ok(sockets)
}

/// A server that listened on the wildcard has its connections on particular addresses.
fn was_made_to(connection: &Socket, endpoint: Endpoint) -> bool {
    let address = endpoint.address.filter(|address| !address.is_unspecified());
    connection.serves(Endpoint {
        address,
        ..endpoint
    })
}
