//! The unsafe code. Elsewhere, `unsafe` only vouches for a closure that one of these functions runs in
//! a fork.

#![allow(unsafe_code)]

mod arguments;
mod catching;
mod detach;
#[cfg(target_os = "linux")]
mod fork;
pub mod inherited;
mod kill;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub mod linux;
#[cfg(target_os = "macos")]
pub mod macos;
mod rights;
mod spawn;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub mod tracee;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub mod tracer;
mod witness;

pub use arguments::hide_arguments_of_restart;
pub use catching::{
    Caught, Sender, catch, defer_suspension, die_of, stop_catching, suspend, take_overflow, wake,
};
pub use detach::{Setup, load_without_running, spawn_detached};
pub use inherited::was_ignored;
pub use kill::kill;
pub use rights::gains_rights;
pub use spawn::{spawn, spawn_command};
pub use witness::{ToWitness, end_witness, start_witness};
