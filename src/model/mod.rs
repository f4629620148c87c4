//! The values that every other module uses. Nothing here makes a system call.

mod concern;
pub mod duration;
mod findings;
mod managed;
mod net;
mod note;
mod order;
mod outcome;
mod process;
pub mod redact;
mod runner;
mod text;
mod unknown;
mod written;

pub use crate::programs::clients::command::ClientCommand;
pub use concern::Concern;
pub use findings::{
    FinalLook, FinalQuestions, ForkRisk, Found, Jvm, KeptOpen, Look, LookKind, Newcomer, Origin,
    Selection, Survey,
};
pub use managed::{Action, Call, Inheritance, Instance, Managed, ServiceName, Unit};
pub use net::connection::{Connection, Counts, Cuts, Flow, Phase, Requests};
pub use net::drain::{Awaiting, Load, NoLastAnswers, Sighting};
pub use net::gate::{Gate, GateMode, GatePlan};
pub use net::overlap::{OverlapPlan, Side};
pub use net::port::{Endpoint, Port, Protocol, Socket};
pub use note::{Code, Note, Problem};
pub use order::claim::{Claim, Identity};
pub use order::heritage::{Heritage, Ids, Settings};
pub use order::output::{Format, Output, Volume};
pub use order::pattern::{Pattern, Style};
pub use order::plan::{
    Accepted, Consent, Hook, Launch, Plan, Restart, Run, Started, Stop, Stopping,
};
pub use order::query::{Containers, Purpose, Query, Role, Selector, Successor, User};
pub use order::readiness::{
    Check, Fetch, Member, PortState, Readiness, ServiceLook, Statuses, Url,
};
pub use order::schedule::{Schedule, ScheduleOptions, Step};
pub use order::script::{Callee, Passage, Script, ScriptRole, failure_of};
pub use outcome::{Exit, Outcome, run_status};
pub use process::diagnosis::{Diagnosis, Explanation};
pub use process::facts::{
    Activity, CommandLine, Environment, Fact, Fault, Inode, Jars, Layout, Masks, Stat, Status,
    if_known, remembered, unless_gone,
};
pub use process::handling::{Mark, ProcessKind, SignalHandling, TargetId};
pub use process::pid::Pid;
pub use process::signal::{Reach, Received, Signal, SignalSet};
pub use process::spared::{SpareReason, Spared};
pub use process::surroundings::{Limit, Surroundings};
pub use process::{Process, Stdin};
pub use runner::{ENDED_RUNNER, Greeting, Message, Runner};
pub use text::{Escaped, name_some, plural, shell_word};
pub use unknown::{Subject, Unknown};
pub use written::{Lines, Written};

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
