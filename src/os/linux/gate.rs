//! The gate, as a table of nf_tables. The table belongs to a netlink socket, so no other program can
//! change it, and the kernel removes it when that socket closes, however gracestop ends.
//!
//! Its rules never change. They act on the first packet of a connection to a place in one of four
//! sets, whose elements expire unless they are renewed.

use super::{diag::at, nftables::Batch};
use crate::{
    model::{Gate, Socket},
    os::random,
};
use rustix::{
    io::Errno,
    net::{
        AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, {self},
    },
};
use std::{net::IpAddr, os::fd::OwnedFd};

/// The places of one kind. A key is an address, if the set has addresses, and then a port.
#[derive(Clone, Copy)]
pub struct Set {
    pub name: &'static str,
    pub is_v6: bool,
    pub has_addresses: bool,
}

const SETS: [Set; 4] = [
    Set {
        name: "ports4",
        is_v6: false,
        has_addresses: false,
    },
    Set {
        name: "ports6",
        is_v6: true,
        has_addresses: false,
    },
    Set {
        name: "addresses4",
        is_v6: false,
        has_addresses: true,
    },
    Set {
        name: "addresses6",
        is_v6: true,
        has_addresses: true,
    },
];

pub struct Table {
    link: OwnedFd,
    name: String,
}

impl Table {
    /// Lets the kernel check all of `new`, and changes nothing.
    pub fn rehearse(gate: &Gate) -> Result<(), String> {
        let table = Table::unmade()?;
        table.send(&table.making(gate).for_a_check())
    }

    pub fn new(gate: &Gate) -> Result<Table, String> {
        let table = Table::unmade()?;
        table.send(&table.making(gate).finish())?;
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

    fn unmade() -> Result<Table, String> {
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

    fn making(&self, gate: &Gate) -> Batch<'_> {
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
    let mut keys = Vec::from_iter(places.iter().filter_map(key));
    keys.sort_unstable();
    keys.dedup();
    keys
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
    use crate::model::{GateMode, Port, Protocol};
    use std::{env, panic, process::Command};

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
    fn a_table_of_many_places_is_gone_after_a_panic() {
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
        let table = Table::new(&gate).unwrap();
        let namesake = Table {
            name: table.name.clone(),
            ..Table::unmade().unwrap()
        };
        let make_namesake = || namesake.send(&namesake.making(&gate).finish());
        assert!(make_namesake().is_err());
        let work = move || {
            table.update(&[]).unwrap();
            panic::panic_any(7);
        };
        assert!(panic::catch_unwind(work).unwrap_err().is::<i32>());
        assert_eq!(make_namesake(), Ok(()));
    }
}
