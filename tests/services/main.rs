//! Real servers under load, stopped by the commands in docs/recipes.md. Each scenario runs a second
//! time with KILL, which must lose work. `scripts/test-services` builds what they need.

#[path = "../harness/mod.rs"]
mod harness;

mod frameworks;
mod recipe;
mod servers;
mod spring;
