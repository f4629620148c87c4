//! The processes of the invented machine, and how they behave.

use super::{clients::Network, line::FakeLine, manager::FakeManager};
use crate::model::{
    Callee, Exit, Fault, Identity, Inode, Layout, Mark, Pid, Side, Signal, TargetId,
    duration::FOREVER,
};
use std::{
    collections::{HashMap, VecDeque},
    ops::{Index, IndexMut},
    time::Duration,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existence {
    /// The process starts with the command of `run`.
    Unborn,
    Live,
    Zombie,
    Reaped,
}

/// What a process does about a graceful signal. All but the first two catch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Dies,
    Ignores,
    Stays,
    /// The process exits this much later.
    Drains(Duration),
    /// The process passes the signal on, and exits with its last child.
    Forwards,
    /// The process starts a child that works this long, and exits with its last child.
    CleansUp(Duration),
}

#[derive(Clone, Debug)]
pub struct FakeProcess {
    pub parent: Option<Pid>,
    /// The program and its arguments, with spaces between.
    pub line: String,
    pub life: Existence,
    /// When the process started, on the clock of `Stat::start`.
    pub start: Duration,
    pub uid: u32,
    pub group: Option<Pid>,
    pub session: Option<Pid>,
    pub contained: bool,
    pub layout: Option<Layout>,
    pub is_fork: bool,
    pub listens: bool,
    /// How long after its start it begins to.
    pub listens_after: Duration,
    /// If not, it is a master whose workers have not loaded.
    pub accepts: bool,
    /// If not, it answers a check with 503.
    pub is_healthy: bool,
    /// The age from which the process passes a check with this text, and from which it passes none any
    /// more.
    pub warm_after: HashMap<&'static str, Duration>,
    pub sick_after: Duration,
    pub reads: Option<Inode>,
    pub writes: Option<Inode>,

    pub reaction: Reaction,
    pub exits_at: Duration,
    /// How the process then ends.
    pub status: Exit,
    pub exits_with_last_child: bool,
    /// The process suspends itself when its child is suspended, as `su` does.
    pub mirrors_stop: bool,
    /// The process forks at the worst moments: just before a mark, STOP or KILL reaches it.
    pub forks: bool,
    /// Just before a graceful signal reaches the process, it forks a copy that runs no other program.
    pub leaves_a_copy: bool,
    /// gracestop may not signal it.
    pub denied: bool,
    pub survives_kill: bool,
    /// The truth that gracestop's verdict is checked against. Children inherit it.
    pub of_service: bool,

    pub suspended: bool,
    /// A graceful signal that waits for CONT.
    pub pending: Option<Signal>,
    pub mark: Option<Mark>,
    pub exit: Option<(Duration, Exit)>,
}

impl FakeProcess {
    /// A `parent` of 0 is none.
    pub fn new(parent: usize, line: &str) -> FakeProcess {
        FakeProcess {
            parent: Pid::new(parent),
            line: line.into(),
            life: Existence::Live,
            start: Duration::ZERO,
            uid: 0,
            group: None,
            session: None,
            contained: false,
            layout: None,
            is_fork: false,
            listens: false,
            listens_after: Duration::ZERO,
            accepts: true,
            is_healthy: true,
            warm_after: HashMap::new(),
            sick_after: FOREVER,
            reads: None,
            writes: None,
            reaction: Reaction::Dies,
            exits_at: FOREVER,
            status: Exit::Code(0),
            exits_with_last_child: false,
            mirrors_stop: false,
            forks: false,
            leaves_a_copy: false,
            denied: false,
            survives_kill: false,
            of_service: false,
            suspended: false,
            pending: None,
            mark: None,
            exit: None,
        }
    }

    pub fn is_live(&self) -> bool {
        self.life == Existence::Live
    }

    pub fn is_new_release(&self) -> bool {
        self.session.is_some()
    }

    pub fn program(&self) -> &str {
        self.line.split(' ').next().unwrap_or_default()
    }
}

/// A signal that gracestop has sent.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub at: Duration,
    pub to: Pid,
    pub signal: Signal,
    pub was_suspended: bool,
}

