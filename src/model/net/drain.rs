//! What a drain learns about the targets' connections.

use crate::model::{Connection, Socket};
use serde::{Deserialize, Serialize};

/// The targets' connections, at one moment.
#[derive(Clone, Debug, Default)]
pub struct Load {
    /// The open TCP connections.
    pub connections: Vec<(Connection, Awaiting)>,
    /// The connections that are not open yet. On a port that is shared, they may be another server's.
    pub handshakes: Vec<Socket>,
    /// The listeners that share their port and have clients in their queue.
    pub backlogs: usize,
    /// The connections on Unix sockets, whose traffic cannot be seen. A queue counts as one.
    pub on_unix_sockets: usize,
    pub is_listening: bool,
}

/// Whether the client of a connection waits for an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaiting {
    No,
    /// Only the client's habits say so.
    Likely,
    Yes,
}

/// What the packets of a connection have shown about its last answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sighting {
    /// A request has come.
    Asked,
    /// Whether a request or a last answer is under way, each time that changes.
    UnderWay(bool),
    /// An answer has told the client to close.
    Told,
    /// The client has sent another request all the same.
    Ignored,
    /// The server has sent so many answers after the last one, to requests that were pipelined.
    Stranded(usize),
    /// A request has come after the server's close.
    Crossed,
    /// An answer was left alone, since the client had more requests under way.
    Pipelined,
    /// An answer was left alone, since its head had no room for the change.
    NoRoom,
    /// The connection does not carry plain HTTP/1.1.
    Foreign,
}

/// Why no connection gets a last answer.
#[derive(Debug)]
pub enum NoLastAnswers {
    /// No gate could be made either, as without the right.
    NoFirewall(String),
    Failed(String),
}
