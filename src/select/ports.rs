//! Who holds a port.

use super::{Pinned, search::all_pids};
use crate::{
    model::{
        Fact, Fault, Inode, Note, Outcome, Pid, Port, Problem, Process, Protocol, Socket, Subject,
        Unknown,
    },
    os::{About, Reader},
};
use std::{collections::HashSet, sync::Arc};

/// The sockets that listened on some ports when the search began.
pub struct Listeners {
    ports: Vec<Port>,
    inodes: Arc<HashSet<Inode>>,
}

impl Listeners {
    pub fn on(reader: &Reader, ports: &[Port]) -> Result<Listeners, Problem> {
        let inodes = sockets_on(reader, ports)?
            .iter()
            .map(|socket| socket.inode)
            .collect();
        Ok(Listeners {
            ports: ports.to_vec(),
            inodes: Arc::new(inodes),
        })
    }

    /// The processes that hold one, or may. A socket that nobody is seen to hold is an unknown.
    pub fn holders(
        &self,
        reader: &Reader,
        unknowns: &mut Vec<Unknown>,
    ) -> Result<Vec<Pid>, Problem> {
        if self.inodes.is_empty() {
            return Ok(Vec::new());
        }
        let pids = all_pids(reader)?;
        let mut holders = Vec::new();
        let mut unowned = HashSet::clone(&self.inodes);
        for (&pid, held) in pids.iter().zip(self.held_by(reader, &pids)) {
            match held {
                Ok(held) if !held.is_empty() => {
                    unowned.retain(|inode| !held.contains(inode));
                    holders.push(pid);
                }
                Err(fault) if fault.is_failure() => holders.push(pid),
                _ => {}
            }
        }
        if unowned.is_empty() {
            return Ok(holders);
        }

        // Asking again leaves out a socket that was closed during the search.
        let mut hidden = sockets_on(reader, &self.ports)?;
        hidden.retain(|socket| unowned.contains(&socket.inode));
        hidden.dedup_by_key(|socket| socket.port);
        for Socket { port, .. } in hidden {
            let message = format!(
                "port {port} is in use by a process that cannot be seen; run as its user or as root"
            );
            unknowns.push(Unknown::new(
                Subject::Port,
                Note::new("hidden", message).means(Outcome::Denied),
            ));
        }
        Ok(holders)
    }

    /// Drops the processes that hold none of the sockets, now that they are pinned.
    pub fn keep_holders(
        &self,
        reader: &Reader,
        processes: &mut Vec<Pinned>,
        unknowns: &mut Vec<Unknown>,
    ) {
        let answers = self.held_by(reader, processes);
        for (pinned, held) in std::mem::take(processes).into_iter().zip(answers) {
            match held {
                Ok(held) if !held.is_empty() => processes.push(pinned),
                Ok(_) | Err(Fault::Gone) => {}
                Err(fault) => unknowns.push(Unknown::process(pinned.pid, &fault)),
            }
        }
    }

    fn held_by(&self, reader: &Reader, processes: &[impl About]) -> Vec<Fact<HashSet<Inode>>> {
        let inodes = Arc::clone(&self.inodes);
        reader.each("its descriptors", processes, move |procs, process| {
            procs.sockets(process.pid(), &inodes)
        })
    }
}

fn sockets_on(reader: &Reader, ports: &[Port]) -> Result<Vec<Socket>, Problem> {
    let mut sockets = Vec::new();
    for &port in ports {
        let found = reader.one("the sockets", move |procs| {
            procs.listeners(port.protocol, Some(port.number))
        });
        sockets.extend(
            found.map_err(|fault| Problem::unknown(format_args!("look up port {port}"), &fault))?,
        );
    }
    Ok(sockets)
}

/// Whether the process can be seen to listen on any TCP port.
pub fn listens(reader: &Reader, process: &Process) -> Fact<bool> {
    let mut held = reader.each("its descriptors", &[process.pid], |procs, &pid| {
        let listeners = procs.listeners(Protocol::Tcp, None)?;
        procs.sockets(pid, &listeners.iter().map(|socket| socket.inode).collect())
    });
    match held.remove(0) {
        Ok(held) => Ok(!held.is_empty()),
        Err(fault) if fault.is_failure() => Err(fault),
        Err(_) => Ok(false),
    }
}