/// A check that the new release has passed.
#[derive(Clone, Debug)]
pub struct Pass {
    pub at: Duration,
    pub check: String,
}

/// Makes the read with this number fail.
#[derive(Clone, Copy, Debug)]
pub enum Injection {
    Once(usize),
    /// And every later read of the same thing.
    From(usize),
}

/// The PID of each process is its index plus one. Times are since gracestop started.
#[derive(Clone, Debug)]
pub struct Machine {
    pub own: Pid,
    pub processes: Vec<FakeProcess>,
    pub now: Duration,

    pub has_handles: bool,
    pub has_marks: bool,
    pub has_gates: bool,
    pub lists_children: bool,
    /// How long after its reads the result of background work arrives.
    pub latency: Duration,
    /// This PID passes to a new child of PID 1 just as children are first listed.
    pub reused: Option<Pid>,
    pub injection: Option<Injection>,
    /// When gracestop gets which signal, in order.
    pub own_signals: VecDeque<(Duration, Signal)>,
    /// What `restart` starts. Each is the parent of the next, and `exits_at` counts from then.
    pub release: Vec<FakeProcess>,
    /// The script `rollback` puts this in the place of `release`.
    pub old_code: Vec<FakeProcess>,

    pub sent: Vec<Sent>,
    pub pidfile: Option<Pid>,
    /// What a restart has claimed each time, and another restart that has the service.
    pub claims: Vec<Vec<Identity>>,
    pub rival: Option<Pid>,
    pub network: Network,
    /// When the tracing of a release ends, if one has been traced.
    pub traced_until: Option<Duration>,
    pub reads: usize,
    pub broken_reads: Vec<(&'static str, Pid, Fault)>,
    pub adopts_orphans: bool,
    pub watched: Vec<(TargetId, Pid)>,
    /// When each piece of background work is done.
    pub work: VecDeque<Duration>,
    /// When a GET is answered, and with which status.
    pub answer: Option<(Duration, Option<u16>)>,
    /// What a check has connected to, until gracestop has heard of it.
    pub callees: Vec<Callee>,
    pub passes: Vec<Pass>,
    pub manager: Option<FakeManager>,
    pub line: FakeLine,
}

impl Machine {
    /// When gracestop starts, on the clock of `Stat::start`.
    pub const UPTIME: Duration = Duration::from_secs(1000);

    pub fn new(own: usize, processes: impl IntoIterator<Item = FakeProcess>) -> Machine {
        Machine {
            own: Pid::new(own).unwrap(),
            processes: processes.into_iter().collect(),
            now: Duration::ZERO,
            has_handles: true,
            has_marks: true,
            has_gates: true,
            lists_children: true,
            latency: Duration::ZERO,
            reused: None,
            injection: None,
            own_signals: VecDeque::new(),
            release: Vec::new(),
            old_code: Vec::new(),
            sent: Vec::new(),
            pidfile: None,
            claims: Vec::new(),
            rival: None,
            network: Network::default(),
            traced_until: None,
            reads: 0,
            broken_reads: Vec::new(),
            adopts_orphans: false,
            watched: Vec::new(),
            work: VecDeque::new(),
            answer: None,
            callees: Vec::new(),
            passes: Vec::new(),
            manager: None,
            line: FakeLine::default(),
        }
    }

    /// For one in `step` of the reads that were made: it fails alone, or all fail from then on.
    /// A short run takes a third of those.
    pub fn failing_reads(&self, step: usize) -> impl Iterator<Item = Injection> + use<> {
        let is_long = std::env::var_os("GRACESTOP_TEST_LONG").is_some();
        let step = if is_long { step } else { 3 * step };
        let reads = (0..self.reads).step_by(step);
        reads.flat_map(|read| [Injection::Once(read), Injection::From(read)])
    }

    /// gracestop is PID 2, and the PIDs of `others` start at 3.
    pub fn beside_gracestop(others: impl IntoIterator<Item = FakeProcess>) -> Machine {
        Machine::new(
            2,
            [
                FakeProcess::new(0, "init"),
                FakeProcess::new(1, "gracestop"),
            ]
            .into_iter()
            .chain(others),
        )
    }

