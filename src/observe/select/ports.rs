//! The rules about ports: who listens on one, who holds it for another, who is still draining it,
//! and who holds it after a stop.

use super::search::{Criteria, Search, all_pids};
use crate::{
    model::{
        Endpoint, Fact, Fault, HeldPort, Note, Outcome, Pid, Problem, Protocol, Socket,
        SpareReason, Spared, Subject, Unknown, name_some,
    },
    observe::{
        managers,
        net::sockets::{Holders, Sockets, listeners_of, listeners_on, only_port},
        pinned::{Pinned, inspect},
        spare::SpareRules,
    },
    os::Reader,
};
use std::collections::{BTreeMap, HashSet};

/// What `--port` has found.
pub struct Listeners {
    pub sockets: Vec<Socket>,
    /// The ports on which nothing listens.
    pub idle: Vec<Endpoint>,
}

impl Listeners {
    pub fn on(reader: &Reader, endpoints: &[Endpoint]) -> Result<Listeners, Problem> {
        let sockets =
            listeners_on(reader, endpoints).map_err(|fault| not_looked_up(endpoints, &fault))?;
        let mut seen = HashSet::new();
        let mut idle = endpoints.to_vec();
        idle.retain(|&endpoint| {
            seen.insert(endpoint) && !sockets.iter().any(|socket| socket.serves(endpoint))
        });
        Ok(Listeners { sockets, idle })
    }

    /// Where other ports have matches, nothing else would show a mistyped one.
    pub fn idle_warnings(&self) -> Vec<Note> {
        let idle = self.idle.iter().filter(|_| !self.sockets.is_empty());
        idle.map(|endpoint| Note::new("no_listener", format!("nothing listens on {endpoint}")))
            .collect()
    }

    /// The processes that hold one, or may. A socket that nobody is seen to hold is an unknown.
    pub fn holders(
        &self,
        reader: &Reader,
        pids: &[Pid],
        unknowns: &mut Vec<Unknown>,
    ) -> Result<Vec<Pid>, Problem> {
        let first = Sockets::new(&self.sockets).holders_among(reader, pids);
        // Its holder may have forked and exited while the list was read.
        let missed = still_unowned(reader, &self.sockets, &first)?;
        if missed.is_empty() {
            return Ok(first.pids);
        }
        let second = Sockets::new(&missed).holders_among(reader, &all_pids(reader)?);
        let mut hidden = still_unowned(reader, &missed, &second)?;
        hidden.dedup_by_key(|socket| socket.port);
        for Socket { port, .. } in hidden {
            let message = format!(
                "port {port} is in use by a process that cannot be seen; run as its user or as root"
            );
            let problem = Note::new("hidden", message).means(Outcome::Denied);
            unknowns.push(Unknown::new(Subject::Port, problem));
        }
        Ok([first.pids, second.pids].concat())
    }
}

fn not_looked_up(endpoints: &[Endpoint], fault: &Fault) -> Problem {
    Problem::unknown(
        format_args!("look up port {}", name_some(endpoints.iter())),
        fault,
    )
}

fn still_unowned(
    reader: &Reader,
    sockets: &[Socket],
    holders: &Holders,
) -> Result<Vec<Socket>, Problem> {
    let mut unowned = sockets.to_vec();
    unowned.retain(|socket| holders.unowned.contains(&socket.inode));
    still_open(reader, &unowned)
}

fn still_open(reader: &Reader, sockets: &[Socket]) -> Result<Vec<Socket>, Problem> {
    let endpoints = Vec::from_iter(sockets.iter().map(|socket| socket.port.into()));
    let mut open = Listeners::on(reader, &endpoints)?.sockets;
    open.retain(|socket| sockets.contains(socket));
    Ok(open)
}

/// Stopping a manager for its port would take its other services down, or leave this one running.
pub fn held_by_manager(rules: &SpareRules, spared: &[Spared]) -> Option<Note> {
    let mut managers = spared
        .iter()
        .filter(|spared| spared.reason == SpareReason::Manager);
    let holder = &managers.next()?.process;
    let endpoints = rules.scope.query.endpoints();
    let held = listeners_of(rules.reader, &[holder.pid])
        .remove(0)
        .unwrap_or_default();
    let is_held = |endpoint: &&Endpoint| held.iter().any(|socket| socket.serves(**endpoint));
    let port = endpoints.iter().find(is_held).or(endpoints.first())?.port;
    let (manager, command) = managers::for_port(rules.reader, holder, port)?;
    let message = format!(
        "{} ({}) holds port {port} for another process; use {command}",
        manager.name, holder.pid
    );
    Some(Note::new(SpareReason::Manager.name(), message).about(holder.pid))
}

