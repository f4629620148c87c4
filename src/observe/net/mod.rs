//! Sockets: who has them open, where a gate may stand, and which requests they carry.

pub mod gate;
pub mod leftovers;
pub mod listeners;
pub mod overlap;
pub mod owners;
pub mod requests;
pub mod rivals;
