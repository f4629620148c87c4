//! How the targets have ended.

use crate::{
    model::{Exit, Fact},
    observe::pinned::Pinned,
    os::Reader,
};
use std::time::Duration;

/// Where a zombie hides its status, its parent gets this long to reap it.
const PAUSE: Duration = Duration::from_millis(1);
const TRIES: usize = 5;

/// `None` for a status that cannot be seen.
pub fn statuses(reader: &Reader, gone: &[Pinned]) -> Vec<Option<Exit>> {
    let mut statuses = vec![None; gone.len()];
    let mut unread = Vec::from_iter(gone.iter().cloned().zip(0..));
    for _ in 0..TRIES {
        let answers: Vec<Fact<Option<Exit>>> =
            reader.each("its exit status", &unread, |procs, (target, _)| {
                target.pid_ref.exit(procs)
            });
        let mut unreaped = Vec::new();
        for ((target, index), answer) in unread.into_iter().zip(answers) {
            match answer {
                // That may be the status of the main thread, and not of the process.
                Ok(Some(Exit::Code(0))) if target.stat.main_thread_ended() => {}
                Ok(Some(exit)) => statuses[index] = Some(exit),
                Ok(None) => unreaped.push((target, index)),
                Err(_) => {}
            }
        }
        unread = unreaped;
        if unread.is_empty() {
            break;
        }
        reader.at_once(|procs| procs.sleep(PAUSE));
    }
    statuses
}
