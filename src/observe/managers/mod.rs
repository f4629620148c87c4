//! The managers of this host: which of them runs a process, and what each says about a service.
//! Every question goes through the manager's own client, and none changes a service.

mod instances;
mod lookup;
pub mod output;
mod questions;
pub mod refusals;
pub mod selection;
mod supervision;
mod supervisord;

pub use questions::main_pids;
pub use supervision::{
    Managers, Restarts, Supervision, for_port, holds_port_for, is_in_stop_step, origins,
    port_manager, successors,
};
