//! Stopping the targets.

pub mod concerns;
pub mod ending;
pub mod fence;
pub mod holds;
pub mod hooks;
pub mod reads;
pub mod round;
pub mod targets;
pub mod unknowns;