    /// `read` is the name of a method of `System`.
    pub fn break_read(&mut self, read: &'static str, pid: usize, fault: Fault) {
        self.broken_reads
            .push((read, Pid::new(pid).unwrap(), fault));
    }

    pub fn all(&self) -> impl Iterator<Item = (Pid, &FakeProcess)> {
        (1..).filter_map(Pid::new).zip(&self.processes)
    }

    /// The processes that listen on `PORT` now, the older first. A second one has to be traced when it
    /// binds.
    pub fn listeners(&self) -> Vec<Pid> {
        let mut listeners = Vec::new();
        for (pid, process) in self.all().filter(|(_, it)| it.listens && it.is_live()) {
            let binds_at = (process.start + process.listens_after).saturating_sub(Machine::UPTIME);
            let may_bind = listeners.is_empty() || self.traced_until >= Some(binds_at);
            listeners.extend((binds_at <= self.now && may_bind).then_some(pid));
        }
        listeners
    }

    /// The one that a client reaches.
    pub fn listener(&self) -> Option<Pid> {
        match self.network.steered_to {
            Some(Side::Old) => self.listeners().first().copied(),
            Some(Side::New) | None => self.listeners().pop(),
        }
    }

    /// Zombies among them.
    pub fn children(&self, parent: Pid) -> Vec<Pid> {
        let exists =
            |process: &FakeProcess| matches!(process.life, Existence::Live | Existence::Zombie);
        self.all()
            .filter(|(_, process)| process.parent == Some(parent) && exists(process))
            .map(|(pid, _)| pid)
            .collect()
    }

    /// The nearest ancestor comes first.
    pub fn ancestors(&self, pid: Pid) -> Vec<Pid> {
        std::iter::successors(self[pid].parent, |&pid| self[pid].parent).collect()
    }

    pub fn spawn(&mut self, process: FakeProcess) -> Pid {
        self.processes.push(FakeProcess {
            start: Machine::UPTIME + self.now,
            ..process
        });
        Pid::new(self.processes.len()).unwrap()
    }

    /// Returns its topmost process.
    pub fn start_release(&mut self, mut parent: Pid) -> Pid {
        let first = Pid::new(self.processes.len() + 1).unwrap();
        for process in self.release.clone() {
            parent = self.spawn(FakeProcess {
                parent: Some(parent),
                session: Some(first),
                exits_at: self.now.saturating_add(process.exits_at),
                ..process
            });
        }
        first
    }

    /// The child has run another program, so no selector finds it.
    fn fork(&mut self, parent: Pid, reaction: Reaction, exits_at: Duration) {
        let FakeProcess {
            of_service,
            mark,
            denied,
            ..
        } = self[parent];
        let child = FakeProcess::new(parent.get() as usize, "child");
        self.spawn(FakeProcess {
            of_service,
            mark,
            denied,
            reaction,
            exits_at,
            ..child
        });
    }

    pub fn fork_at_the_last_moment(&mut self, pid: Pid) {
        if self[pid].forks && self[pid].is_live() && !self[pid].suspended {
            self.fork(pid, Reaction::Stays, FOREVER);
        }
    }

    /// The next time at which a process exits by itself.
    pub fn next_exit(&self) -> Option<(Duration, Pid)> {
        let running = self
            .all()
            .filter(|(_, process)| process.is_live() && !process.suspended);
        running
            .map(|(pid, process)| (process.exits_at, pid))
            .filter(|&(at, _)| at != FOREVER)
            .min()
    }

    pub fn advance_to(&mut self, time: Duration) {
        while let Some((at, pid)) = self.next_exit().filter(|&(at, _)| at <= time) {
            self.now = self.now.max(at);
            self.exit(pid, self[pid].status);
        }
        self.now = self.now.max(time);
        self.serve_clients();
    }

    fn serve_clients(&mut self) {
        if !self.network.clients.is_empty() {
            self.network.advance(self.now, self.listener());
        }
    }

