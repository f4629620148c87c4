//! A fixed pool of threads for reads that are many, or that may never return.
//!
//! A read in /proc can block on a lock that its process holds, and nothing interrupts it. So reads
//! run on the pool while the caller watches. One that stays blocked is given up on, and keeps its
//! thread. One that is only waiting for a CPU is slow, not stalled, and is waited for.

use super::{lock, plumbing::Work, start_thread};
use crate::model::{Fact, Fault, Pid};
use std::{
    mem,
    sync::{
        Arc, Condvar, LazyLock, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    time::{Duration, Instant},
};

/// No more than `MOST_IN_PARALLEL` of these exist unless reads stall.
const MOST_THREADS: usize = 32;
const MOST_IN_PARALLEL: usize = 4;
/// A further thread pays off for this many reads.
const READS_PER_THREAD: usize = 64;

/// A read has stalled when this many checks have found it blocked. Counting checks, and not time,
/// keeps a pause of gracestop itself from looking like a stall.
const CHECKS_TO_STALL: u32 = 4;
/// After this many checks, another thread goes on with the rest, so that stalls overlap.
const CHECKS_TO_RELIEVE: u32 = 2;

#[derive(Clone, Copy)]
pub struct Limits {
    /// How long one read may be blocked.
    pub stall: Duration,
    /// When to give up on all of them.
    pub end: Option<Instant>,
}

type Read<T> = Box<dyn Fn(usize) -> Fact<T> + Send + Sync>;
/// The reads that were given up on and have not returned. Each holds a thread.
type Abandoned = Arc<Mutex<Vec<(Pid, &'static str)>>>;

pub struct StallGuard {
    queue: Sender<Work>,
    inbox: Arc<Mutex<Receiver<Work>>>,
    threads: Mutex<usize>,
    abandoned: Abandoned,
}

/// The reads of one call of `run`.
struct Reads<T> {
    topic: &'static str,
    pids: Vec<Pid>,
    read: Read<T>,
    tally: Mutex<Tally<T>>,
    finished: Condvar,
    abandoned: Abandoned,
}

struct Tally<T> {
    results: Vec<Option<Fact<T>>>,
    /// The index of the next read to start.
    next: usize,
    running: Vec<Running>,
}

#[derive(Clone, Copy)]
struct Running {
    index: usize,
    thread: thread_state::Thread,
    /// How many checks have found it blocked.
    blocked: u32,
}

impl StallGuard {
    pub fn new() -> StallGuard {
        let (queue, inbox) = mpsc::channel();
        StallGuard {
            queue,
            inbox: Arc::new(Mutex::new(inbox)),
            threads: Mutex::new(0),
            abandoned: Arc::default(),
        }
    }

    /// Calls `read` once for each index of `pids`.
    pub fn run<T: Send + 'static>(
        &self,
        topic: &'static str,
        pids: Vec<Pid>,
        limits: Limits,
        read: Read<T>,
    ) -> Vec<Fact<T>> {
        if pids.is_empty() {
            return Vec::new();
        }
        let parallel = parallelism(pids.len());
        let reads = Arc::new(Reads::new(topic, pids, read, Arc::clone(&self.abandoned)));
        if self.grow(parallel) == 0 {
            // The machine has no thread to spare, so these reads cannot be guarded.
            reads.work();
        } else {
            self.watch(&reads, parallel, limits);
        }
        reads.finish()
    }

    /// Returns when the reads is done, its time is up, or every thread is stuck.
    fn watch<T: Send + 'static>(&self, reads: &Arc<Reads<T>>, parallel: usize, limits: Limits) {
        let mut shares = parallel;
        loop {
            let left = limits.end.map_or(Duration::MAX, |end| {
                end.saturating_duration_since(Instant::now())
            });
            let threads = self.grow(parallel + reads.relieved());
            if left.is_zero() || threads <= lock(&self.abandoned).len() {
                return;
            }
            for _ in 0..shares {
                let reads = Arc::clone(reads);
                self.queue
                    .send(Box::new(move || reads.work()))
                    .expect("the guard holds the inbox");
            }
            if reads.wait(left.min(limits.stall / CHECKS_TO_STALL)) {
                return;
            }
            shares = reads.check();
        }
    }

    /// Tries to have `free` threads beside the stuck ones, and returns how many there are in all.
    fn grow(&self, free: usize) -> usize {
        let wanted = MOST_THREADS.min(free + lock(&self.abandoned).len());
        let mut threads = lock(&self.threads);
        while *threads < wanted {
            let inbox = Arc::clone(&self.inbox);
            let next = move || lock(&inbox).recv().ok();
            if !start_thread(move || std::iter::from_fn(next).for_each(|work| work())) {
                break;
            }
            *threads += 1;
        }
        *threads
    }
}

