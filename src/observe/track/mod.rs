//! Following the targets from one look to the next: their children, their orphans and their exits.

pub mod descent;
pub mod family;
pub mod forks;
pub mod handling;
pub mod look;
pub mod orphans;
pub mod statuses;
