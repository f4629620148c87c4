//! The values that every other module uses. Nothing here makes a system call.

mod claim;

mod concern;
mod connection;
mod diagnosis;
mod drain;
pub mod duration;
mod facts;
mod findings;
mod gate;
mod handling;
mod label;
mod managed;
mod note;
mod outcome;
mod output;
mod overlap;
mod pattern;
mod pid;
mod plan;
mod port;
mod process;
mod query;
mod readiness;
pub mod redact;
mod schedule;
mod script;
mod signal;
mod spared;
mod surroundings;
mod text;
mod unknown;
mod written;

pub use crate::programs::clients::command::ClientCommand;
pub use claim::{Claim, Identity};
pub use concern::Concern;
pub use connection::{Connection, Counts, Cuts, Flow, Phase, Requests};
pub use diagnosis::{Diagnosis, Explanation};
pub use drain::{Awaiting, Load, NoLastAnswers, Sighting};
pub use facts::{
    Activity, CommandLine, Environment, Fact, Fault, Inode, Layout, Masks, Stat, Status, if_known,
    remembered, unless_gone,
};
pub use findings::{
    FinalLook, FinalQuestions, ForkRisk, Found, HeldPort, Jvm, Look, LookKind, Newcomer, Origin,
    Selection, Survey,
};
pub use gate::{Gate, GateMode, GatePlan};
pub use handling::{Mark, ProcessKind, SignalHandling, TargetId};
pub use managed::{Action, Call, Inheritance, Instance, Managed, ServiceName, Unit};
pub use note::{Code, Note, Problem};
pub use outcome::{Exit, Outcome, run_status};
pub use output::{Format, Output, Volume};
pub use overlap::{OverlapPlan, Side};
pub use pattern::{Pattern, Style};
pub use pid::Pid;
pub use plan::{Accepted, Consent, Hook, Launch, Plan, Restart, Run, Started, Stop, Stopping};
pub use port::{Endpoint, Port, Protocol, Socket};
pub use process::{Process, Stdin};
pub use query::{Containers, Purpose, Query, Role, Selector, Successor, User};
pub use readiness::{Check, Fetch, Member, PortState, Readiness, ServiceLook, Statuses, Url};
pub use schedule::{Schedule, Step};
pub use script::{Callee, Passage, Script, ScriptRole, failure_of};
pub use signal::{Reach, Received, Signal, SignalSet};
pub use spared::{SpareReason, Spared};
pub use surroundings::{Limit, Surroundings};
pub use text::{Escaped, name_some, plural, shell_word};
pub use unknown::{Subject, Unknown};
pub use written::Written;

/// The settings of every property test. Each run has the same cases, unless `PROPTEST_RNG_SEED` gives
/// another seed: the `proptest!` macro lets that variable override this one.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(15),
        failure_persistence: None,
        ..Default::default()
    }
}
