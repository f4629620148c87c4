//! Asking the managers of this host, through their own clients, about a service and its processes.

mod instances;
pub mod lookup;
mod questions;

pub use questions::main_pids;
