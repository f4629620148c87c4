//! The values that every other module speaks in. Nothing here makes a system call.

mod conduct;
mod diagnosis;
mod facts;
mod outcome;
mod pid;
mod port;
mod schedule;
mod signal;
pub mod span;
mod text;

pub use conduct::{Conduct, Id, Manner};
pub use diagnosis::Diagnosis;
pub use facts::{CommandLine, Fact, Fault, Inode, Masks, Stat, Status};
pub use outcome::{Exit, Note, Outcome, Problem};
pub use pid::Pid;
pub use port::{Port, Protocol, Socket};
pub use schedule::{Schedule, Step};
pub use signal::{Signal, SignalSet};
pub use text::{Text, file_name};

/// The settings of every property test: the same cases on each run.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(15),
        failure_persistence: None,
        ..Default::default()
    }
}
