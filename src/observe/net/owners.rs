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
    owned: BTreeMap<Pid, Fact<HashSet<Inode>>>,
    /// Of several owners of a socket, this is the one that was named first.
    first: HashMap<Inode, Pid>,
}

impl Owners {
    /// Reads all the sockets that these processes own. The sockets of another network namespace count as
    /// hidden.
    pub fn read(reader: &Reader, processes: &[impl About]) -> Owners {
        let owned = reader.each(DESCRIPTORS, processes, |system, process| {
            let owned = system.sockets(process.pid(), None)?;
            if !owned.is_empty() && !system.shares_network(process.pid()) {
                return Err(Fault::Hidden);
            }
            Ok(owned)
        });
        Owners::new(processes, owned)
    }

    /// Looks only for these sockets. The search of a process ends as soon as it has shown them all.
    pub fn of(reader: &Reader, sockets: &[Socket], processes: &[impl About]) -> Owners {
        let wanted = inodes(sockets);
        let owned = reader.each(DESCRIPTORS, processes, move |system, process| {
            system.sockets(process.pid(), Some(&wanted))
        });
        Owners::new(processes, owned)
    }

    pub fn among_all(context: &Context, sockets: &[Socket]) -> Result<Owners, Problem> {
        Ok(Owners::of(context.reader, sockets, &context.all_pids()?))
    }

    fn new(processes: &[impl About], reads: Vec<Fact<HashSet<Inode>>>) -> Owners {
        let mut owned = BTreeMap::new();
        let mut first = HashMap::new();
        for (pid, read) in processes.iter().map(About::pid).zip(reads) {
            for &inode in read.iter().flatten() {
                first.entry(inode).or_insert(pid);
            }
            if read != Err(Fault::Gone) && read != Ok(HashSet::new()) {
                owned.insert(pid, read);
            }
        }
        Owners { owned, first }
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
        let may_own = |owned: &Fact<_>| owned.as_ref().err().is_none_or(Fault::is_failure);
        let holders = self.owned.iter().filter(|(_, owned)| may_own(owned));
        holders.map(|(&pid, _)| pid).collect()
    }

    /// The processes whose sockets could not be read, each with the reason.
    pub fn unread(&self) -> impl Iterator<Item = (Pid, &Fault)> {
        self.owned
            .iter()
            .filter_map(|(&pid, owned)| Some((pid, owned.as_ref().err()?)))
    }

    pub fn is_complete(&self) -> bool {
        self.unread().next().is_none()
    }

    /// Picks the sockets that this process owns.
    pub fn owned_by(&self, pid: Pid, sockets: &HashMap<Inode, Socket>) -> Fact<Vec<Socket>> {
        let Some(owned) = self.owned.get(&pid) else {
            return Ok(Vec::new());
        };
        let inodes = owned.as_ref().map_err(Fault::clone)?;
        let known = inodes.iter().filter_map(|inode| sockets.get(inode));
        Ok(known.copied().collect())
    }
}

/// The processes that can be seen to own any of these.
pub fn owners_of(context: &Context, sockets: &[Socket]) -> Result<Vec<Pinned>, Problem> {
    Ok(context.readable(&Owners::among_all(context, sockets)?.pids()))
}

pub fn inodes(sockets: &[Socket]) -> HashSet<Inode> {
    sockets.iter().map(|socket| socket.inode).collect()
}

pub fn by_inode(sockets: &[Socket]) -> HashMap<Inode, Socket> {
    sockets.iter().map(|&it| (it.inode, it)).collect()
}
