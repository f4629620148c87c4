//! Real servers under load, stopped by the commands in docs/recipes. Each scenario runs a second
//! time with KILL, which must lose work. `scripts/test-services` builds what they need.

#[path = "../harness/mod.rs"]
mod harness;

mod recipe;
mod recipes;
mod traffic;
