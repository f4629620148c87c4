//! The inside of the `gracestop` command. Only its command line, exit codes and JSON are stable:
//! this library is not. docs/architecture.md describes the modules.

mod app;
mod cli;
mod job;
mod model;
mod observe;
mod os;
mod programs;
mod report;
mod runtime;

pub use app::main;
