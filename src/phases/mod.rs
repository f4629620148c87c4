//! The steps of which verbs are made, each written once.
//!
//! A phase returns when it is over, or fails with `CutShort`. One that works on the targets does
//! nothing once they are gone for good, so a verb need not ask. One that sets something up returns a
//! `Guard`, which undoes it.

pub mod command;
pub mod consent;
pub mod drain;
mod dump;
mod gate;
pub mod hooks;
mod kill;
pub mod loser;
pub mod manager;
pub mod preflight;
pub mod ready;
pub mod release;
pub mod rollback;
pub mod runner;
pub mod select;
pub mod settle;
mod signals;
pub mod steering;
pub mod stop;
pub mod targets;
