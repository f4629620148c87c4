//! The service that is to become ready.

pub mod knocks;
mod members;
mod others;
mod ports;
pub mod service;
