//! Black-box tests: the real binary, against real processes.
#![cfg(target_os = "linux")]

#[path = "../harness/mod.rs"]
mod harness;

mod asking;
mod births;
mod concerns;
mod demo;
mod diagnosis;
mod drain;
mod explain;
mod families;
mod faults;
mod gate;
mod hints;
mod holds;
mod hooks;
mod killing;
mod last_answers;
mod last_call;
mod load;
mod loops;
mod origins;
mod output;
mod overlap;
mod overlap_listeners;
mod overlap_scripts;
mod pidfiles;
mod ports;
mod readiness;
mod ready_log;
mod requests;
mod restart;
mod restart_checks;
mod restart_failures;
mod restart_power;
mod restart_readiness;
mod restart_rivals;
mod restart_start;
mod run;
mod run_signals;
mod selectors;
mod sparing;
mod stopping;
mod terminal;
mod unix;
mod usage;
mod verdict;
