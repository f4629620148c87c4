//! The managers of this host: which of them runs a process, and what each says about a service.
//! Every question goes through the manager's own client, and none changes a service.

mod instances;
mod lookup;
pub mod output;
mod ports;
mod questions;
pub mod refusals;
pub mod runner;
pub mod selection;
mod supervision;
mod supervisord;
mod systemd;

pub use ports::{command_to_free, listens_for, port_manager};
pub use questions::main_pids;
pub use supervision::{Supervision, origins, successors, supervisions};
pub use systemd::is_in_stop_step;
