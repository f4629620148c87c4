//! The messages that make the gate's table. The numbers of the attributes are those of the kernel's
//! nf_tables.h, and are named as there. `nft list ruleset` shows one of the rules as:
//!
//! ```text
//! tcp flags syn / syn,ack ip daddr . tcp dport @addresses4 drop
//! ```

use crate::model::GateMode;
use libc::c_int;
use std::time::Duration;

const CHAIN: &str = "gate";
/// After the usual filters and address translation, so that what they drop stays dropped.
const PRIORITY: c_int = 200;
const FIRST_REGISTER: c_int = libc::NFT_REG32_00;
/// The length of an attribute has 16 bits.
const KEYS_AT_ONCE: usize = 1024;
const LIST_ELEM: u16 = 1;

type Bytes = Vec<u8>;

/// The places of one kind. A key is an address, if the set has addresses, and then a port.
#[derive(Clone, Copy)]
pub struct Set {
    name: &'static str,
    pub is_v6: bool,
    pub has_addresses: bool,
}

impl Set {
    pub const fn new(name: &'static str, is_v6: bool, has_addresses: bool) -> Set {
        Set {
            name,
            is_v6,
            has_addresses,
        }
    }
}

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

    pub fn add_chain(&mut self) {
        const NAME: u16 = 3;
        const HOOK: u16 = 4;
        const TYPE: u16 = 7;
        const HOOK_NUM: u16 = 1;
        const HOOK_PRIORITY: u16 = 2;
        let hook = [
            number(HOOK_NUM, libc::NF_INET_LOCAL_IN),
            number(HOOK_PRIORITY, PRIORITY),
        ];
        let chain = [text(NAME, CHAIN), nest(HOOK, &hook), text(TYPE, "filter")];
        self.add(libc::NFT_MSG_NEWCHAIN, libc::NLM_F_CREATE, &chain);
    }

    pub fn add_set(&mut self, set: Set, timeout: Duration) {
        const NAME: u16 = 2;
        const FLAGS: u16 = 3;
        const KEY_TYPE: u16 = 4;
        const KEY_LEN: u16 = 5;
        const ID: u16 = 10;
        const TIMEOUT: u16 = 11;
        // Only `nft` reads the type of a key, to print it. That of a pair has 6 bits for each part.
        const PORT: c_int = 13;
        const IPV4_ADDRESS: c_int = 7;
        const IPV6_ADDRESS: c_int = 8;
        let (key_type, key_length) = match (set.has_addresses, set.is_v6) {
            (false, _) => (PORT, 2),
            (true, false) => (IPV4_ADDRESS << 6 | PORT, 8),
            (true, true) => (IPV6_ADDRESS << 6 | PORT, 20),
        };
        let attributes = [
            text(NAME, set.name),
            number(FLAGS, libc::NFT_SET_TIMEOUT),
            number(KEY_TYPE, key_type),
            number(KEY_LEN, key_length),
            // It must have one, but the rules go by its name.
            number(ID, 0),
            attribute(TIMEOUT, &(timeout.as_millis() as u64).to_be_bytes()),
        ];
        self.add(libc::NFT_MSG_NEWSET, libc::NLM_F_CREATE, &attributes);
    }

    pub fn empty_set(&mut self, set: Set) {
        const SET: u16 = 2;
        self.add(libc::NFT_MSG_DELSETELEM, 0, &[text(SET, set.name)]);
    }

    pub fn add_keys(&mut self, set: Set, keys: &[Bytes]) {
        const SET: u16 = 2;
        const ELEMENTS: u16 = 3;
        const KEY: u16 = 1;
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let elements =
                Vec::from_iter(keys.iter().map(|key| nest(LIST_ELEM, &[data(KEY, key)])));
            let attributes = [text(SET, set.name), nest(ELEMENTS, &elements)];
            self.add(libc::NFT_MSG_NEWSETELEM, libc::NLM_F_CREATE, &attributes);
        }
    }

    pub fn add_rule(&mut self, set: Set, mode: GateMode) {
        const RULE_CHAIN: u16 = 2;
        const EXPRESSIONS: u16 = 4;
        let rule = [
            text(RULE_CHAIN, CHAIN),
            nest(EXPRESSIONS, &steps(set, mode)),
        ];
        self.add(libc::NFT_MSG_NEWRULE, libc::NLM_F_CREATE, &rule);
    }
}

