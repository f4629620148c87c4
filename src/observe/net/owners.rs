//! Which process holds which socket. Every question about that is answered from here.

use crate::{
    model::{Fact, Fault, Inode, Pid, Problem, Socket},
    observe::{context::Context, pinned::Pinned},
    os::{About, Reader},
};
use std::collections::{BTreeMap, HashMap, HashSet};

const DESCRIPTORS: &str = "its descriptors";

/// The sockets of some processes, at one moment.
pub struct Owners {
    /// A process that holds none, or is gone, is left out.
    held: BTreeMap<Pid, Fact<HashSet<Inode>>>,
    /// Of several holders of a socket, this is the one that was named first.
    first: HashMap<Inode, Pid>,
}

impl Owners {
    /// Reads all the sockets that these processes own. The sockets of another network namespace count as
    /// hidden.
    pub fn read(reader: &Reader, processes: &[impl About]) -> Owners {
        let held = reader.each(DESCRIPTORS, processes, |system, process| {
            let held = system.sockets(process.pid(), None)?;
            if !held.is_empty() && !system.shares_network(process.pid()) {
                return Err(Fault::Hidden);
            }
            Ok(held)
        });
        Owners::new(processes, held)
    }

    /// Looks only for these sockets. The search of a process ends as soon as it has shown them all.
    pub fn of(reader: &Reader, sockets: &[Socket], processes: &[impl About]) -> Owners {
        let wanted = inodes(sockets);
        let held = reader.each(DESCRIPTORS, processes, move |system, process| {
            system.sockets(process.pid(), Some(&wanted))
        });
        Owners::new(processes, held)
    }

    pub fn among_all(context: &Context, sockets: &[Socket]) -> Result<Owners, Problem> {
        Ok(Owners::of(context.reader, sockets, &context.all_pids()?))
    }

    fn new(processes: &[impl About], answers: Vec<Fact<HashSet<Inode>>>) -> Owners {
        let mut held = BTreeMap::new();
        let mut first = HashMap::new();
        for (pid, answer) in processes.iter().map(About::pid).zip(answers) {
            for &inode in answer.iter().flatten() {
                first.entry(inode).or_insert(pid);
            }
            if answer != Err(Fault::Gone) && answer != Ok(HashSet::new()) {
                held.insert(pid, answer);
            }
        }
        Owners { held, first }
    }

    pub fn owner(&self, socket: &Socket) -> Option<Pid> {
        self.first.get(&socket.inode).copied()
    }

    pub fn has(&self, socket: &Socket) -> bool {
        self.owner(socket).is_some()
    }

    pub fn inodes(&self) -> impl Iterator<Item = Inode> {
        self.first.keys().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    /// The processes that hold a socket, or that may, since they failed to be read.
    pub fn pids(&self) -> Vec<Pid> {
        let may_hold = |held: &Fact<_>| held.as_ref().err().is_none_or(Fault::is_failure);
        let holders = self.held.iter().filter(|(_, held)| may_hold(held));
        holders.map(|(&pid, _)| pid).collect()
    }

    /// The processes whose sockets could not be read, each with the reason.
    pub fn unread(&self) -> impl Iterator<Item = (Pid, &Fault)> {
        self.held
            .iter()
            .filter_map(|(&pid, held)| Some((pid, held.as_ref().err()?)))
    }

    pub fn is_complete(&self) -> bool {
        self.unread().next().is_none()
    }

    /// Picks the sockets that this process owns.
    pub fn held_by(&self, pid: Pid, sockets: &HashMap<Inode, Socket>) -> Fact<Vec<Socket>> {
        let Some(held) = self.held.get(&pid) else {
            return Ok(Vec::new());
        };
        let inodes = held.as_ref().map_err(Fault::clone)?;
        let known = inodes.iter().filter_map(|inode| sockets.get(inode));
        Ok(known.copied().collect())
    }
}

/// The processes that can be seen to hold any of these.
pub fn holders_of(context: &Context, sockets: &[Socket]) -> Result<Vec<Pinned>, Problem> {
    Ok(context.readable(&Owners::among_all(context, sockets)?.pids()))
}

pub fn inodes(sockets: &[Socket]) -> HashSet<Inode> {
    sockets.iter().map(|socket| socket.inode).collect()
}

pub fn by_inode(sockets: &[Socket]) -> HashMap<Inode, Socket> {
    sockets.iter().map(|&it| (it.inode, it)).collect()
}
