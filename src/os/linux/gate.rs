//! The gate, as a table of nf_tables. The table belongs to a netlink socket, so no other program can
//! change it, and the kernel removes it when that socket closes, however gracestop ends.
//!
//! Its rules never change. They act on the first packet of a connection to a place in one of four
//! sets, whose elements expire unless they are renewed.

use super::{
    diag::at,
    nftables::{Batch, Set},
};
use crate::{
    model::{Gate, Socket},
    os::random,
};
use rustix::{
    io::Errno,
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink},
};
use std::{collections::BTreeSet, net::IpAddr, os::fd::OwnedFd};

const SETS: [Set; 4] = [
    Set::new("ports4", false, false),
    Set::new("ports6", true, false),
    Set::new("addresses4", false, true),
    Set::new("addresses6", true, true),
];

pub struct Table {
    link: OwnedFd,
    name: String,
}

impl Table {
    /// Lets the kernel check all of `new`, and changes nothing.
    pub fn rehearse(gate: &Gate) -> Result<(), String> {
        let table = Table::connect()?;
        table.send(&table.create_batch(gate).without_commit())
    }

    pub fn new(gate: &Gate) -> Result<Table, String> {
        let table = Table::connect()?;
        table.send(&table.create_batch(gate).finish())?;
        Ok(table)
    }

    /// Replaces the places in one step, which also renews their lease.
    pub fn update(&self, places: &[Socket]) -> Result<(), String> {
        let mut batch = Batch::new(&self.name);
        for set in SETS {
            batch.empty_set(set);
            batch.add_keys(set, &keys(set, places));
        }
        self.send(&batch.finish())
    }

    fn connect() -> Result<Table, String> {
        let link = net::socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            Some(netlink::NETFILTER),
        );
        // Containers that share a network have PIDs of their own.
        let name = format!("gracestop-{}-{:08x}", std::process::id(), random() as u32);
        Ok(Table {
            link: link.map_err(explain)?,
            name,
        })
    }

    fn create_batch(&self, gate: &Gate) -> Batch<'_> {
        let mut batch = Batch::new(&self.name);
        batch.add_table();
        batch.add_chain();
        for set in SETS {
            batch.add_set(set, Gate::LEASE);
            batch.add_rule(set, gate.mode);
            batch.add_keys(set, &keys(set, &gate.places));
        }
        batch
    }

    /// The kernel works through a batch within the call, so all its answers are there afterwards.
    fn send(&self, batch: &[u8]) -> Result<(), String> {
        net::send(&self.link, batch, SendFlags::empty()).map_err(explain)?;
        let mut errors = Vec::new();
        let mut answer = [0; 64];
        loop {
            match net::recv(&self.link, &mut answer, RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => break,
                received => received.map_err(explain)?,
            };
            // An `nlmsghdr`, and then an error number or 0.
            errors.extend(at(&answer, 16).map(i32::from_ne_bytes));
        }
        match errors.iter().find(|&&error| error != 0) {
            Some(error) => Err(explain(Errno::from_raw_os_error(-error))),
            None if errors.is_empty() => Err(explain(Errno::NOSYS)),
            None => Ok(()),
        }
    }
}

fn keys(set: Set, places: &[Socket]) -> Vec<Vec<u8>> {
    let key = |place: &Socket| {
        let port = place.port.number.to_be_bytes();
        // Each part of a key with several is padded to four bytes.
        let with_port = |address: &[u8]| [address, &port, &[0; 2]].concat();
        let is_wildcard = place.address.is_unspecified();
        let takes_v4_too = is_wildcard && place.address.is_ipv6() && !place.v6_only;
        let has_family = place.address.is_ipv6() == set.is_v6 || takes_v4_too;
        let belongs = has_family && is_wildcard != set.has_addresses;
        belongs.then(|| match place.address {
            _ if is_wildcard => port.to_vec(),
            IpAddr::V4(address) => with_port(&address.octets()),
            IpAddr::V6(address) => with_port(&address.octets()),
        })
    };
    Vec::from_iter(BTreeSet::from_iter(places.iter().filter_map(key)))
}

fn explain(errno: Errno) -> String {
    match errno {
        Errno::PERM | Errno::ACCESS => "it needs CAP_NET_ADMIN, which root has".into(),
        Errno::PROTONOSUPPORT
        | Errno::AFNOSUPPORT
        | Errno::OPNOTSUPP
        | Errno::INVAL
        | Errno::NOENT
        | Errno::NOSYS => {
            format!("it needs Linux 5.15 with nf_tables, and this kernel says: {errno}")
        }
        _ => format!("nf_tables says: {errno}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{GateMode, Port, Protocol, Signal};
    use std::{
        env,
        io::{self, Read, Write},
        os::unix::process::ExitStatusExt,
        process::{Command, Stdio},
    };

    /// Runs the calling test again in a network namespace of its own, and is true there.
    fn is_in_a_network_of_its_own() -> bool {
        const INSIDE: &str = "GRACESTOP_TEST_INSIDE";
        if env::var_os(INSIDE).is_some() {
            return true;
        }
        let unshare = || {
            let mut unshare = Command::new("unshare");
            unshare.args(["--net", "--user", "--map-root-user"]);
            unshare
        };
        let is_possible = unshare()
            .arg("true")
            .status()
            .is_ok_and(|probe| probe.success());
        if is_possible || env::var_os("CI").is_some() {
            let name = std::thread::current().name().unwrap().to_owned();
            let mut test = unshare();
            test.arg(env::current_exe().unwrap())
                .args(["--exact", &name]);
            let output = test.env(INSIDE, "true").output().unwrap();
            assert!(
                String::from_utf8_lossy(&output.stdout).contains("1 passed"),
                "{output:?}"
            );
        }
        false
    }

    #[test]
    fn a_table_of_many_places_is_gone_after_an_abort() {
        const OWNER: &str = "GRACESTOP_TEST_OWNER";
        if !is_in_a_network_of_its_own() {
            return;
        }
        let place = |number| Socket {
            inode: 0,
            address: [0, 0, 0, 0, 0, 0, 0, 1u16].into(),
            port: Port {
                number,
                protocol: Protocol::Tcp,
            },
            peer_port: 0,
            v6_only: false,
        };
        let gate = Gate {
            places: (1..3000).map(place).collect(),
            mode: GateMode::Hold,
        };
        let table = Table {
            name: "test".into(),
            ..Table::connect().unwrap()
        };
        let create = || table.send(&table.create_batch(&gate).finish());
        if env::var_os(OWNER).is_some() {
            create().unwrap();
            io::stderr().write_all(b"!").unwrap();
            io::stdin().read_to_end(&mut Vec::new()).unwrap();
            // As a panic ends the release build: no destructor runs.
            crate::os::die_of(Signal::reported(libc::SIGABRT));
        }

        let mut owner = Command::new(env::current_exe().unwrap());
        owner.args(env::args().skip(1)).env(OWNER, "true");
        owner
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut owner = owner.spawn().unwrap();
        owner.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        assert!(
            create().is_err(),
            "the name is taken while the table stands"
        );
        assert_eq!(owner.wait().unwrap().signal(), Some(libc::SIGABRT));
        assert_eq!(create(), Ok(()));
    }
}
