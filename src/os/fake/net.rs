//! Reading the sockets of the invented machine.

use super::{Fake, clients::listener};
use crate::{
    model::{Connection, Fact, Fetch, Inode, Pid, Protocol, Socket},
    os::system::net::{Closed, Closings, Knock, Net, Sockets},
};
use std::{collections::HashSet, ops::RangeInclusive, sync::Arc};

impl Net for Fake {
    fn list(&self, kind: Sockets, _: Option<u16>) -> Fact<Vec<Socket>> {
        let machine = self.begin_read("list", Pid::INIT)?;
        let connections = machine.network.connections(None, machine.now);
        Ok(match kind {
            Sockets::Listeners(Protocol::Tcp) => machine
                .listeners()
                .iter()
                .map(|&pid| listener(machine[pid].session))
                .collect(),
            Sockets::Connections => connections.iter().map(|it| it.socket).collect(),
            _ => Vec::new(),
        })
    }

    fn ephemeral_ports(&self) -> Fact<RangeInclusive<u16>> {
        self.read("ephemeral_ports", Pid::INIT, |_| 32_768..=60_999)
    }

    fn sockets(&self, pid: Pid, among: Option<&HashSet<Inode>>) -> Fact<HashSet<Inode>> {
        let listener = self.read("sockets", pid, |it| {
            it.listens.then(|| listener(it.session).inode)
        })?;
        let machine = self.machine();
        let connections = machine.network.connections(Some(pid), machine.now);
        let held = connections.iter().map(|it| it.socket.inode).chain(listener);
        Ok(held
            .filter(|it| among.is_none_or(|among| among.contains(it)))
            .collect())
    }

    fn shares_network(&self, _: Pid) -> bool {
        true
    }

    fn traffic(&self, _: &RangeInclusive<u16>) -> Fact<Vec<Connection>> {
        let machine = self.begin_read("traffic", Pid::INIT)?;
        Ok(machine.network.connections(None, machine.now))
    }

    fn closings(&self, _: RangeInclusive<u16>) -> Fact<Arc<dyn Closings>> {
        self.begin_read("closings", Pid::INIT)?
            .network
            .ended
            .clear();
        Ok(Arc::new(self.clone()))
    }

    fn status_of_url(&self, _: &Fetch) -> Option<u16> {
        self.machine().listener().map(|_| 200)
    }

    fn knock(&self, _: Socket) -> Fact<Box<dyn Knock>> {
        self.read("knock", Pid::INIT, |_| ())?;
        Ok(Box::new(self.clone()))
    }
}

impl Closings for Fake {
    fn take(&self) -> Closed {
        let connections = std::mem::take(&mut self.machine().network.ended);
        Closed {
            connections,
            has_gaps: false,
        }
    }
}

impl Knock for Fake {
    fn is_accepted(&mut self) -> Fact<bool> {
        let machine = self.begin_read("is_accepted", Pid::INIT)?;
        Ok(machine
            .listeners()
            .pop()
            .is_some_and(|pid| machine[pid].accepts))
    }
}
