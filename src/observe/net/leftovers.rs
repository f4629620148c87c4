//! What keeps a port open once its service is gone. What cannot be read here only costs a warning.

use super::{
    listeners::{listeners_on, still_open},
    owners::owners_of,
    rivals::name_owners,
};
use crate::{
    model::{Code, Endpoint, KeptOpen, Note, Port, Socket},
    observe::{context::Context, managers},
    os::{Reader, Sockets},
};
use std::collections::BTreeSet;

/// The ports on which these listeners have outlived the targets. The next release could not bind them.
pub fn ports_kept_open(context: &Context, listeners: &[Socket]) -> Vec<KeptOpen> {
    let mut open = still_open(context.reader, listeners).unwrap_or_default();
    open.sort_by_key(|listener| listener.port);
    let of_each_port = open.chunk_by(|one, other| one.port == other.port);
    of_each_port
        .filter_map(|sockets| kept_open(context, sockets))
        .collect()
}

fn kept_open(context: &Context, sockets: &[Socket]) -> Option<KeptOpen> {
    let port = sockets[0].port;
    let owners = owners_of(context, sockets).unwrap_or_default();
    if owners.is_empty() {
        // The owner may also be the kernel, which closes the sockets of an io_uring after the exit.
        still_open(context.reader, sockets).ok()?.first()?;
    }
    let first = owners.first();
    let command = first.and_then(|it| managers::command_to_free(context.reader, it, port));

    let who = name_owners(&owners);
    let message =
        format!("port {port} is still open: the socket that a target listened on is held by {who}");
    let mut warning = Note::new(Code::PortStillHeld, message);
    warning.pid = first.map(|owner| owner.pid);
    if let Some(command) = &command {
        warning.message += &format!("; use {command}");
    }
    let may_close = command.is_none();
    Some(KeptOpen { warning, may_close })
}

/// The ports among these that only closed connections keep taken.
pub fn in_time_wait(reader: &Reader, ports: &[Endpoint]) -> BTreeSet<Port> {
    let listeners = listeners_on(reader, ports).unwrap_or_default();
    let closed = reader.sockets(Sockets::Closed, None);
    let mut taken = BTreeSet::from_iter(closed.iter().flatten().map(|socket| socket.port));
    taken.retain(|&port| ports.iter().any(|it| it.port == port));
    taken.retain(|&port| listeners.iter().all(|it| it.port != port));
    taken
}