fn parallelism(reads: usize) -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));
    match reads.div_ceil(READS_PER_THREAD) {
        1 => 1,
        threads => threads.min(*CORES).min(MOST_IN_PARALLEL),
    }
}

impl<T> Tally<T> {
    fn is_done(&self) -> bool {
        self.running.is_empty() && self.next >= self.results.len()
    }
}

impl<T> Reads<T> {
    fn new(topic: &'static str, pids: Vec<Pid>, read: Read<T>, abandoned: Abandoned) -> Reads<T> {
        let stuck = lock(&abandoned).clone();
        let known_result = |&pid| {
            stuck
                .contains(&(pid, topic))
                .then_some(Err(Fault::Stalled(topic)))
        };
        let tally = Tally {
            results: pids.iter().map(known_result).collect(),
            next: 0,
            running: Vec::new(),
        };
        Reads {
            topic,
            pids,
            read,
            tally: Mutex::new(tally),
            finished: Condvar::new(),
            abandoned,
        }
    }

    /// Does one read after another, until none is left to start.
    fn work(&self) {
        let thread = thread_state::current();
        let mut tally = lock(&self.tally);
        while tally.next < tally.results.len() {
            let index = tally.next;
            tally.next += 1;
            if tally.results[index].is_some() {
                continue;
            }
            tally.running.push(Running {
                index,
                thread,
                blocked: 0,
            });
            drop(tally);
            let result = (self.read)(index);
            tally = lock(&self.tally);

            if let Some(place) = tally.running.iter().position(|read| read.index == index) {
                tally.running.swap_remove(place);
                tally.results[index] = Some(result);
            } else {
                self.forget_abandoned(index);
            }
        }
        let is_done = tally.is_done();
        drop(tally);
        if is_done {
            self.finished.notify_one();
        }
    }

    fn forget_abandoned(&self, index: usize) {
        let mut abandoned = lock(&self.abandoned);
        let place = abandoned
            .iter()
            .position(|&read| read == (self.pids[index], self.topic));
        abandoned.swap_remove(place.expect("a read that is not running was abandoned"));
    }

    /// Whether every read is done within `timeout`.
    fn wait(&self, timeout: Duration) -> bool {
        let tally = lock(&self.tally);
        let is_pending = |now: &mut Tally<T>| !now.is_done();
        let waited = self.finished.wait_timeout_while(tally, timeout, is_pending);
        waited.is_ok_and(|(tally, _)| tally.is_done())
    }

    /// Gives up on the reads that have stalled, and returns how many threads need relief from now
    /// on.
    fn check(&self) -> usize {
        // Under the lock, a thread that has just finished its read would look blocked.
        let mut blocked = lock(&self.tally).running.clone();
        blocked.retain(|read| !thread_state::wants_cpu(read.thread));

        let mut tally = lock(&self.tally);
        let mut need_relief = 0;
        for read in &mut tally.running {
            if blocked.iter().any(|seen| seen.index == read.index) {
                read.blocked += 1;
                need_relief += usize::from(read.blocked == CHECKS_TO_RELIEVE);
            }
        }
        self.abandon(&mut tally, |read| read.blocked >= CHECKS_TO_STALL);
        need_relief
    }

    /// How many running reads have been relieved by another thread.
    fn relieved(&self) -> usize {
        let tally = lock(&self.tally);
        let checks = tally.running.iter().map(|read| read.blocked);
        checks.filter(|&count| count >= CHECKS_TO_RELIEVE).count()
    }

