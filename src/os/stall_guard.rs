//! Threads, for reads that are many or that may never return.
//!
//! Reading a file in /proc can block on a lock that its process holds. So each read is listed
//! while it runs (`guarded`), and work that reads runs on a thread of its own (`with_stall_guard`). When a
//! read takes too long, the work is started again, and this time that read fails at once.

use crate::model::{Fact, Fault, Pid};
use std::{
    panic::resume_unwind,
    sync::{
        Arc, LazyLock, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

struct Read {
    ticket: usize,
    of: (Pid, &'static str),
    /// How many checks have found it running. Counting checks and not time keeps a pause of
    /// gracestop itself from looking like a stall.
    checks: u32,
}

const CHECKS_TO_STALL: u32 = 4;

fn running() -> MutexGuard<'static, Vec<Read>> {
    static RUNNING: Mutex<Vec<Read>> = Mutex::new(Vec::new());
    RUNNING.lock().expect("nothing panics under this lock")
}

/// Reads one thing about one process, unless an earlier read of the same has stalled.
pub(super) fn guarded<T>(pid: Pid, what: &'static str, read: impl FnOnce() -> Fact<T>) -> Fact<T> {
    static TICKETS: AtomicUsize = AtomicUsize::new(0);
    let ticket = TICKETS.fetch_add(1, Ordering::Relaxed);
    {
        let mut running = running();
        if running.iter().any(|read| read.of == (pid, what) && read.checks >= CHECKS_TO_STALL) {
            return Err(Fault::Failed(format!("reading its {what} stalls")));
        }
        running.push(Read { ticket, of: (pid, what), checks: 0 });
    }
    let result = read();
    running().retain(|read| read.ticket != ticket);
    result
}

/// Runs `work`, giving up on each read in it that takes longer than `patience`. The work may be
/// started more than once, so it must change nothing.
pub fn with_stall_guard<T: Send + 'static>(
    mut patience: Duration,
    work: impl Fn() -> T + Send + Sync + 'static,
) -> T {
    let work = Arc::new(work);
    loop {
        let (sender, result) = mpsc::channel();
        let attempt = Arc::clone(&work);
        if !detach(move || drop(sender.send(attempt()))) {
            return work();
        }
        loop {
            match result.recv_timeout(patience / CHECKS_TO_STALL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Disconnected) => panic!("a reading thread panicked"),
                Err(RecvTimeoutError::Timeout) if a_read_has_stalled() => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        // Many stalled processes must not add up to a long wait.
        patience = (patience / 2).max(Duration::from_millis(8));
    }
}

fn a_read_has_stalled() -> bool {
    let mut stalled = false;
    for read in running().iter_mut() {
        read.checks = read.checks.saturating_add(1);
        stalled |= read.checks == CHECKS_TO_STALL;
    }
    stalled
}

/// Starts a thread that nobody joins. False on a machine that has no thread to spare.
pub fn detach(work: impl FnOnce() + Send + 'static) -> bool {
    thread::Builder::new().spawn(work).is_ok()
}

/// `filter_map`, in order, on several cores when there are enough items to pay for it.
pub fn filter_map<T: Sync, U: Send>(items: &[T], each: impl Fn(&T) -> Option<U> + Sync) -> Vec<U> {
    const BATCH: usize = 32;
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, |n| n.get().min(4)));
    if items.len() <= 2 * BATCH {
        return items.iter().filter_map(each).collect();
    }
    let next = AtomicUsize::new(0);
    let work = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(batch) = items.chunks(BATCH).nth(index) else { return done };
            done.push((index, batch.iter().filter_map(&each).collect::<Vec<U>>()));
        }
    };
    let mut done = thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..*CORES).flat_map(|_| thread::Builder::new().spawn_scoped(scope, work)).collect();
        let mut done = work();
        done.extend(
            helpers.into_iter().flat_map(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic))),
        );
        done
    });
    done.sort_unstable_by_key(|&(index, _)| index);
    done.into_iter().flat_map(|(_, batch)| batch).collect()
}
