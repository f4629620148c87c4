//! The table of nf_tables that sends some connections through a queue. `nft list ruleset` shows its
//! rule for the answers on IPv4 as:
//!
//! ```text
//! ip saddr . tcp sport . ip daddr . tcp dport @flows4 queue flags bypass to 40000
//! ```

use crate::{
    model::Flow,
    os::linux::{
        firewall::{
            nftables::KEYS_AT_ONCE,
            rules::{self, Field, Rule},
            table::Table,
        },
        netlink::Bytes,
    },
};
use std::net::{IpAddr, SocketAddr};

/// Before address translation on the way out, and after it on the way in, a packet has the addresses
/// of its socket.
const OUTPUT_PRIORITY: i32 = -150;
const INPUT_PRIORITY: i32 = 200;

/// The names of the sets, each with whether it is for IPv6.
const SETS: [(&str, bool); 2] = [("flows4", false), ("flows6", true)];

pub struct Diversion(Table);

impl Diversion {
    /// The new table has no rule yet.
    pub fn new() -> Result<Diversion, String> {
        let table = Table::connect()?;
        let mut batch = table.batch();
        batch.add_table();
        for (set, is_v6) in SETS {
            batch.add_set(
                set,
                rules::key_type(&[source(is_v6), destination(is_v6)].concat()),
            );
        }
        table.send(&batch.finish())?;
        Ok(Diversion(table))
    }

    /// Kernels have one or the other of two ways to name a queue.
    pub fn lead_to(&self, queue: u16) -> Result<(), String> {
        self.add_rules(|rule| rule.queue(queue))
            .or_else(|_| self.add_rules(|rule| rule.queue_as_iptables_does(queue)))
    }

    fn add_rules(&self, to_queue: impl Fn(Rule) -> Vec<Bytes>) -> Result<(), String> {
        let mut batch = self.0.batch();
        batch.add_chain("answers", libc::NF_INET_LOCAL_OUT, OUTPUT_PRIORITY);
        batch.add_chain("requests", libc::NF_INET_LOCAL_IN, INPUT_PRIORITY);
        for (set, is_v6) in SETS {
            let (source, destination) = (source(is_v6), destination(is_v6));
            for (chain, key) in [
                ("answers", [source, destination]),
                ("requests", [destination, source]),
            ] {
                let rule = Rule::for_tcp(is_v6).with_key_in(&key.concat(), set);
                batch.add_rule(chain, &to_queue(rule));
            }
        }
        self.0.send(&batch.finish())
    }

    pub fn add(&self, flows: &[Flow]) -> Result<(), String> {
        self.change(libc::NFT_MSG_NEWSETELEM, flows)
    }

    pub fn remove(&self, flows: &[Flow]) -> Result<(), String> {
        self.change(libc::NFT_MSG_DELSETELEM, flows)
    }

    /// Thousands of keys would not fit into one message.
    fn change(&self, change: i32, flows: &[Flow]) -> Result<(), String> {
        for (set, is_v6) in SETS {
            let of_version = flows.iter().filter(|it| it.client.is_ipv6() == is_v6);
            let keys =
                Vec::from_iter(of_version.map(|it| [key(it.server), key(it.client)].concat()));
            for keys in keys.chunks(KEYS_AT_ONCE) {
                let mut batch = self.0.batch();
                batch.change_keys(change, set, keys, None);
                self.0.send(&batch.finish())?;
            }
        }
        Ok(())
    }
}

fn source(is_v6: bool) -> [Field; 2] {
    [Field::source(is_v6), Field::SOURCE_PORT]
}

fn destination(is_v6: bool) -> [Field; 2] {
    [Field::destination(is_v6), Field::DESTINATION_PORT]
}

/// Each part of a key is padded to four bytes.
fn key(end: SocketAddr) -> Bytes {
    let mut key = match end.ip() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    key.extend(end.port().to_be_bytes());
    key.extend([0; 2]);
    key
}
