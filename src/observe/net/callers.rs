//! The connections that `--stop-cmd` tries to make, which the gate has to let through.

use super::owners::Owners;
use crate::{model::Pid, observe::context::Context, os::Sockets};

/// Their local ports. What cannot be read now may be by the time that the client tries again.
pub fn ports_of_stop_cmd(context: &Context) -> Vec<u16> {
    let connecting = context
        .reader
        .sockets(Sockets::Connecting, None)
        .unwrap_or_default();
    if connecting.is_empty() {
        return Vec::new();
    }

    let script: Vec<Pid> = context
        .situation
        .scripts
        .last()
        .copied()
        .into_iter()
        .collect();
    let mut processes = context.readable(&script);
    let below = context.lineage.subtrees(&processes, |_| true);
    processes.extend(below.into_iter().flat_map(|subtree| subtree.processes));

    let owners = Owners::of(context.reader, &connecting, &processes);
    let own = connecting.iter().filter(|socket| owners.has(socket));
    own.map(|socket| socket.port.number).collect()
}
