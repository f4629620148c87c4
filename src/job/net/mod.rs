//! The targets' clients: keeping new ones away, letting the others finish, and counting those that
//! are cut.

pub mod drain;
pub mod gate;
pub mod traffic;

use super::track::targets::Targets;
use crate::model::Requests;
use drain::Drain;
use traffic::Traffic;

/// `None` where the requests could not be counted.
pub fn requests(traffic: &Traffic, drain: &Drain, targets: &Targets) -> Option<Requests> {
    let mut requests = traffic.requests(targets, drain.limit.is_some())?;
    let last_answers = &drain.last_answers;
    // The kernel's counters miss a request that comes after the close, but may have the same one.
    let missed = last_answers.crossed.len().saturating_sub(requests.crossed);
    requests.crossed += missed;
    requests.cut += missed + last_answers.stranded();
    Some(requests)
}
