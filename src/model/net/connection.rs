//! What the kernel counts about a TCP connection, from which its requests are inferred.

use crate::model::Socket;
use serde::{Deserialize, Serialize};
use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

/// The server's side of one connection, at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection {
    /// No other socket has this number until the machine restarts.
    pub cookie: u64,
    pub socket: Socket,
    pub peer: IpAddr,
    pub phase: Phase,
    /// The connection carries MPTCP. The report of its end does not say so.
    pub is_multipath: bool,
    pub counts: Counts,
    /// Some packet of the server's was sent again, if only that of the handshake.
    pub has_resent: bool,
    /// Some of what the server wrote has not left this host.
    pub has_unsent: bool,
    /// The bytes that have come, and that the server has not read.
    pub unread: u32,
    /// The client has yet to acknowledge some of what the server wrote.
    pub has_unacknowledged: bool,
    /// The client has acknowledged the server's close.
    pub close_is_acknowledged: bool,
    /// The server's kernel is holding an acknowledgement back. Older kernels do not show that.
    pub owes_acknowledgement: bool,
    /// The three times have the resolution of the kernel's clock, which is 1 to 10 ms.
    pub since_data_in: Duration,
    pub since_data_out: Duration,
    pub since_acknowledgement_in: Duration,
}

/// What tells the packets of one connection from others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Flow {
    pub server: SocketAddr,
    pub client: SocketAddr,
}

impl Connection {
    pub fn flow(&self) -> Flow {
        Flow {
            server: (self.socket.address, self.socket.port.number).into(),
            client: (self.peer, self.socket.peer_port).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Open,
    ClosedByClient,
    ClosedByServer,
    /// The kernel has let go of it, and does not say who closed it.
    Gone,
    /// The kernel has let go of it and wiped its counters: the server has reset it on purpose, or has closed its
    /// listener before accepting it. Its local address may be wiped as well.
    Aborted,
}

/// Totals since the connection was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    pub bytes_in: u64,
    /// What the server has written, whether it has been sent or not.
    pub bytes_out: u64,
    /// Packets with data.
    pub data_segs_in: u32,
    pub data_segs_out: u32,
    /// Packets without data: the handshake, acknowledgements, a close or a reset.
    pub non_data_segs_in: u32,
    pub non_data_segs_out: u32,
}

impl Counts {
    pub const AFTER_HANDSHAKE: Counts = Counts {
        bytes_in: 0,
        bytes_out: 0,
        data_segs_in: 0,
        data_segs_out: 0,
        non_data_segs_in: 2,
        non_data_segs_out: 0,
    };

    pub fn since(self, earlier: Counts) -> Counts {
        Counts {
            bytes_in: self.bytes_in.saturating_sub(earlier.bytes_in),
            bytes_out: self.bytes_out.saturating_sub(earlier.bytes_out),
            data_segs_in: self.data_segs_in.saturating_sub(earlier.data_segs_in),
            data_segs_out: self.data_segs_out.saturating_sub(earlier.data_segs_out),
            non_data_segs_in: self
                .non_data_segs_in
                .saturating_sub(earlier.non_data_segs_in),
            non_data_segs_out: self
                .non_data_segs_out
                .saturating_sub(earlier.non_data_segs_out),
        }
    }
}

/// The requests whose connections the server has closed with no answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cuts {
    pub clear: usize,
    /// These requests came only just before the close. Even a graceful server has a few, and to their
    /// clients that is the same as being refused.
    pub brief: usize,
    /// These came as late, on a connection that had been answered before. Its client may not dare to try again.
    pub crossed: usize,
}

/// The requests of one stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Requests {
    /// The requests in flight at the first signal, or `None` where that count has failed.
    pub in_flight: Option<usize>,
    /// The connections that were open at that moment, with no request in flight.
    pub idle: Option<usize>,
    pub cut: usize,
    /// The cut requests that crossed the close of a kept connection.
    pub crossed: usize,
}
