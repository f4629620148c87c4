//! Two releases on one port.

use crate::model::{Pid, Port, Socket};

/// Which release gets the new connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Old,
    New,
}

impl Side {
    pub fn other(self) -> Side {
        match self {
            Side::Old => Side::New,
            Side::New => Side::Old,
        }
    }
}

/// What the new release has to share with the old one.
#[derive(Clone, Debug, Default)]
pub struct OverlapPlan {
    /// The old release's TCP listeners, each with a process that has it open.
    pub listeners: Vec<(Socket, Pid)>,
    /// The ports that the new release cannot do without.
    pub required: Vec<Port>,
    /// The ports that the kernel may have chosen, and that are worth a warning if the new release lacks them.
    pub optional: Vec<Port>,
    /// All the old release's ports that the kernel may have chosen, and that have no client.
    pub unused: Vec<Port>,
    /// The user of the old release's main process.
    pub user: u32,
}

impl OverlapPlan {
    pub fn sockets(&self) -> Vec<Socket> {
        self.listeners.iter().map(|&(socket, _)| socket).collect()
    }
}
