//! The gate, which keeps new connections from a server.

use crate::model::{Port, Socket};
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Gate {
    /// The gate covers what would reach a listener in each of these places. With none, it is lifted.
    pub places: Vec<Socket>,
    pub mode: GateMode,
}

impl Gate {
    /// A gate lifts by itself after this long, in case gracestop is suspended.
    pub const LEASE: Duration = Duration::from_secs(10);
}

/// What the gate does with a new connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateMode {
    Refuse,
    /// The gate drops the first packet, which the client then sends again.
    Hold,
}

/// Where a gate may stand.
#[derive(Debug, Default)]
pub struct GatePlan {
    pub places: Vec<Socket>,
    /// The ports of the places that the kernel may have chosen, so that a new release need not have them.
    pub ephemeral: Vec<Port>,
    /// The ephemeral ports that nobody is likely to miss.
    pub unused: Vec<Port>,
    /// The targets' ports that another process serves too.
    pub shared: Vec<Port>,
    /// The targets' Unix sockets, which no gate can cover.
    pub unix: Vec<Port>,
    /// Why some listener cannot be covered.
    pub obstacle: Option<String>,
}
