//! The inside of the `gracestop` command. Only its command line, exit codes and JSON are stable:
//! this library is not. docs/architecture.md describes the modules.

// Only the Linux back end reads all of the model, so its build is the one that finds dead code.
#![cfg_attr(any(not(target_os = "linux"), feature = "portable"), allow(dead_code))]

mod app;
mod cli;
mod job;
mod model;
mod observe;
mod os;
mod phases;
mod programs;
mod report;
mod runtime;
mod verbs;

pub use app::main;
