//! How the targets have ended.

use crate::{
    model::{Exit, TargetId},
    observe::context::Context,
};
use std::time::Duration;

/// Where a zombie hides its status, its parent gets this long to reap it.
const PAUSE: Duration = Duration::from_millis(1);
const TRIES: usize = 5;

/// The statuses of the targets that have departed, with `None` for one that cannot be seen.
pub fn statuses(context: &Context) -> Vec<(TargetId, Option<Exit>)> {
    let reader = context.reader;
    let mut statuses = Vec::new();
    let mut unread = Vec::new();
    for (id, target, exit) in context.situation.departed.iter().cloned() {
        match exit {
            Some(_) => statuses.push((id, exit)),
            None => unread.push((target, id)),
        }
    }

    for _ in 0..TRIES {
        let exits = reader.each("its exit status", &unread, |system, (target, _)| {
            target.pid_ref.exit(system)
        });
        let mut unreaped = Vec::new();
        for ((target, id), exit) in unread.into_iter().zip(exits) {
            match exit {
                // This 0 may be the status of the main thread, and not of the process.
                Ok(Some(Exit::Code(0))) if target.stat.main_thread_ended() => {}
                Ok(None) => unreaped.push((target, id)),
                exit => statuses.push((id, exit.unwrap_or_default())),
            }
        }
        unread = unreaped;
        if unread.is_empty() {
            break;
        }
        reader.at_once(|system| system.sleep(PAUSE));
    }
    statuses
}
