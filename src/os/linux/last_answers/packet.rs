//! A TCP packet from the queue, with its IP header.

use etherparse::{LaxNetSlice, LaxSlicedPacket, TransportSlice, checksum::Sum16BitWords};
use std::net::{IpAddr, SocketAddr};

const IPV6_HEADER: usize = 40;
const FIN: u8 = 0x01;

pub struct Packet<'a> {
    pub source: SocketAddr,
    pub destination: SocketAddr,
    pub sequence: u32,
    pub acknowledged: u32,
    pub opens_connection: bool,
    pub closes_connection: bool,
    bytes: &'a mut [u8],
    tcp_at: usize,
    data_at: usize,
}

impl<'a> Packet<'a> {
    /// `None` for a packet whose headers `mend` could not put right.
    pub fn parse(bytes: &'a mut [u8]) -> Option<Packet<'a>> {
        let LaxSlicedPacket { net, transport, .. } = LaxSlicedPacket::from_ip(bytes).ok()?;
        let Some(TransportSlice::Tcp(tcp)) = transport else {
            return None;
        };
        let (source, destination, tcp_at): (IpAddr, IpAddr, _) = match net? {
            LaxNetSlice::Ipv4(ip) => {
                let ip = ip.header();
                (
                    ip.source().into(),
                    ip.destination().into(),
                    ip.slice().len(),
                )
            }
            LaxNetSlice::Ipv6(ip) => {
                let ip = ip.header();
                (ip.source().into(), ip.destination().into(), IPV6_HEADER)
            }
            LaxNetSlice::Arp(_) => return None,
        };
        let has_extension_header = tcp_at + tcp.slice().len() != bytes.len();
        if has_extension_header {
            return None;
        }
        Some(Packet {
            source: (source, tcp.source_port()).into(),
            destination: (destination, tcp.destination_port()).into(),
            sequence: tcp.sequence_number(),
            acknowledged: tcp.acknowledgment_number(),
            opens_connection: tcp.syn(),
            closes_connection: tcp.fin(),
            data_at: tcp_at + tcp.header_len(),
            tcp_at,
            bytes,
        })
    }

    pub fn data(&mut self) -> &mut [u8] {
        &mut self.bytes[self.data_at..]
    }

    /// Puts the lengths and checksums right after a change. A packet that the queue has cut short
    /// goes out as that shorter packet, and TCP then sends the rest again.
    pub fn mend(self, is_cut_short: bool) {
        let (ip, tcp) = self.bytes.split_at_mut(self.tcp_at);
        let tcp_length = tcp.len() as u16;
        let addresses = if self.source.is_ipv4() {
            let total_length = ip.len() as u16 + tcp_length;
            ip[2..4].copy_from_slice(&total_length.to_be_bytes());
            put_checksum(Sum16BitWords::new(), ip, 10);
            &ip[12..20]
        } else {
            ip[4..6].copy_from_slice(&tcp_length.to_be_bytes());
            &ip[8..]
        };
        if is_cut_short {
            tcp[13] &= !FIN;
        }
        let pseudo_header = Sum16BitWords::new()
            .add_slice(addresses)
            .add_2bytes([0, libc::IPPROTO_TCP as u8])
            .add_2bytes(tcp_length.to_be_bytes());
        put_checksum(pseudo_header, tcp, 16);
    }
}

/// Adds `bytes` to the sum, and writes the result to their field at this offset.
fn put_checksum(sum: Sum16BitWords, bytes: &mut [u8], offset: usize) {
    bytes[offset..offset + 2].fill(0);
    let checksum = sum.add_slice(bytes).ones_complement();
    bytes[offset..offset + 2].copy_from_slice(&checksum.to_ne_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;
    use etherparse::PacketBuilder;
    use proptest::prelude::*;

    fn build(is_v6: bool, closes: bool, data: &[u8]) -> Vec<u8> {
        let ip = match is_v6 {
            true => PacketBuilder::ipv6([1; 16], [2; 16], 64),
            false => PacketBuilder::ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64),
        };
        let tcp = ip.tcp(80, 40_000, 7, 512).ack(9);
        let tcp = if closes { tcp.fin() } else { tcp };
        let mut bytes = Vec::new();
        tcp.write(&mut bytes, data).unwrap();
        bytes
    }

    proptest! {
        #![proptest_config(crate::model::seeded(512))]

        #[test]
        fn a_mended_packet_is_the_one_that_would_have_been_sent(
            [is_v6, closes]: [bool; 2],
            mut data in prop::collection::vec(any::<u8>(), 10..200),
            lost in prop_oneof![Just(0), 1..10usize],
        ) {
            let mut bytes = build(is_v6, closes, &data);
            bytes.truncate(bytes.len() - lost);
            let mut packet = Packet::parse(&mut bytes).unwrap();
            prop_assert_eq!((packet.source.port(), packet.sequence, packet.acknowledged), (80, 7, 9));
            packet.data()[0] ^= 1;
            packet.mend(lost > 0);

            data[0] ^= 1;
            data.truncate(data.len() - lost);
            prop_assert_eq!(bytes, build(is_v6, closes && lost == 0, &data));
        }
    }
}
