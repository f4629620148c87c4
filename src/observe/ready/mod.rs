//! The service that is to become ready.

pub mod knocks;
pub mod service;
