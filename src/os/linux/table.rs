//! A table of nf_tables that belongs to a netlink socket. No other program can change it, and the
//! kernel removes it when that socket closes, however gracestop ends.

use super::{diag::at, nftables::Batch};
use crate::os::random;
use rustix::{
    io::Errno,
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink},
};
use std::os::fd::OwnedFd;

pub struct Table {
    link: OwnedFd,
    pub name: String,
}

impl Table {
    /// It exists once a batch has added it.
    pub fn connect() -> Result<Table, String> {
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

    pub fn batch(&self) -> Batch<'_> {
        Batch::new(&self.name)
    }

    /// Returns the answers that are no mere acknowledgements. The kernel works within the calls, so
    /// none is waited for.
    pub fn send(&self, messages: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        net::send(&self.link, messages, SendFlags::empty()).map_err(explain)?;
        let mut answers = Vec::new();
        let mut errors = Vec::new();
        let mut buffer = vec![0; 32 * 1024];
        loop {
            let length = match net::recv(&self.link, &mut buffer[..], RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => break,
                received => received.map_err(explain)?.0,
            };
            // An `nlmsghdr`, and in an acknowledgement an error number or 0.
            match at(&buffer, 4).map(u16::from_ne_bytes).map(i32::from) {
                Some(libc::NLMSG_ERROR) => errors.extend(at(&buffer, 16).map(i32::from_ne_bytes)),
                _ => answers.push(buffer[..length].to_vec()),
            }
        }
        match errors.iter().find(|&&error| error != 0) {
            Some(error) => Err(explain(Errno::from_raw_os_error(-error))),
            None if errors.is_empty() && answers.is_empty() => Err(explain(Errno::NOSYS)),
            None => Ok(answers),
        }
    }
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
