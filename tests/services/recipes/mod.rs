//! The guide and the recipes, each on the software that it is about.

mod advice;
pub mod databases;
mod frameworks;
mod guide;
pub mod hung_jvm;
pub mod init;
pub mod nginx;
mod node;
pub mod python;
mod queues;
mod really_run;
mod snippets;
mod spring;
