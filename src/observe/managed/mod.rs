//! Asking the managers of this host, through their own clients, about a service and its processes.

mod instances;
pub mod lookup;
pub mod output;
mod questions;
pub mod supervisord;

pub use questions::{look_ahead, main_pids};
