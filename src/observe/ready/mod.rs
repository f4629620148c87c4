//! The service that is to become ready.

pub mod knocks;
mod others;
mod ports;
pub mod service;