    fn abandon(&self, tally: &mut Tally<T>, is_lost: impl Fn(&Running) -> bool) {
        for read in mem::take(&mut tally.running) {
            if is_lost(&read) {
                tally.results[read.index] = Some(Err(Fault::Stalled(self.topic)));
                lock(&self.abandoned).push((self.pids[read.index], self.topic));
            } else {
                tally.running.push(read);
            }
        }
    }

    /// Takes the results, which leaves no read to start.
    fn finish(&self) -> Vec<Fact<T>> {
        let mut tally = lock(&self.tally);
        self.abandon(&mut tally, |_| true);
        let not_started = || Err(Fault::Failed("too many other reads stall".into()));
        let results = mem::take(&mut tally.results).into_iter();
        results.map(|it| it.unwrap_or_else(not_started)).collect()
    }
}

#[cfg(target_os = "linux")]
mod thread_state {
    pub type Thread = rustix::process::Pid;

    pub fn current() -> Thread {
        rustix::thread::gettid()
    }

    /// Whether the thread is running or waiting for a CPU. In doubt, it is not.
    pub fn wants_cpu(thread: Thread) -> bool {
        let stat = std::fs::read(format!("/proc/self/task/{thread}/stat")).unwrap_or_default();
        let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        after_name.starts_with(b" R")
    }
}

/// Elsewhere a slow read cannot be told from a blocked one.
#[cfg(not(target_os = "linux"))]
mod thread_state {
    pub type Thread = std::thread::ThreadId;

    pub fn current() -> Thread {
        std::thread::current().id()
    }

    pub fn wants_cpu(_: Thread) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::{
        RwLock,
        atomic::{AtomicUsize, Ordering},
    };

    const LIMITS: Limits = Limits {
        stall: Duration::from_millis(200),
        end: None,
    };

    fn pids(count: usize) -> Vec<Pid> {
        (1..=count).filter_map(Pid::new).collect()
    }

    /// Reads that block for as long as the returned lock is held, if their index is among
    /// `blocking`.
    fn blocking_reads(
        gate: &Arc<RwLock<()>>,
        blocking: std::ops::Range<usize>,
        starts: &Arc<AtomicUsize>,
    ) -> Read<usize> {
        let gate = Arc::clone(gate);
        let starts = Arc::clone(starts);
        Box::new(move |index| {
            starts.fetch_add(1, Ordering::SeqCst);
            if blocking.contains(&index) {
                drop(gate.read());
            }
            Ok(index)
        })
    }

    #[test]
    fn a_stall_costs_one_thread_and_no_read_is_started_twice() {
        let guard = StallGuard::new();
        let gate = Arc::new(RwLock::new(()));
        let _closed = gate.write();
        // The second time, the stalled read is not even started.
        for expected_starts in [5, 4] {
            let starts = Arc::default();
            let results = guard.run("it", pids(5), LIMITS, blocking_reads(&gate, 2..3, &starts));
            assert_eq!(
                results,
                [Ok(0), Ok(1), Err(Fault::Stalled("it")), Ok(3), Ok(4)]
            );
            assert_eq!(starts.load(Ordering::SeqCst), expected_starts);
            assert_eq!(*lock(&guard.threads), 2);
        }
    }

    #[test]
    fn any_number_of_stalls_ends_with_a_fixed_number_of_threads() {
        let guard = StallGuard::new();
        let gate = Arc::new(RwLock::new(()));
        let _closed = gate.write();
        let limits = Limits {
            stall: Duration::from_millis(20),
            end: None,
        };
        let results = guard.run(
            "it",
            pids(200),
            limits,
            blocking_reads(&gate, 0..200, &Arc::default()),
        );
        assert!(
            results
                .iter()
                .all(|result| result.as_ref().is_err_and(Fault::is_failure))
        );
        assert_eq!(*lock(&guard.threads), MOST_THREADS);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_slow_read_is_not_a_stalled_one() {
        let spin = |index| {
            let began = Instant::now();
            while began.elapsed() < 3 * LIMITS.stall {}
            Ok(index)
        };
        let guard = StallGuard::new();
        assert_eq!(guard.run("it", pids(1), LIMITS, Box::new(spin)), [Ok(0)]);
    }
}
