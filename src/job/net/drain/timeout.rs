//! The words for what has kept a drain to its limit, and for what helps.

use super::peers::{Peer, Peers};
use crate::model::{Load, Sighting, plural};
use std::collections::BTreeMap;

const IF_GRACEFUL: &str = "if the server shuts down gracefully, use --drain 0";

/// The most telling comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Foreign,
    NoRoom,
    Ignored,
    Pipelined,
    Kept,
    Request,
    Data,
    Idle,
    Handshake,
    Backlog,
    Unix,
}

/// `obstacle` says why there are no last answers. Returns `None` if nothing is left to wait for.
pub fn explain(peers: &Peers, load: &Load, obstacle: Option<&str>) -> Option<String> {
    let mut counts = BTreeMap::from([
        (Cause::Handshake, peers.handshakes()),
        (Cause::Backlog, load.backlogs),
        (Cause::Unix, load.on_unix_sockets),
    ]);
    for peer in peers.at_work() {
        *counts.entry(cause_of(peer)).or_default() += 1;
    }
    counts.retain(|_, count| *count > 0);

    let (&first, _) = counts.first_key_value()?;
    let parts = Vec::from_iter(counts.iter().map(|(&cause, &count)| describe(cause, count)));
    Some(format!(
        "{}; {}",
        parts.join(", and "),
        cure(first, obstacle)
    ))
}

fn cause_of(peer: &Peer) -> Cause {
    match peer.sighting {
        Some(Sighting::Foreign) => Cause::Foreign,
        Some(Sighting::NoRoom) => Cause::NoRoom,
        Some(Sighting::Ignored) => Cause::Ignored,
        Some(Sighting::Pipelined) => Cause::Pipelined,
        None if peer.is_kept => Cause::Kept,
        _ if peer.is_opening() => Cause::Handshake,
        _ if peer.awaits_answer() => Cause::Request,
        _ if peer.is_idle() => Cause::Idle,
        _ => Cause::Data,
    }
}

fn describe(cause: Cause, count: usize) -> String {
    let connections = plural(count, "connection");
    match cause {
        Cause::Foreign => {
            format!("{connections} still in use for TLS or another protocol than HTTP/1.1")
        }
        Cause::NoRoom => format!("{connections} on which no answer had room to say close"),
        Cause::Ignored => format!("{connections} still in use after a last answer"),
        Cause::Pipelined => format!("{connections} with pipelined requests"),
        Cause::Kept => format!("{} still in use", plural(count, "kept connection")),
        Cause::Request => format!("about {} still in flight", plural(count, "request")),
        Cause::Data => format!("{connections} still carrying data"),
        Cause::Idle => format!("{connections} open and idle"),
        Cause::Handshake => format!("{} half way through the handshake", plural(count, "client")),
        Cause::Backlog => "clients that the server has yet to accept".into(),
        Cause::Unix => format!("{connections} still open on a Unix socket"),
    }
}

fn cure(cause: Cause, obstacle: Option<&str>) -> String {
    match (cause, obstacle) {
        (Cause::Kept, Some(obstacle)) => {
            format!(
                "gracestop can tell clients of HTTP/1.1 to close, but {obstacle}; or, {IF_GRACEFUL}"
            )
        }
        (Cause::Foreign | Cause::Pipelined | Cause::Kept, _) => {
            format!("only the server can ask such a client to leave, so {IF_GRACEFUL}")
        }
        (Cause::NoRoom | Cause::Ignored, _) => format!(
            "have the server send a Date or Connection header, and each head in one piece, or, {IF_GRACEFUL}"
        ),
        (Cause::Request | Cause::Handshake | Cause::Backlog, _) => {
            "to wait longer, raise --drain".into()
        }
        (Cause::Data, _) => {
            "for a download, raise --drain; for a stream that never ends, lower it".into()
        }
        (Cause::Idle, _) => "to go on without those, lower --drain-idle".into(),
        (Cause::Unix, _) => "to leave those out, name the ports that count with --port".into(),
    }
}
