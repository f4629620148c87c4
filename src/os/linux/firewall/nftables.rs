//! The messages of nf_tables. The numbers of the attributes are those of the kernel's nf_tables.h, and
//! are named as there.

use crate::os::linux::netlink::{self, Bytes, attribute, nest, number, text};
use libc::c_int;
use std::time::Duration;

/// The length of an attribute has 16 bits.
pub const KEYS_AT_ONCE: usize = 1024;

pub const LIST_ELEM: u16 = 1;

/// The attributes of a message about the elements of a set.
const SET: u16 = 2;
const ELEMENTS: u16 = 3;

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

    pub fn add_set(&mut self, name: &str, (key_type, key_length): (c_int, c_int)) {
        const NAME: u16 = 2;
        const FLAGS: u16 = 3;
        const KEY_TYPE: u16 = 4;
        const KEY_LEN: u16 = 5;
        const ID: u16 = 10;
        let attributes = [
            text(NAME, name),
            number(FLAGS, libc::NFT_SET_TIMEOUT),
            number(KEY_TYPE, key_type),
            number(KEY_LEN, key_length),
            // A set must have an id, but the rules go by its name.
            number(ID, 0),
        ];
        self.add(libc::NFT_MSG_NEWSET, libc::NLM_F_CREATE, &attributes);
    }

    pub fn replace_keys(&mut self, set: &str, keys: &[Bytes], timeout: Duration) {
        self.add(libc::NFT_MSG_DELSETELEM, 0, &[text(SET, set)]);
        self.change_keys(libc::NFT_MSG_NEWSETELEM, set, keys, Some(timeout));
    }

    /// `change` adds or deletes them. A key with no `timeout` stays.
    pub fn change_keys(
        &mut self,
        change: c_int,
        set: &str,
        keys: &[Bytes],
        timeout: Option<Duration>,
    ) {
        const KEY: u16 = 1;
        const TIMEOUT: u16 = 4;
        let timeout = timeout.map(|it| attribute(TIMEOUT, &(it.as_millis() as u64).to_be_bytes()));
        let element = |key: &Bytes| {
            nest(
                LIST_ELEM,
                &[data(KEY, key), timeout.clone().unwrap_or_default()],
            )
        };
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let elements = nest(ELEMENTS, &Vec::from_iter(keys.iter().map(element)));
            self.add(change, 0, &[text(SET, set), elements]);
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

fn message(kind: c_int, flags: c_int, attributes: &[u8]) -> Bytes {
    netlink::message(kind, flags, libc::NFNL_SUBSYS_NFTABLES as u16, attributes)
}

pub fn data(kind: u16, value: &[u8]) -> Bytes {
    const VALUE: u16 = 1;
    nest(kind, &[attribute(VALUE, value)])
}
