//! The gate, as a table of nf_tables. Its rules never change. They act on the first packet of a
//! connection to a place in one of four sets, whose elements expire unless they are renewed.
//! `nft list ruleset` shows one of them as:
//!
//! ```text
//! ip ttl != 169 ip ttl != 199 tcp flags syn / syn,ack ip daddr . tcp dport @addresses4 drop
//! ```

use super::{
    nftables::Batch,
    rules::{self, Field, Rule},
    table::Table,
};
use crate::{
    model::{Gate, GateMode, Side, Socket},
    os::{linux::netlink::Bytes, probe},
};
use std::{collections::BTreeSet, net::IpAddr};

/// The name of a set, whether it is for IPv6, and whether its keys have an address before the port.
type Kind = (&'static str, bool, bool);

const SETS: [Kind; 4] = [
    ("ports4", false, false),
    ("ports6", true, false),
    ("addresses4", false, true),
    ("addresses6", true, true),
];

const CHAIN: &str = "gate";

/// The gate comes after the usual filters and address translation, so that what they drop stays dropped.
const PRIORITY: i32 = 200;

pub struct GateTable {
    table: Table,
}

impl GateTable {
    /// Lets the kernel check all of `new`, and changes nothing.
    pub fn rehearse(gate: &Gate) -> Result<(), String> {
        let table = Table::connect()?;
        table.send(&create_batch(&table, gate).without_commit())
    }

    pub fn new(gate: &Gate) -> Result<GateTable, String> {
        let table = Table::connect()?;
        table.send(&create_batch(&table, gate).finish())?;
        Ok(GateTable { table })
    }

    /// Replaces the places in one step, which also renews their lease.
    pub fn update(self, gate: &Gate) -> Result<GateTable, String> {
        let mut batch = self.table.batch();
        fill_sets(&mut batch, gate);
        self.table.send(&batch.finish())?;
        Ok(self)
    }
}

fn create_batch<'a>(table: &'a Table, gate: &Gate) -> Batch<'a> {
    let mut batch = table.batch();
    batch.add_table();
    batch.add_chain(CHAIN, libc::NF_INET_LOCAL_IN, PRIORITY);
    for (set, is_v6, has_addresses) in SETS {
        let address = has_addresses.then(|| Field::destination(is_v6));
        let key = Vec::from_iter(address.into_iter().chain([Field::DESTINATION_PORT]));
        batch.add_set(set, rules::key_type(&key));

        let rule = Rule::for_tcp(is_v6)
            .unless_ttl_is(probe::ttl_for(Side::Old))
            .unless_ttl_is(probe::ttl_for(Side::New))
            .with_flags(rules::SYN, rules::ACK)
            .with_key_in(&key, set);
        let steps = match gate.mode {
            GateMode::Refuse => rule.reset(),
            GateMode::Hold => rule.drop(),
        };
        batch.add_rule(CHAIN, &steps);
    }
    fill_sets(&mut batch, gate);
    batch
}

fn fill_sets(batch: &mut Batch, gate: &Gate) {
    for kind in SETS {
        batch.replace_keys(kind.0, &keys(kind, &gate.places), Gate::LEASE);
    }
}

fn keys((_, is_v6, has_addresses): Kind, places: &[Socket]) -> Vec<Bytes> {
    let key = |place: &Socket| {
        let port = place.port.number.to_be_bytes();
        // Each part of a key with several is padded to four bytes.
        let with_port = |address: &[u8]| [address, &port, &[0; 2]].concat();
        let is_wildcard = place.address.is_unspecified();
        let takes_v4_too = is_wildcard && place.address.is_ipv6() && !place.v6_only;
        let has_family = place.address.is_ipv6() == is_v6 || takes_v4_too;
        let belongs = has_family && is_wildcard != has_addresses;
        belongs.then(|| match place.address {
            _ if is_wildcard => port.to_vec(),
            IpAddr::V4(address) => with_port(&address.octets()),
            IpAddr::V6(address) => with_port(&address.octets()),
        })
    };
    Vec::from_iter(BTreeSet::from_iter(places.iter().filter_map(key)))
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
            is_v6: true,
            v6_only: false,
        };
        let gate = Gate {
            places: (1..3000).map(place).collect(),
            mode: GateMode::Hold,
        };
        let create = || {
            let mut table = Table::connect()?;
            table.name = "test".into();
            table
                .send(&create_batch(&table, &gate).finish())
                .map(|()| table)
        };
        if env::var_os(OWNER).is_some() {
            let _table = create().unwrap();
            io::stderr().write_all(b"!").unwrap();
            io::stdin().read_to_end(&mut Vec::new()).unwrap();
            // A panic ends the release build in this way: no destructor runs.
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
        assert_eq!(create().err(), None);
    }
}
