//! Real servers under load, stopped by the commands in docs/recipes. Each scenario runs a second
//! time with KILL, which must lose work. `scripts/test-services` builds what they need.

#[path = "../harness/mod.rs"]
mod harness;

mod checks;
mod counts;
mod databases;
mod frameworks;
mod guide;
mod hung_jvm;
mod init;
mod kept;
mod nginx;
mod node;
mod overlap_harm;
mod overlaps;
mod protocols;
mod python;
mod queues;
mod really_run;
mod recipe;
mod restarts;
mod snippets;
mod spring;
