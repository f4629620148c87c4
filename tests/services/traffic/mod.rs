//! Stops, drains and restarts under load, and what the clients lose in them.

mod as_started;
mod checks;
mod counts;
mod kept;
mod overlap_harm;
mod overlaps;
mod protocols;
pub mod restarts;