/// A server closes its listener first, and then finishes its requests. `--port` no longer selects
/// it then, but must not call it absent.
pub fn draining(
    rules: &SpareRules,
    search: &Search,
    targets: &HashSet<Pid>,
) -> Result<Option<Note>, Problem> {
    let reader = rules.reader;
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
        let sockets = Sockets::new(&connections);
        let mut holders = sockets.holders_among(reader, &all_pids(reader)?);
        holders
            .pids
            .retain(|pid| !targets.contains(pid) && search.may_pick(*pid));
        let criteria = Criteria::new(rules.scope, Some(sockets));
        let mut unknowns = Vec::new();
        let mut servers = criteria.candidates(reader, &holders.pids, &mut unknowns);
        if let Some(unknown) = unknowns.pop() {
            return Err(unknown.problem);
        }
        servers.retain(|server| rules.excludes(&server.pinned) != Ok(true));

        let note = |what: String| {
            Note::new(
                "draining",
                format!("nothing listens on {endpoint}, but {what}"),
            )
        };
        if let Some(first) = servers.first() {
            let names = name_some(servers.iter().map(|server| &server.pinned.process));
            let pids = Vec::from_iter(servers.iter().map(|server| server.pinned.pid.to_string()));
            let what = format!(
                "a connection from it is still held by {names}, which may be draining; use --pid {}",
                pids.join(",")
            );
            return Ok(Some(note(what).about(first.pinned.pid)));
        }
        // Asking again leaves out a connection that was closed during the search.
        let open = accepted_on(std::slice::from_ref(endpoint))?;
        if open
            .iter()
            .any(|socket| holders.unowned.contains(&socket.inode))
        {
            let what = "a process that cannot be seen still holds a connection from it, and may be \
                        draining; run as its user or as root";
            return Ok(Some(note(what.into())));
        }
    }
    Ok(None)
}

/// The connections from these ports that a process holds. Any client may have an ephemeral port.
fn accepted_on(reader: &Reader, endpoints: &[Endpoint]) -> Fact<Vec<Socket>> {
    let mut endpoints = endpoints.to_vec();
    endpoints.retain(|endpoint| endpoint.port.protocol == Protocol::Tcp);
    if endpoints.is_empty() {
        return Ok(Vec::new());
    }
    reader.one("the connections", move |procs| {
        let mut sockets = procs.connections(only_port(&endpoints))?;
        let is_wanted = |socket: &Socket| endpoints.iter().any(|&it| was_made_to(socket, it));
        sockets.retain(|socket| socket.inode != 0 && is_wanted(socket));
        if !sockets.is_empty() {
            let ephemeral = procs.ephemeral_ports()?;
            sockets.retain(|socket| !ephemeral.contains(&socket.port.number));
        }
        Ok(sockets)
    })
}

/// A server that listened on the wildcard has its connections on particular addresses.
fn was_made_to(connection: &Socket, endpoint: Endpoint) -> bool {
    let address = endpoint.address.filter(|address| !address.is_unspecified());
    connection.serves(Endpoint {
        address,
        ..endpoint
    })
}

/// Warns of each socket that the targets listened on and that has outlived them. The next release
/// could not bind its port. What cannot be read here only costs the warning.
pub fn still_held(rules: &SpareRules) -> Vec<HeldPort> {
    let reader = rules.reader;
    let mut by_port: BTreeMap<_, Vec<Socket>> = BTreeMap::new();
    for socket in still_open(reader, &rules.scope.listened).unwrap_or_default() {
        by_port.entry(socket.port).or_default().push(socket);
    }
    let mut held = Vec::new();
    for (port, sockets) in by_port {
        let pids = all_pids(reader).unwrap_or_default();
        let holders = Sockets::new(&sockets).holders_among(reader, &pids).pids;
        let holders: Vec<Pinned> = inspect(reader, &holders, true)
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        let note = |holder: String| {
            let message = format!(
                "port {port} is still open: the socket that a target listened on is held by {holder}"
            );
            Note::new("port_still_held", message)
        };
        if let Some(first) = holders.first() {
            let mut note = note(name_some(holders.iter().map(|holder| &holder.process)));
            let manager = managers::for_port(reader, first, port);
            if let Some((_, command)) = &manager {
                note.message += &format!("; use {command}");
            }
            held.push(HeldPort {
                warning: note.about(first.pid),
                may_close: manager.is_none(),
            });
        } else if still_open(reader, &sockets).is_ok_and(|open| !open.is_empty()) {
            // It may also be the kernel, which closes the sockets of an io_uring after the exit.
            held.push(HeldPort {
                warning: note("a process that cannot be seen".into()),
                may_close: true,
            });
        }
    }
    held
}
