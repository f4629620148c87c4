//! The messages of nf_tables. The numbers of the attributes are those of the kernel's nf_tables.h, and
//! are named as there.

use super::diag::{at, attributes};
use libc::c_int;
use std::time::Duration;

/// The length of an attribute has 16 bits.
const KEYS_AT_ONCE: usize = 1024;

/// Those of an `nlmsghdr` and an `nfgenmsg`.
const HEADERS: usize = 20;

pub const LIST_ELEM: u16 = 1;

/// Of a message about the elements of a set.
const SET: u16 = 2;
const ELEMENTS: u16 = 3;

pub type Bytes = Vec<u8>;

/// Changes to one table. The kernel makes all of them or none.
pub struct Batch<'a> {
    bytes: Bytes,
    table: &'a str,
}

impl<'a> Batch<'a> {
    pub fn new(table: &'a str) -> Batch<'a> {
        let bytes = message(libc::NFNL_MSG_BATCH_BEGIN, 0, &[]);
        Batch { bytes, table }
    }

    pub fn finish(self) -> Bytes {
        [self.bytes, message(libc::NFNL_MSG_BATCH_END, 0, &[])].concat()
    }

    /// The kernel checks a batch that has no end, and then undoes it.
    pub fn without_commit(self) -> Bytes {
        self.bytes
    }

    /// The first attribute of every change is the name of the table.
    fn add(&mut self, change: c_int, flags: c_int, attributes: &[Bytes]) {
        let kind = libc::NFNL_SUBSYS_NFTABLES << 8 | change;
        let attributes = [text(1, self.table), attributes.concat()].concat();
        self.bytes
            .extend(message(kind, libc::NLM_F_ACK | flags, &attributes));
    }

    pub fn add_table(&mut self) {
        const FLAGS: u16 = 2;
        const OWNER: c_int = 2;
        let only_if_new = libc::NLM_F_CREATE | libc::NLM_F_EXCL;
        self.add(libc::NFT_MSG_NEWTABLE, only_if_new, &[number(FLAGS, OWNER)]);
    }

    pub fn add_chain(&mut self, name: &str, hook: c_int, priority: c_int) {
        const NAME: u16 = 3;
        const HOOK: u16 = 4;
        const TYPE: u16 = 7;
        const HOOK_NUM: u16 = 1;
        const HOOK_PRIORITY: u16 = 2;
        let hook = [number(HOOK_NUM, hook), number(HOOK_PRIORITY, priority)];
        let chain = [text(NAME, name), nest(HOOK, &hook), text(TYPE, "filter")];
        self.add(libc::NFT_MSG_NEWCHAIN, libc::NLM_F_CREATE, &chain);
    }

    /// With `filled_by_rules`, rules may add keys, which stay for that long.
    pub fn add_set(
        &mut self,
        name: &str,
        (key_type, key_length): (c_int, c_int),
        filled_by_rules: Option<Duration>,
    ) {
        const NAME: u16 = 2;
        const FLAGS: u16 = 3;
        const KEY_TYPE: u16 = 4;
        const KEY_LEN: u16 = 5;
        const ID: u16 = 10;
        const TIMEOUT: u16 = 11;
        let is_dynamic = filled_by_rules.map_or(0, |_| libc::NFT_SET_EVAL);
        let mut attributes = vec![
            text(NAME, name),
            number(FLAGS, libc::NFT_SET_TIMEOUT | is_dynamic),
            number(KEY_TYPE, key_type),
            number(KEY_LEN, key_length),
            // It must have one, but the rules go by its name.
            number(ID, 0),
        ];
        attributes.extend(filled_by_rules.map(|timeout| time(TIMEOUT, timeout)));
        self.add(libc::NFT_MSG_NEWSET, libc::NLM_F_CREATE, &attributes);
    }

    pub fn replace_keys(&mut self, set: &str, keys: &[Bytes], timeout: Duration) {
        const KEY: u16 = 1;
        const TIMEOUT: u16 = 4;
        self.add(libc::NFT_MSG_DELSETELEM, 0, &[text(SET, set)]);
        let element = |key: &Bytes| nest(LIST_ELEM, &[data(KEY, key), time(TIMEOUT, timeout)]);
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let elements = nest(ELEMENTS, &Vec::from_iter(keys.iter().map(element)));
            self.add(
                libc::NFT_MSG_NEWSETELEM,
                libc::NLM_F_CREATE,
                &[text(SET, set), elements],
            );
        }
    }

    pub fn add_rule(&mut self, chain: &str, steps: &[Bytes]) {
        const CHAIN: u16 = 2;
        const EXPRESSIONS: u16 = 4;
        let rule = [text(CHAIN, chain), nest(EXPRESSIONS, steps)];
        self.add(
            libc::NFT_MSG_NEWRULE,
            libc::NLM_F_CREATE | libc::NLM_F_APPEND,
            &rule,
        );
    }
}

/// The question that `count_keys` reads the answers to.
pub fn list_keys(table: &str, set: &str) -> Bytes {
    let kind = libc::NFNL_SUBSYS_NFTABLES << 8 | libc::NFT_MSG_GETSETELEM;
    message(
        kind,
        libc::NLM_F_DUMP,
        &[text(1, table), text(SET, set)].concat(),
    )
}

pub fn count_keys(mut messages: &[u8]) -> usize {
    let mut count = 0;
    while let Some(length) = at(messages, 0).map(|it| u32::from_ne_bytes(it) as usize) {
        let all = attributes(messages.get(HEADERS..length).unwrap_or_default());
        let lists = all.filter(|&(kind, _)| kind == ELEMENTS);
        count += lists.flat_map(|(_, list)| attributes(list)).count();
        messages = messages.get(length.max(HEADERS)..).unwrap_or_default();
    }
    count
}

/// A time of 0 would be no limit.
fn time(kind: u16, time: Duration) -> Bytes {
    const LONGEST_TICK_MS: u64 = 10;
    attribute(
        kind,
        &LONGEST_TICK_MS.max(time.as_millis() as u64).to_be_bytes(),
    )
}

/// An `nlmsghdr`, an `nfgenmsg` and attributes. The family `inet` has both IPv4 and IPv6.
fn message(kind: c_int, flags: c_int, attributes: &[u8]) -> Bytes {
    [
        &((HEADERS + attributes.len()) as u32).to_ne_bytes()[..],
        &(kind as u16).to_ne_bytes(),
        &((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes(),
        &[0; 8],
        &[libc::NFPROTO_INET as u8, 0],
        &(libc::NFNL_SUBSYS_NFTABLES as u16).to_be_bytes(),
        attributes,
    ]
    .concat()
}

pub fn attribute(kind: u16, value: &[u8]) -> Bytes {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

pub fn nest(kind: u16, attributes: &[Bytes]) -> Bytes {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

pub fn number(kind: u16, value: c_int) -> Bytes {
    attribute(kind, &value.to_be_bytes())
}

pub fn text(kind: u16, value: &str) -> Bytes {
    attribute(kind, &[value.as_bytes(), &[0]].concat())
}

pub fn data(kind: u16, value: &[u8]) -> Bytes {
    const VALUE: u16 = 1;
    nest(kind, &[attribute(VALUE, value)])
}
