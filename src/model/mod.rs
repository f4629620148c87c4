//! The values that every other module speaks in. Nothing here makes a system call.

mod diagnosis;
pub mod duration;
mod facts;
mod handling;
mod outcome;
mod pid;
mod port;
mod schedule;
mod signal;
mod text;

pub use diagnosis::Diagnosis;
pub use facts::{CommandLine, Fact, Fault, Inode, Masks, Stat, Status};
pub use handling::{Id, ProcessKind, SignalHandling};
pub use outcome::{Exit, Note, Outcome, Problem};
pub use pid::Pid;
pub use port::{Port, Protocol, Socket};
pub use schedule::{Schedule, Step};
pub use signal::{Signal, SignalSet};
pub use text::{Escaped, file_name};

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
