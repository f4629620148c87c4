//! Black-box tests: the real binary, against real processes.
#![cfg(target_os = "linux")]

#[path = "../harness/mod.rs"]
mod harness;

mod connections;
mod demo;
mod output;
mod overlap;
mod restart;
mod run;
mod selecting;
mod stopping;
mod usage;
mod wait;
