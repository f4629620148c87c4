//! The only way to the facts of `Procs`, so that no read can hang its caller.

use super::{
    PidRef, Procs,
    stall_guard::{Limits, StallGuard},
};
use crate::model::{Fact, Pid, duration::FOREVER};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

/// Something to read about, which belongs to one process.
pub trait About: Clone + Send + Sync + 'static {
    fn pid(&self) -> Pid;
}

impl About for Pid {
    fn pid(&self) -> Pid {
        *self
    }
}

impl About for Arc<PidRef> {
    fn pid(&self) -> Pid {
        PidRef::pid(self)
    }
}

impl<A: About, B: Clone + Send + Sync + 'static> About for (A, B) {
    fn pid(&self) -> Pid {
        self.0.pid()
    }
}

#[derive(Clone)]
pub struct Reader {
    procs: Arc<dyn Procs>,
    /// `None` reads on the calling thread.
    guard: Option<Arc<StallGuard>>,
    limits: Limits,
    /// Whether command lines are kept whole, since they will be shown.
    pub keeps_commands: bool,
}

impl Reader {
    pub fn new(procs: Arc<dyn Procs>) -> Reader {
        let guard = Some(Arc::new(StallGuard::new()));
        Reader {
            guard,
            ..Reader::unguarded(procs)
        }
    }

    /// For a system whose reads always return.
    pub fn unguarded(procs: Arc<dyn Procs>) -> Reader {
        Reader {
            procs,
            guard: None,
            keeps_commands: false,
            limits: Limits {
                stall: FOREVER,
                end: None,
            },
        }
    }

    /// A reader that gives up on a read once it has been blocked this long.
    pub fn with_timeout(&self, stall: Duration) -> Reader {
        Reader {
            limits: Limits {
                stall,
                ..self.limits
            },
            ..self.clone()
        }
    }

    /// A reader that gives up on all reads, slow or blocked, this long from now.
    pub fn with_budget(&self, budget: Duration) -> Reader {
        let end = Some(Instant::now() + budget);
        Reader {
            limits: Limits { end, ..self.limits },
            ..self.clone()
        }
    }

    pub fn own_pid(&self) -> Pid {
        self.procs.own_pid()
    }

    pub fn own_user(&self) -> u32 {
        self.procs.own_user()
    }

    pub fn clock(&self) -> Duration {
        self.procs.clock()
    }

    pub fn tick(&self) -> Duration {
        self.procs.tick()
    }

    /// For a read that is known not to stall, and must not wait for a thread.
    pub fn at_once<T>(&self, read: impl FnOnce(&dyn Procs) -> T) -> T {
        read(&*self.procs)
    }

    /// Reads the same thing about each item, and returns the results in their order.
    /// `topic` completes "reading ... stalls". While one read of a topic hangs on a process, the
    /// next ones fail at once.
    pub fn each<I: About, T: Send + 'static>(
        &self,
        topic: &'static str,
        items: &[I],
        read: impl Fn(&dyn Procs, &I) -> Fact<T> + Send + Sync + 'static,
    ) -> Vec<Fact<T>> {
        let pids = items.iter().map(About::pid).collect();
        let procs = Arc::clone(&self.procs);
        let items = items.to_vec();
        let indices = 0..items.len();
        let read = move |index: usize| read(&*procs, &items[index]);
        match &self.guard {
            Some(guard) => guard.run(topic, pids, self.limits, Box::new(read)),
            None => indices.map(read).collect(),
        }
    }

    /// One read that is about no other process.
    pub fn one<T: Send + 'static>(
        &self,
        topic: &'static str,
        read: impl Fn(&dyn Procs) -> Fact<T> + Send + Sync + 'static,
    ) -> Fact<T> {
        self.each(topic, &[self.own_pid()], move |procs, _| read(procs))
            .remove(0)
    }
}