    pub fn exit(&mut self, pid: Pid, exit: Exit) {
        self.serve_clients();
        self.network.close_those_of(pid, self.now);
        let is_ours = self.adopts_orphans && self.ancestors(pid).contains(&self.own);
        let runner = self
            .line
            .runner
            .filter(|it| self.ancestors(pid).contains(it));
        let reaper = if is_ours {
            self.own
        } else {
            runner.unwrap_or(Pid::INIT)
        };
        for child in self.children(pid) {
            self[child].parent = Some(reaper);
        }
        let parent = self[pid].parent.unwrap_or(Pid::INIT);
        self[pid].life = if parent == self.own {
            Existence::Zombie
        } else {
            Existence::Reaped
        };
        self[pid].exit = Some((self.now, exit));
        self.tell_runner_of_exit(pid, exit);
        self.exit_if_childless(parent);
        self.tell_manager_of_exit(pid);
    }

    fn exit_if_childless(&mut self, pid: Pid) {
        if self[pid].exits_with_last_child && self.children(pid).is_empty() {
            self[pid].exits_at = self.now;
        }
    }

    pub fn deliver(&mut self, pid: Pid, signal: Signal) {
        match signal {
            _ if !self[pid].is_live() => {}
            Signal::KILL => {
                self.fork_at_the_last_moment(pid);
                if self[pid].survives_kill {
                    // The process is stuck in the kernel, and does nothing more.
                    self[pid] = FakeProcess {
                        forks: false,
                        suspended: false,
                        reaction: Reaction::Stays,
                        ..self[pid].clone()
                    };
                } else {
                    self.exit(pid, Exit::Signal(signal));
                }
            }
            Signal::STOP => {
                self.fork_at_the_last_moment(pid);
                self[pid].suspended = true;
                if let Some(parent) = self[pid].parent.filter(|&parent| self[parent].mirrors_stop) {
                    self.deliver(parent, Signal::STOP);
                }
            }
            Signal::CONT => {
                self[pid].suspended = false;
                if let Some(pending) = self[pid].pending.take() {
                    self.react(pid, pending);
                }
            }
            _ if self[pid].suspended => self[pid].pending = Some(signal),
            _ => self.react(pid, signal),
        }
    }

    /// A fork that has the layout of its parent, and goes by another name.
    pub fn copy(&mut self, pid: Pid) -> Pid {
        self.fork(pid, Reaction::Dies, FOREVER);
        let copy = Pid::new(self.processes.len()).unwrap();
        self[copy].is_fork = true;
        self[copy].layout = self[pid].layout;
        copy
    }

    fn react(&mut self, pid: Pid, signal: Signal) {
        if std::mem::take(&mut self[pid].leaves_a_copy) {
            self.copy(pid);
        }
        match self[pid].reaction {
            // A JVM prints its threads.
            _ if signal == Signal::QUIT && self[pid].program() == "java" => return,
            Reaction::Dies => return self.exit(pid, Exit::Signal(signal)),
            Reaction::Ignores | Reaction::Stays => return,
            Reaction::Drains(time) => self[pid].exits_at = self[pid].exits_at.min(self.now + time),
            Reaction::Forwards => {
                self[pid].exits_with_last_child = true;
                self.children(pid)
                    .into_iter()
                    .for_each(|child| self.deliver(child, signal));
            }
            Reaction::CleansUp(time) => {
                self[pid].exits_with_last_child = true;
                self.fork(pid, Reaction::Dies, self.now + time);
            }
        }
        self[pid].reaction = Reaction::Stays;
        self.exit_if_childless(pid);
    }
}

impl Index<Pid> for Machine {
    type Output = FakeProcess;

    fn index(&self, pid: Pid) -> &FakeProcess {
        &self.processes[pid.get() as usize - 1]
    }
}

impl IndexMut<Pid> for Machine {
    fn index_mut(&mut self, pid: Pid) -> &mut FakeProcess {
        &mut self.processes[pid.get() as usize - 1]
    }
}
