//! Who gets which signal and when, and what a manager is asked in the place of signals.

mod deferrals;
pub mod deliveries;
pub mod fence;
mod kills;
pub mod ladder;
pub mod manager;
pub mod rung;
