//! The rules of nf_tables about TCP packets. A rule is a list of steps, each of which loads a value
//! into registers, ends the rule unless they hold something, or acts.

use super::nftables::{LIST_ELEM, data};
use crate::os::linux::netlink::{Bytes, attribute, nest, number, text};
use libc::{
    NFT_CMP_EQ, NFT_CMP_NEQ, NFT_PAYLOAD_NETWORK_HEADER, NFT_PAYLOAD_TRANSPORT_HEADER, c_int,
};

pub const SYN: u8 = 0x02;
pub const ACK: u8 = 0x10;

/// A packet passes if nobody serves the queue.
const BYPASS: u16 = 1;

const FIRST_REGISTER: c_int = libc::NFT_REG32_00;

/// A part of a packet: its header, offset and length.
#[derive(Clone, Copy)]
pub struct Field(c_int, c_int, c_int);

impl Field {
    pub const SOURCE_PORT: Field = Field(NFT_PAYLOAD_TRANSPORT_HEADER, 0, 2);
    pub const DESTINATION_PORT: Field = Field(NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2);

    pub fn source(is_v6: bool) -> Field {
        let (offset, length) = if is_v6 { (8, 16) } else { (12, 4) };
        Field(NFT_PAYLOAD_NETWORK_HEADER, offset, length)
    }

    pub fn destination(is_v6: bool) -> Field {
        let Field(header, offset, length) = Field::source(is_v6);
        Field(header, offset + length, length)
    }

    /// A register has four bytes.
    fn registers(self) -> c_int {
        (self.2 + 3) / 4
    }
}

/// The type and length of a key that is made of these fields. Only `nft` reads the type, to print
/// the key. It has 6 bits for each field.
pub fn key_type(fields: &[Field]) -> (c_int, c_int) {
    let type_of = |field: &Field| match field.2 {
        2 => 13,
        4 => 7,
        _ => 8,
    };
    let key_type = fields
        .iter()
        .fold(0, |all, field| all << 6 | type_of(field));
    match fields {
        [only] => (key_type, only.2),
        _ => (
            key_type,
            fields.iter().map(|field| 4 * field.registers()).sum(),
        ),
    }
}

pub struct Rule {
    steps: Vec<Bytes>,
    is_v6: bool,
}

impl Rule {
    pub fn for_tcp(is_v6: bool) -> Rule {
        let family = if is_v6 {
            libc::NFPROTO_IPV6
        } else {
            libc::NFPROTO_IPV4
        };
        Rule {
            steps: Vec::new(),
            is_v6,
        }
        .load_meta(libc::NFT_META_NFPROTO)
        .compare(NFT_CMP_EQ, family as u8)
        .load_meta(libc::NFT_META_L4PROTO)
        .compare(NFT_CMP_EQ, libc::IPPROTO_TCP as u8)
    }

    pub fn unless_ttl_is(self, ttl: u8) -> Rule {
        let offset = if self.is_v6 { 7 } else { 8 };
        self.load(&[Field(NFT_PAYLOAD_NETWORK_HEADER, offset, 1)])
            .compare(NFT_CMP_NEQ, ttl)
    }

    pub fn with_flags(self, set: u8, clear: u8) -> Rule {
        const SREG: u16 = 1;
        const DREG: u16 = 2;
        const LEN: u16 = 3;
        const MASK: u16 = 4;
        const XOR: u16 = 5;
        let mask = [
            number(SREG, FIRST_REGISTER),
            number(DREG, FIRST_REGISTER),
            number(LEN, 1),
            data(MASK, &[set | clear]),
            data(XOR, &[0]),
        ];
        self.load(&[Field(NFT_PAYLOAD_TRANSPORT_HEADER, 13, 1)])
            .step("bitwise", &mask)
            .compare(NFT_CMP_EQ, set)
    }

    pub fn with_key_in(self, key: &[Field], set: &str) -> Rule {
        const SET: u16 = 1;
        const SREG: u16 = 2;
        self.load(key)
            .step("lookup", &[text(SET, set), number(SREG, FIRST_REGISTER)])
    }

    pub fn queue(self, queue: u16) -> Vec<Bytes> {
        const NUM: u16 = 1;
        const FLAGS: u16 = 3;
        let attributes = [
            attribute(NUM, &queue.to_be_bytes()),
            attribute(FLAGS, &BYPASS.to_be_bytes()),
        ];
        self.step("queue", &attributes).steps
    }

    pub fn queue_as_iptables_does(self, queue: u16) -> Vec<Bytes> {
        const NAME: u16 = 1;
        const REV: u16 = 2;
        const INFO: u16 = 3;
        // An `xt_NFQ_info_v3`: the first queue, the number of queues, the flags, and padding.
        let info = [queue, 1, BYPASS, 0].map(u16::to_ne_bytes).concat();
        let attributes = [
            text(NAME, "NFQUEUE"),
            number(REV, 3),
            attribute(INFO, &info),
        ];
        self.step("target", &attributes).steps
    }

    pub fn reset(self) -> Vec<Bytes> {
        const TYPE: u16 = 1;
        self.step("reject", &[number(TYPE, libc::NFT_REJECT_TCP_RST)])
            .steps
    }

    pub fn drop(self) -> Vec<Bytes> {
        const DREG: u16 = 1;
        const DATA: u16 = 2;
        const VERDICT: u16 = 2;
        const CODE: u16 = 1;
        let drop = nest(DATA, &[nest(VERDICT, &[number(CODE, libc::NF_DROP)])]);
        self.step("immediate", &[number(DREG, libc::NFT_REG_VERDICT), drop])
            .steps
    }

    fn load_meta(self, key: c_int) -> Rule {
        const DREG: u16 = 1;
        const KEY: u16 = 2;
        self.step("meta", &[number(DREG, FIRST_REGISTER), number(KEY, key)])
    }

    fn load(mut self, fields: &[Field]) -> Rule {
        const DREG: u16 = 1;
        const BASE: u16 = 2;
        const OFFSET: u16 = 3;
        const LEN: u16 = 4;
        let mut register = FIRST_REGISTER;
        for field @ &Field(header, offset, length) in fields {
            let attributes = [
                number(DREG, register),
                number(BASE, header),
                number(OFFSET, offset),
                number(LEN, length),
            ];
            self = self.step("payload", &attributes);
            register += field.registers();
        }
        self
    }

    fn compare(self, operator: c_int, value: u8) -> Rule {
        const SREG: u16 = 1;
        const OP: u16 = 2;
        const DATA: u16 = 3;
        self.step(
            "cmp",
            &[
                number(SREG, FIRST_REGISTER),
                number(OP, operator),
                data(DATA, &[value]),
            ],
        )
    }

    fn step(mut self, name: &str, attributes: &[Bytes]) -> Rule {
        const NAME: u16 = 1;
        const DATA: u16 = 2;
        self.steps
            .push(nest(LIST_ELEM, &[text(NAME, name), nest(DATA, attributes)]));
        self
    }
}
