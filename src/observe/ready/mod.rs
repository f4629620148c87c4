//! The service that is to become ready.

pub mod knocks;
mod ports;
pub mod service;