/// Each step works on the first register, unless it is given another.
fn steps(set: Set, mode: GateMode) -> Vec<Bytes> {
    const SYN: u8 = 0x02;
    const ACK: u8 = 0x10;
    // Fields of a packet: their header, offset and length.
    const TCP_FLAGS: [c_int; 3] = [libc::NFT_PAYLOAD_TRANSPORT_HEADER, 13, 1];
    const PORT: [c_int; 3] = [libc::NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2];
    const IPV4_ADDRESS: [c_int; 3] = [libc::NFT_PAYLOAD_NETWORK_HEADER, 16, 4];
    const IPV6_ADDRESS: [c_int; 3] = [libc::NFT_PAYLOAD_NETWORK_HEADER, 24, 16];
    let (family, address) = if set.is_v6 {
        (libc::NFPROTO_IPV6, IPV6_ADDRESS)
    } else {
        (libc::NFPROTO_IPV4, IPV4_ADDRESS)
    };

    let mut steps = vec![
        load_meta(libc::NFT_META_NFPROTO),
        require(family as u8),
        load_meta(libc::NFT_META_L4PROTO),
        require(libc::IPPROTO_TCP as u8),
        load(TCP_FLAGS, FIRST_REGISTER),
        mask(SYN | ACK),
        require(SYN),
    ];
    let mut register = FIRST_REGISTER;
    if set.has_addresses {
        steps.push(load(address, register));
        // A register has four bytes.
        register += address[2] / 4;
    }
    steps.extend([load(PORT, register), require_among(set), decide(mode)]);
    steps
}

fn load_meta(key: c_int) -> Bytes {
    const DREG: u16 = 1;
    const KEY: u16 = 2;
    step("meta", &[number(DREG, FIRST_REGISTER), number(KEY, key)])
}

fn load([header, offset, length]: [c_int; 3], register: c_int) -> Bytes {
    const DREG: u16 = 1;
    const BASE: u16 = 2;
    const OFFSET: u16 = 3;
    const LEN: u16 = 4;
    let attributes = [
        number(DREG, register),
        number(BASE, header),
        number(OFFSET, offset),
        number(LEN, length),
    ];
    step("payload", &attributes)
}

fn mask(bits: u8) -> Bytes {
    const SREG: u16 = 1;
    const DREG: u16 = 2;
    const LEN: u16 = 3;
    const MASK: u16 = 4;
    const XOR: u16 = 5;
    let attributes = [
        number(SREG, FIRST_REGISTER),
        number(DREG, FIRST_REGISTER),
        number(LEN, 1),
        data(MASK, &[bits]),
        data(XOR, &[0]),
    ];
    step("bitwise", &attributes)
}

fn require(value: u8) -> Bytes {
    const SREG: u16 = 1;
    const OP: u16 = 2;
    const DATA: u16 = 3;
    let attributes = [
        number(SREG, FIRST_REGISTER),
        number(OP, libc::NFT_CMP_EQ),
        data(DATA, &[value]),
    ];
    step("cmp", &attributes)
}

fn require_among(set: Set) -> Bytes {
    const SET: u16 = 1;
    const SREG: u16 = 2;
    step(
        "lookup",
        &[text(SET, set.name), number(SREG, FIRST_REGISTER)],
    )
}

fn decide(mode: GateMode) -> Bytes {
    const REJECT_TYPE: u16 = 1;
    const DREG: u16 = 1;
    const DATA: u16 = 2;
    const VERDICT: u16 = 2;
    const CODE: u16 = 1;
    match mode {
        GateMode::Refuse => step("reject", &[number(REJECT_TYPE, libc::NFT_REJECT_TCP_RST)]),
        GateMode::Hold => {
            let drop = nest(DATA, &[nest(VERDICT, &[number(CODE, libc::NF_DROP)])]);
            step("immediate", &[number(DREG, libc::NFT_REG_VERDICT), drop])
        }
    }
}

fn step(name: &str, attributes: &[Bytes]) -> Bytes {
    const NAME: u16 = 1;
    const DATA: u16 = 2;
    nest(LIST_ELEM, &[text(NAME, name), nest(DATA, attributes)])
}

/// An `nlmsghdr`, an `nfgenmsg` and attributes. The family `inet` has both IPv4 and IPv6.
fn message(kind: c_int, flags: c_int, attributes: &[u8]) -> Bytes {
    const HEADERS: usize = 20;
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

fn attribute(kind: u16, value: &[u8]) -> Bytes {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

fn nest(kind: u16, attributes: &[Bytes]) -> Bytes {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

fn number(kind: u16, value: c_int) -> Bytes {
    attribute(kind, &value.to_be_bytes())
}

fn text(kind: u16, value: &str) -> Bytes {
    attribute(kind, &[value.as_bytes(), &[0]].concat())
}

fn data(kind: u16, value: &[u8]) -> Bytes {
    const VALUE: u16 = 1;
    nest(kind, &[attribute(VALUE, value)])
}
