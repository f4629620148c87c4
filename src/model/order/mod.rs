//! What the command line asks for, once it has been checked.

pub mod claim;
pub mod heritage;
pub mod output;
pub mod pattern;
pub mod plan;
pub mod query;
pub mod readiness;
pub mod schedule;
pub mod script;
