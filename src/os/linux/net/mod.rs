//! The facts about sockets.

pub mod diag;
pub mod duplicates;
pub mod knock;
pub mod sockets;
mod traffic;
mod unix;

use super::procs::{
    Linux,
    records::{self, malformed},
};
use crate::{
    model::{Connection, Fact, Inode, Pid, Socket},
    os::{
        Closings, Knock, Sockets, inode,
        system::{net::Net, procs::Procs},
    },
};
use std::{collections::HashSet, ops::RangeInclusive, sync::Arc};

impl Net for Linux {
    fn list(&self, kind: Sockets, port: Option<u16>) -> Fact<Vec<Socket>> {
        sockets::list(kind, port)
    }

    /// gVisor writes 0 for all its counts, and has no `newest_pid` either.
    fn has_sockets(&self) -> bool {
        let counts = self.proc.read(self.own_pid().into(), "net/sockstat");
        !counts.is_ok_and(|counts| counts.starts_with(b"sockets: used 0\n"))
            || self.newest_pid().is_err()
    }

    fn ephemeral_ports(&self) -> Fact<RangeInclusive<u16>> {
        let file = self.proc.system_file("sys/net/ipv4/ip_local_port_range")?;
        match Vec::from_iter(records::words(&file.read()?).filter_map(records::decimal))[..] {
            [first, last] => Ok(first..=last),
            _ => Err(malformed("port range")),
        }
    }

    fn sockets(&self, pid: Pid, among: Option<&HashSet<Inode>>) -> Fact<HashSet<Inode>> {
        let is_wanted = |inode: &Inode| among.is_none_or(|among| among.contains(inode));
        let owned = self.via_live_thread(pid, |dir| {
            let mut owned = None;
            self.proc.descriptors(dir, |link| {
                let owned = owned.get_or_insert_with(HashSet::new);
                owned.extend(inode("socket", link).filter(is_wanted));
                among.is_none_or(|among| owned.len() < among.len())
            })?;
            Ok(owned)
        })?;
        Ok(owned.unwrap_or_default())
    }

    fn shares_network(&self, pid: Pid) -> bool {
        self.shares(pid, "ns/net") == Some(true)
    }

    fn traffic(&self, ports: &RangeInclusive<u16>) -> Fact<Vec<Connection>> {
        traffic::connections(ports)
    }

    fn closings(&self, ports: RangeInclusive<u16>) -> Fact<Arc<dyn Closings>> {
        traffic::closings(ports)
    }

    fn acknowledges_at_once(&self, pid: Pid, among: &HashSet<Inode>) -> Fact<Vec<(Inode, bool)>> {
        duplicates::read_quickack(&self.proc, pid, among)
    }

    fn knock(&self, listener: Socket) -> Fact<Box<dyn Knock>> {
        Ok(Box::new(knock::Caller::to(listener)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::net::UnixDatagram;

    #[test]
    fn a_second_search_does_not_rely_on_where_the_first_one_found_a_socket() {
        let linux = Linux::open().unwrap();
        let socket = UnixDatagram::unbound().unwrap();
        let wanted = HashSet::from([rustix::fs::fstat(&socket).unwrap().st_ino]);
        let search = || linux.sockets(linux.own_pid(), Some(&wanted)).unwrap();
        assert_eq!(search(), wanted);
        assert_eq!(search(), wanted);

        let moved = socket.try_clone().unwrap();
        drop(socket);
        assert_eq!(search(), wanted);

        drop(moved);
        assert_eq!(search(), HashSet::new());
    }
}
