//! Stopping the targets.

pub mod fence;
pub mod holds;
pub mod hooks;
pub mod round;
