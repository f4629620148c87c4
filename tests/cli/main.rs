//! Black-box tests: the real binary, against real processes.
#![cfg(target_os = "linux")]

#[path = "../harness/mod.rs"]
mod harness;

mod diagnosis;
mod families;
mod faults;
mod hooks;
mod output;
mod pidfiles;
mod run;
mod selectors;
mod sparing;
mod stopping;
mod terminal;
mod usage;
