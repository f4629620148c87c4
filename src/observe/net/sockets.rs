//! Which process holds which socket.

use crate::{
    model::{Endpoint, Fact, Fault, Inode, Pid, Protocol, Socket},
    os::{About, Procs, Reader},
};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

const DESCRIPTORS: &str = "its descriptors";

/// Some sockets whose holders are wanted.
#[derive(Clone)]
pub struct Sockets(Arc<HashSet<Inode>>);

pub struct Holders {
    /// Those that hold one of the sockets, or that failed to be read.
    pub pids: Vec<Pid>,
    /// The sockets that nobody was seen to hold.
    pub unowned: HashSet<Inode>,
}

impl Sockets {
    pub fn new(sockets: &[Socket]) -> Sockets {
        Sockets(Arc::new(
            sockets.iter().map(|socket| socket.inode).collect(),
        ))
    }

    /// Which of them each process holds.
    pub fn held_by(&self, reader: &Reader, pids: &[Pid]) -> Vec<Fact<HashSet<Inode>>> {
        let sockets = self.clone();
        reader.each(DESCRIPTORS, pids, move |procs, &pid| {
            procs.sockets(pid, Some(&sockets.0))
        })
    }

    pub fn holders_among(&self, reader: &Reader, pids: &[Pid]) -> Holders {
        let mut holders = Holders {
            pids: Vec::new(),
            unowned: HashSet::clone(&self.0),
        };
        for (&pid, held) in pids.iter().zip(self.held_by(reader, pids)) {
            match held {
                Ok(held) if !held.is_empty() => {
                    for inode in &held {
                        holders.unowned.remove(inode);
                    }
                    holders.pids.push(pid);
                }
                Err(fault) if fault.is_failure() => holders.pids.push(pid),
                _ => {}
            }
        }
        holders
    }

    /// Whether the process can be seen to hold one.
    pub fn has_holder(&self, procs: &dyn Procs, pid: Pid) -> Fact<bool> {
        match procs.sockets(pid, Some(&self.0)) {
            Err(Fault::Hidden) => Ok(false),
            held => Ok(!held?.is_empty()),
        }
    }
}

/// The listeners that serve any of these. The kernel is asked once, however many there are.
pub fn listeners_on(reader: &Reader, endpoints: &[Endpoint]) -> Fact<Vec<Socket>> {
    let mut sockets = Vec::new();
    for protocol in [Protocol::Tcp, Protocol::Udp] {
        let mut wanted = endpoints.to_vec();
        wanted.retain(|endpoint| endpoint.port.protocol == protocol);
        if !wanted.is_empty() {
            let port = only_port(&wanted);
            sockets
                .extend(reader.one("the sockets", move |procs| procs.listeners(protocol, port))?);
        }
    }
    sockets.retain(|socket| endpoints.iter().any(|&endpoint| socket.serves(endpoint)));
    Ok(sockets)
}

/// The kernel filters by one port for less than it takes to describe every socket.
pub fn only_port(endpoints: &[Endpoint]) -> Option<u16> {
    let first = endpoints.first()?.port.number;
    endpoints
        .iter()
        .all(|other| other.port.number == first)
        .then_some(first)
}

pub fn all_listeners(procs: &dyn Procs) -> Fact<Vec<Socket>> {
    let tcp = procs.listeners(Protocol::Tcp, None)?;
    let udp = procs.listeners(Protocol::Udp, None)?;
    Ok([tcp, udp].concat())
}

/// The sockets on which each process can be seen to listen.
pub fn listeners_of(reader: &Reader, processes: &[impl About]) -> Vec<Fact<Vec<Socket>>> {
    listeners_among(reader, held_by(reader, processes))
}

/// The sockets that each process can be seen to hold.
pub fn held_by(reader: &Reader, processes: &[impl About]) -> Vec<Fact<HashSet<Inode>>> {
    reader.each(DESCRIPTORS, processes, |procs, process| {
        match procs.sockets(process.pid(), None) {
            Err(fault) if !fault.is_failure() => Ok(HashSet::new()),
            held => held,
        }
    })
}

pub fn listeners_among(reader: &Reader, held: Vec<Fact<HashSet<Inode>>>) -> Vec<Fact<Vec<Socket>>> {
    let mut listeners: Fact<HashMap<Inode, Socket>> = Ok(HashMap::new());
    if held.iter().flatten().any(|inodes| !inodes.is_empty()) {
        listeners = reader.one("all sockets", |procs| {
            let sockets = all_listeners(procs)?.into_iter();
            Ok(sockets.map(|socket| (socket.inode, socket)).collect())
        });
    }
    let listening = |inodes: Fact<HashSet<Inode>>| {
        let listeners = listeners.as_ref().map_err(Fault::clone)?;
        let mut sockets: Vec<Socket> = inodes?
            .iter()
            .filter_map(|inode| listeners.get(inode))
            .copied()
            .collect();
        sockets.sort_by_key(|socket| socket.port);
        Ok(sockets)
    };
    held.into_iter().map(listening).collect()
}

/// The lowest TCP port on which each process can be seen to listen.
pub fn first_tcp_ports(reader: &Reader, pids: &[Pid]) -> Vec<Fact<Option<u16>>> {
    let first = |sockets: Vec<Socket>| {
        let mut ports = sockets.iter().map(|socket| socket.port);
        Some(ports.find(|port| port.protocol == Protocol::Tcp)?.number)
    };
    let listeners = listeners_of(reader, pids).into_iter();
    listeners.map(|sockets| sockets.map(first)).collect()
}
