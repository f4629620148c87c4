//! What becomes of the clients of a service that is stopped.

mod drain;
mod gate;
mod last_answers;
mod requests;
