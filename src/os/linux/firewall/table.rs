//! A table of nf_tables that belongs to a netlink socket. No other program can change it, and the
//! kernel removes it when that socket closes, however gracestop ends.

use super::nftables::Batch;
use crate::os::{linux::netlink, random};
use rustix::{io::Errno, net::netlink::NETFILTER};
use std::os::fd::OwnedFd;

pub struct Table {
    link: OwnedFd,
    pub name: String,
}

impl Table {
    /// The table exists once a batch has added it.
    pub fn connect() -> Result<Table, String> {
        // Containers that share a network have PIDs of their own.
        let name = format!("gracestop-{}-{:08x}", std::process::id(), random() as u32);
        Ok(Table {
            link: netlink::connect(NETFILTER).map_err(explain)?,
            name,
        })
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch::new(&self.name)
    }

    pub fn send(&self, batch: &[u8]) -> Result<(), String> {
        netlink::send(&self.link, batch).map_err(explain)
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
            format!("it needs Linux 5.12 with nf_tables, and this kernel says: {errno}")
        }
        _ => format!("nf_tables says: {errno}"),
    }
}
