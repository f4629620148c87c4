//! Leading a script's connections to one release. The script runs under a tracer, which gives each
//! socket that connects to the service the time to live of that release.

use super::{sharing, steering::Steering};
use crate::{
    model::{Callee, Passage, Port, Side},
    os::{
        linux::netlink,
        probe,
        raw::{
            tracee::{CallKind, SocketCall},
            tracer::{self, Tracer, TracerNote},
        },
    },
    programs::kinds::{DATABASE_PORTS, DATABASE_SOCKETS, SYSTEM_SOCKETS},
};
use rustix::net::{SocketType, sockopt};
use std::{ffi::CStr, io, net::SocketAddr, os::unix::ffi::OsStrExt, process::Command};

/// The tracer lets go of the script on drop.
pub struct Escort(Tracer);

impl Escort {
    /// Fails where tracing is forbidden.
    pub fn start(
        script: &mut Command,
        passage: &Passage,
        steering: Option<&Steering>,
    ) -> io::Result<Escort> {
        sharing::try_to_trace()?;
        let on_call = |call: &SocketCall| lead(call, passage, steering).map(to_report);
        // SAFETY: `lead` makes system calls alone.
        #[allow(unsafe_code)]
        let tracer = unsafe { tracer::start(on_call) }?;
        tracer.follow_command(script);
        Ok(Escort(tracer))
    }

    /// What the script has connected to since the last call.
    pub fn callees(&self) -> Vec<Callee> {
        self.0.reports().map(from_report).collect()
    }
}

/// `None` for a call that asks no service anything, such as the lookup of a name.
fn lead(call: &SocketCall, passage: &Passage, steering: Option<&Steering>) -> Option<Callee> {
    match call.kind {
        CallKind::Connect => {}
        CallKind::Bind => return None,
        CallKind::Escape => return Some(Callee::Other),
    }
    if u16::from_ne_bytes(netlink::at(&call.address, 0)?) == libc::AF_UNIX as u16 {
        return callee_at_path(&call.address[2..], passage);
    }
    let peer = sharing::socket_at(&call.address, false)?;
    let address = SocketAddr::new(peer.address, peer.port.number);
    let Ok(socket) = sharing::socket_of(call) else {
        return Some(Callee::Other);
    };
    if sockopt::socket_type(&socket) != Ok(SocketType::STREAM) {
        return None;
    }

    let endpoint = match probe::local_endpoint(address) {
        Some(endpoint) if endpoint.is_served_by(&passage.places) => endpoint,
        _ if DATABASE_PORTS.contains(&address.port()) => return Some(Callee::Database),
        Some(endpoint) => return Some(Callee::ThisHost(endpoint.port)),
        None => return Some(Callee::Other),
    };
    // Whichever listener is left gets every connection.
    let has_closed =
        passage.side == Side::Old && steering.is_some_and(|it| it.has_closed(endpoint));
    if has_closed || endpoint.is_served_by(&passage.barred) {
        call.refuse();
    } else if probe::direct(&socket, address, passage.side).is_err() {
        return Some(Callee::Other);
    }
    Some(Callee::Service)
}

fn callee_at_path(path: &[u8], passage: &Passage) -> Option<Callee> {
    let path = CStr::from_bytes_until_nul(path).ok()?.to_bytes();
    let is_among = |starts: &[&str]| starts.iter().any(|it| path.starts_with(it.as_bytes()));
    if is_among(SYSTEM_SOCKETS) {
        return None;
    }
    let mut own = passage.places.iter().filter_map(|place| place.port.path());
    if own.any(|own| own.as_os_str().as_bytes() == path) {
        return Some(Callee::Service);
    }
    Some(if is_among(DATABASE_SOCKETS) {
        Callee::Database
    } else {
        Callee::Other
    })
}

fn to_report(callee: Callee) -> TracerNote {
    let mut report: TracerNote = [0; 64];
    match callee {
        Callee::Other => {}
        Callee::Service => report[0] = 1,
        Callee::Database => report[0] = 3,
        Callee::ThisHost(port) => {
            report[0] = 2;
            report[1..3].copy_from_slice(&port.number.to_be_bytes());
        }
    }
    report
}

fn from_report(report: TracerNote) -> Callee {
    match report {
        [1, ..] => Callee::Service,
        [2, high, low, ..] => Callee::ThisHost(Port::tcp(u16::from_be_bytes([high, low]))),
        [3, ..] => Callee::Database,
        _ => Callee::Other,
    }
}
