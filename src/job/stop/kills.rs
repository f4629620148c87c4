//! Telling whether a manager has sent KILL. Before Linux 6.15, the status of a process is lost once its
//! manager has reaped it. One that has lasted until the manager's limit is then taken to have been killed.

use crate::{
    job::track::targets::Targets,
    model::{Action, Managed},
};
use std::{collections::HashMap, time::Duration};

/// The manager's signal went out at `signalled` or later.
pub fn infer(service: &Managed, action: Action, signalled: Duration, targets: &mut Targets) {
    let entries = &service.entries;
    let Some(limit) = entries.iter().filter_map(|it| it.kills_after).max() else {
        return;
    };
    let time_between_turns = match action {
        Action::Restart => entries.iter().map(|it| it.starts_within).max(),
        Action::Stop => None,
    };

    let mut roots = Vec::from_iter(targets.roots().map(|(id, root)| (root.ended, id)));
    roots.sort_unstable();
    let mut turn = signalled;
    let mut deadlines = HashMap::new();
    for (ended, id) in roots {
        deadlines.insert(id, turn + limit);
        match ended {
            Some(ended) if service.manager.client.stops_in_turn => {
                turn = turn.max(ended + time_between_turns.unwrap_or_default());
            }
            _ => {}
        }
    }
    for id in 0..targets.len() {
        let root = targets.above(id).last().unwrap_or(id);
        let target = &mut targets[id];
        let is_unexplained = target.exit.is_none() && target.signals.is_empty();
        target.outlasted_its_manager = is_unexplained && target.ended >= Some(deadlines[&root]);
    }
}
