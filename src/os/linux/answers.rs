//! Holding answers back, as a table of nf_tables.
//!
//! The last segment of an answer has the flag PSH. Dropped on its way out, it stays in the socket's
//! queue, and when the server closes the connection, the kernel adds the FIN to it. Once that is let
//! go, the kernel's next try delivers both at once. The rules for each version of IP are:
//!
//! ```text
//! output  anything, on a connection in `held`            add it to `watched`
//! output  PSH, on a connection in `held`                 drop
//! output  FIN, on a connection in `watched`              add it to `closed`
//! input   SYN, which begins another from the same port   take it from `closed`
//! input   a request, on a connection in `closed`         add it to `crossed`
//! ```

use super::{
    nftables::{self, Bytes},
    rules::{self, FIN, Field, PSH, Rule, SYN},
    table::Table,
};
use crate::model::Flow;
use std::{net::IpAddr, time::Duration};

/// Before address translation on the way out, and after it on the way in, a packet has the addresses
/// of its socket.
const OUTPUT_PRIORITY: i32 = -150;
const INPUT_PRIORITY: i32 = 200;

/// A request that crosses a close comes within a round trip.
const CLOSED_FOR: Duration = Duration::from_secs(1);
/// It is longer than an answer can be stalled.
const WATCHED_FOR: Duration = Duration::from_secs(6);
const CROSSED_FOR: Duration = Duration::from_secs(86_400);

/// The usual TCP header, and the close_notify of TLS, which is no request.
const LONGEST_WITHOUT_REQUEST: i32 = 32 + 32;

pub struct AnswersTable(Table);

impl AnswersTable {
    pub fn new() -> Result<AnswersTable, String> {
        let table = Table::connect()?;
        let mut batch = table.batch();
        batch.add_table();
        batch.add_chain("output", libc::NF_INET_LOCAL_OUT, OUTPUT_PRIORITY);
        batch.add_chain("input", libc::NF_INET_LOCAL_IN, INPUT_PRIORITY);
        for is_v6 in [false, true] {
            let [held, watched, closed, crossed] =
                ["held", "watched", "closed", "crossed"].map(|set| name(set, is_v6));
            let sent = [
                Field::destination(is_v6),
                Field::DESTINATION_PORT,
                Field::SOURCE_PORT,
            ];
            let received = [
                Field::source(is_v6),
                Field::SOURCE_PORT,
                Field::DESTINATION_PORT,
            ];
            batch.add_set(&held, rules::key_type(&sent), None);
            batch.add_set(&watched, rules::key_type(&sent), Some(WATCHED_FOR));
            batch.add_set(&closed, rules::key_type(&sent), Some(CLOSED_FOR));
            batch.add_set(&crossed, rules::key_type(&sent), Some(CROSSED_FOR));

            let rule = || Rule::for_tcp(is_v6);
            let any = rule().with_key_in(&sent, &held);
            let answer = rule().with_flags(PSH, 0).with_key_in(&sent, &held);
            let close = rule().with_flags(FIN, 0).with_key_in(&sent, &watched);
            let successor = rule().with_flags(SYN, 0);
            let request = rule()
                .longer_than(LONGEST_WITHOUT_REQUEST)
                .with_key_in(&received, &closed);
            batch.add_rule("output", &any.add_key_to(&sent, &watched));
            batch.add_rule("output", &answer.drop());
            batch.add_rule("output", &close.add_key_to(&sent, &closed));
            batch.add_rule("input", &successor.take_key_from(&received, &closed));
            batch.add_rule("input", &request.add_key_to(&received, &crossed));
        }
        table.send(&batch.finish())?;
        Ok(AnswersTable(table))
    }

    /// These take the place of those that were held.
    pub fn hold(&self, flows: &[Flow], time: Duration) -> Result<(), String> {
        let mut batch = self.0.batch();
        for is_v6 in [false, true] {
            let of_version = flows.iter().filter(|flow| flow.peer.is_ipv6() == is_v6);
            batch.replace_keys(
                &name("held", is_v6),
                &Vec::from_iter(of_version.map(key)),
                time,
            );
        }
        self.0.send(&batch.finish()).map(drop)
    }

    pub fn count_crossed(&self) -> Result<usize, String> {
        let mut count = 0;
        for is_v6 in [false, true] {
            let question = nftables::list_keys(&self.0.name, &name("crossed", is_v6));
            count += nftables::count_keys(&self.0.send(&question)?.concat());
        }
        Ok(count)
    }
}

fn name(set: &str, is_v6: bool) -> String {
    format!("{set}{}", if is_v6 { 6 } else { 4 })
}

/// Each part is padded to four bytes.
fn key(flow: &Flow) -> Bytes {
    let mut key = match flow.peer {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    for port in [flow.peer_port, flow.port] {
        key.extend([port.to_be_bytes(), [0; 2]].concat());
    }
    key
}
