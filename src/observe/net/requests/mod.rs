//! Counting the requests that are in flight, and those that a stop cuts. What cannot be read here
//! only costs the count.

mod count;
mod ledger;
mod load;
mod serving;
mod ties;
mod turn;
mod watch;

pub use count::in_flight;
pub use load::load;
pub use watch::{Watch, survey};
