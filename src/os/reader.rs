//! The only way to the facts of `System`, so that no read can hang its caller.

use super::{
    stall_guard::{Limits, StallGuard},
    system::{System, net::Sockets},
};
use crate::model::{Fact, Pid, Socket, duration::FOREVER};
use std::{
    ops::RangeInclusive,
    path::PathBuf,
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

impl<A: About, B: Clone + Send + Sync + 'static> About for (A, B) {
    fn pid(&self) -> Pid {
        self.0.pid()
    }
}

#[derive(Clone)]
pub struct Reader {
    system: Arc<dyn System>,
    /// `None` reads on the calling thread.
    guard: Option<Arc<StallGuard>>,
    limits: Limits,
    /// Whether command lines are kept whole, since they will be shown.
    pub keeps_commands: bool,
}

impl Reader {
    pub fn new(system: Arc<dyn System>) -> Reader {
        let guard = Some(Arc::new(StallGuard::new()));
        Reader {
            guard,
            ..Reader::unguarded(system)
        }
    }

    /// Makes a reader for a system whose reads always return.
    pub fn unguarded(system: Arc<dyn System>) -> Reader {
        Reader {
            system,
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
        let mut reader = self.clone();
        reader.limits.stall = stall;
        reader
    }

    /// A reader that gives up on all reads, slow or blocked, this long from now.
    pub fn with_budget(&self, budget: Duration) -> Reader {
        let mut reader = self.clone();
        reader.limits.end = Some(Instant::now() + budget);
        reader
    }

    pub fn own_pid(&self) -> Pid {
        self.system.own_pid()
    }

    pub fn own_user(&self) -> u32 {
        self.system.own_user()
    }

    pub fn clock(&self) -> Duration {
        self.system.clock()
    }

    pub fn tick(&self) -> Duration {
        self.system.tick()
    }

    pub fn pids(&self) -> Fact<Vec<Pid>> {
        self.one("the list", |system| system.pids())
    }

    /// The ports from which the kernel chooses one for a client.
    pub fn ephemeral_ports(&self) -> Fact<RangeInclusive<u16>> {
        self.one("the port range", |system| system.ephemeral_ports())
    }

    /// Lists the sockets on one local port, or on all.
    pub fn sockets(&self, kind: Sockets, port: Option<u16>) -> Fact<Vec<Socket>> {
        self.one("the sockets", move |system| system.list(kind, port))
    }

    /// Keeps the processes for which `test` is seen to hold.
    pub fn filter<I: About>(
        &self,
        topic: &'static str,
        processes: &[I],
        test: impl Fn(&dyn System, Pid) -> Fact<bool> + Send + Sync + 'static,
    ) -> Vec<I> {
        let passed = self.each(topic, processes, move |system, process| {
            Ok(test(system, process.pid())?.then(|| process.clone()))
        });
        passed.into_iter().flatten().flatten().collect()
    }

    /// Makes a read that is known not to stall, and must not wait for a thread.
    pub fn at_once<T>(&self, read: impl FnOnce(&dyn System) -> T) -> T {
        read(&*self.system)
    }

    /// Reads the same thing about each item, and returns the results in their order.
    /// `topic` completes "reading ... stalls". While one read of a topic hangs on a process, the
    /// next ones fail at once.
    pub fn each<I: About, T: Send + 'static>(
        &self,
        topic: &'static str,
        items: &[I],
        read: impl Fn(&dyn System, &I) -> Fact<T> + Send + Sync + 'static,
    ) -> Vec<Fact<T>> {
        let pids = items.iter().map(About::pid).collect();
        let system = Arc::clone(&self.system);
        let items = items.to_vec();
        let indices = 0..items.len();
        let read = move |index: usize| read(&*system, &items[index]);
        match &self.guard {
            Some(guard) => guard.run(topic, pids, self.limits, Box::new(read)),
            None => indices.map(read).collect(),
        }
    }

    /// Makes one read about one process.
    pub fn about<T: Send + 'static>(
        &self,
        topic: &'static str,
        pid: Pid,
        read: impl Fn(&dyn System, Pid) -> Fact<T> + Send + Sync + 'static,
    ) -> Fact<T> {
        let mut facts = self.each(topic, &[pid], move |system, &pid| read(system, pid));
        facts.remove(0)
    }

    pub fn directory_of(&self, pid: Pid) -> Fact<PathBuf> {
        self.about("its directory", pid, |system, pid| system.cwd(pid))
    }

    /// Makes one read that is about no other process.
    pub fn one<T: Send + 'static>(
        &self,
        topic: &'static str,
        read: impl Fn(&dyn System) -> Fact<T> + Send + Sync + 'static,
    ) -> Fact<T> {
        self.about(topic, self.own_pid(), move |system, _| read(system))
    }
}
