//! The dialogue with a netfilter queue, in which each packet waits for a verdict. The numbers are
//! those of the kernel's nfnetlink_queue.h.

use crate::os::{
    linux::netlink::{self, HEADERS, at, attribute, number},
    random,
};
use rustix::{
    io::{Errno, Result},
    net::{self, RecvFlags, SendFlags, netlink::NETFILTER},
};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// A firewall's own queues have low numbers, and a queue may be unbound while its program restarts.
const FIRST_NUMBER: u16 = 0x8000;
const TRIES: usize = 4;

/// The length of an attribute has 16 bits, so a longer packet arrives cut short.
const LONGEST_PACKET: usize = 65_531;
pub const LONGEST_MESSAGE: usize = LONGEST_PACKET + 4096;

/// Makes a queue, and returns its number and the link that it belongs to.
pub fn open() -> Result<(u16, OwnedFd)> {
    let link = netlink::connect(NETFILTER)?;
    netlink::enlarge_buffer(&link);
    let mut result = Err(Errno::BUSY);
    for _ in 0..TRIES {
        let queue = FIRST_NUMBER | random() as u16;
        result = result.or_else(|_| bind(&link, queue).map(|()| queue));
    }
    Ok((result?, link))
}

fn bind(link: &OwnedFd, queue: u16) -> Result<()> {
    let command = [libc::NFQNL_CFG_CMD_BIND as u8, 0, 0, 0];
    let range = (LONGEST_PACKET as u32).to_be_bytes();
    let copying = [&range[..], &[libc::NFQNL_COPY_PACKET as u8]].concat();
    // A packet passes if there is no room for it, and is not split up for the queue.
    let flags = libc::NFQA_CFG_F_FAIL_OPEN | libc::NFQA_CFG_F_GSO;
    let settings = [
        attribute(libc::NFQA_CFG_CMD as u16, &command),
        attribute(libc::NFQA_CFG_PARAMS as u16, &copying),
        // Only the link's buffer is a limit then, and that tells when it has overflowed.
        number(libc::NFQA_CFG_QUEUE_MAXLEN as u16, i32::MAX),
        number(libc::NFQA_CFG_FLAGS as u16, flags),
        number(libc::NFQA_CFG_MASK as u16, flags),
    ];
    let kind = libc::NFNL_SUBSYS_QUEUE << 8 | libc::NFQNL_MSG_CONFIG;
    let message = netlink::message(kind, libc::NLM_F_ACK, queue, &settings.concat());
    netlink::send(link, &message)
}

/// A packet that waits in the queue.
pub struct Queued {
    pub bytes: Vec<u8>,
    pub is_cut_short: bool,
    pub is_outgoing: bool,
    queue: u16,
    id: [u8; 4],
}

impl Queued {
    /// `None` for a message that is no packet, and `Errno::AGAIN` if the queue is empty.
    pub fn receive(link: impl AsFd, buffer: &mut [u8]) -> Result<Option<Queued>> {
        let (length, _) = net::recv(link, &mut *buffer, RecvFlags::DONTWAIT)?;
        Ok(Queued::parse(&buffer[..length]))
    }

    fn parse(message: &[u8]) -> Option<Queued> {
        let kind = libc::NFNL_SUBSYS_QUEUE << 8 | libc::NFQNL_MSG_PACKET;
        if i32::from(u16::from_ne_bytes(at(message, 4)?)) != kind {
            return None;
        }
        let attributes = message.get(HEADERS..)?;
        let value_of = |kind: i32| netlink::value_of(attributes, kind as u16);
        let header = value_of(libc::NFQA_PACKET_HDR)?;
        Some(Queued {
            bytes: value_of(libc::NFQA_PAYLOAD).unwrap_or_default().to_vec(),
            is_cut_short: value_of(libc::NFQA_CAP_LEN).is_some(),
            is_outgoing: i32::from(*header.get(6)?) == libc::NF_INET_LOCAL_OUT,
            queue: u16::from_be_bytes(at(message, HEADERS - 2)?),
            id: at(header, 0)?,
        })
    }

    /// Lets it go on to the rest of the firewall.
    pub fn accept(self, link: BorrowedFd, is_changed: bool) -> Result<()> {
        let verdict = [libc::NF_ACCEPT.to_be_bytes(), self.id].concat();
        let mut attributes = attribute(libc::NFQA_VERDICT_HDR as u16, &verdict);
        if is_changed {
            attributes.extend(attribute(libc::NFQA_PAYLOAD as u16, &self.bytes));
        }
        let kind = libc::NFNL_SUBSYS_QUEUE << 8 | libc::NFQNL_MSG_VERDICT;
        let message = netlink::message(kind, 0, self.queue, &attributes);
        net::send(link, &message, SendFlags::empty()).map(drop)
    }
}
