//! Ports, sockets and connections, and what a drain, a gate and an overlap know of them.

pub mod connection;
pub mod drain;
pub mod gate;
pub mod overlap;
pub mod port;
