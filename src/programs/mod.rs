//! What gracestop knows about other programs: tables, and one parser.

pub mod clients;
pub mod interpreters;
pub mod kinds;
pub mod managers;
pub mod variables;
