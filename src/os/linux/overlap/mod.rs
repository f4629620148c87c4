//! Running two releases on one port, and choosing which of them gets a connection.

mod cookies;
pub mod escort;
pub mod sharing;
pub mod steering;
