//! Keeping the table of targets true.

pub mod looks;
pub mod targets;
pub mod unknowns;
