//! Whose turn it is on a connection whose counters leave that open.

use super::{ledger::Ledger, turn::Turn};
use crate::{
    model::{Connection, Inode, Phase, Pid},
    observe::net::owners::Owners,
    os::Reader,
};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Asks the sockets themselves. After a quick answer the kernel holds acknowledgements back, so a
/// socket that sends them at once has not just had one.
pub fn break_ties(
    reader: &Reader,
    owners: &Owners,
    reading: &[Connection],
    ledger: &Ledger,
) -> HashMap<Inode, Turn> {
    let mut ties: BTreeMap<Pid, HashSet<Inode>> = BTreeMap::new();
    for connection in reading {
        if connection.phase != Phase::Open || ledger.turn(connection).is_some() {
            continue;
        }
        if let Some(pid) = owners.owner(&connection.socket) {
            ties.entry(pid).or_default().insert(connection.socket.inode);
        }
    }

    let ties = Vec::from_iter(ties);
    let options = reader.each("its sockets' options", &ties, |system, (pid, sockets)| {
        system.acknowledges_at_once(*pid, sockets)
    });
    let turn = |at_once| if at_once { Turn::Server } else { Turn::Client };
    let options = options.into_iter().flatten().flatten();
    options.map(|(inode, it)| (inode, turn(it))).collect()
}
