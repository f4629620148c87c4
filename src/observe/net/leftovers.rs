//! What holds a port once its service is gone. What cannot be read here only costs a warning.

use super::{
    listeners::{listeners_on, still_open},
    owners::holders_of,
};
use crate::{
    model::{Code, Endpoint, HeldPort, Note, Port, Socket, name_some},
    observe::{context::Context, managers},
    os::{Reader, Sockets},
};
use std::collections::BTreeSet;

/// The ports on which these listeners have outlived the targets. The next release could not bind them.
pub fn held_ports(context: &Context, listeners: &[Socket]) -> Vec<HeldPort> {
    let mut open = still_open(context.reader, listeners).unwrap_or_default();
    open.sort_by_key(|listener| listener.port);
    let of_each_port = open.chunk_by(|one, other| one.port == other.port);
    of_each_port
        .filter_map(|sockets| held_port(context, sockets))
        .collect()
}

fn held_port(context: &Context, sockets: &[Socket]) -> Option<HeldPort> {
    let port = sockets[0].port;
    let holders = holders_of(context, sockets).unwrap_or_default();
    let warning = |holder: &str| {
        let message = format!(
            "port {port} is still open: the socket that a target listened on is held by {holder}"
        );
        Note::new(Code::PortStillHeld, message)
    };

    let Some(first) = holders.first() else {
        // It may also be the kernel, which closes the sockets of an io_uring after the exit.
        still_open(context.reader, sockets).ok()?.first()?;
        return Some(HeldPort {
            warning: warning("a process that cannot be seen"),
            may_close: true,
        });
    };
    let mut holder = name_some(holders.iter().map(|holder| &holder.process));
    let command = managers::command_to_free(context.reader, first, port);
    if let Some(command) = &command {
        holder += &format!("; use {command}");
    }
    Some(HeldPort {
        warning: warning(&holder).about(first.pid),
        may_close: command.is_none(),
    })
}

/// Those of the ports that only closed connections hold.
pub fn in_time_wait(reader: &Reader, ports: &[Endpoint]) -> BTreeSet<Port> {
    let listeners = listeners_on(reader, ports).unwrap_or_default();
    let closed = reader.sockets(Sockets::Closed, None);
    let mut held = BTreeSet::from_iter(closed.iter().flatten().map(|socket| socket.port));
    held.retain(|&port| ports.iter().any(|it| it.port == port));
    held.retain(|&port| listeners.iter().all(|it| it.port != port));
    held
}
