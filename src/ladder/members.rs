//! The targets as the ladder sees them, and the rules for who holds whom.

use crate::model::{Id, Inode, Outcome, ProcessKind, Signal, SignalHandling, duration::FOREVER};
use std::{collections::HashMap, time::Duration};

/// A filter such as `tee` or `gzip` ends by itself once its input has, and a signal would cut it short.
const FILTER_WAIT: Duration = Duration::from_secs(1);

/// One graceful step that has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Round {
    /// Tells steps apart.
    pub number: usize,
    pub signal: Signal,
    pub ends: Duration,
}

struct Member {
    above: Option<Id>,
    handling: SignalHandling,
    live: bool,
    denied: bool,
    /// The step during which it appeared.
    born: Option<usize>,
    /// The last step whose signal it got.
    asked: Option<usize>,
    /// Whether it caught that signal. A trap often resets itself, and is still at work.
    trapped: bool,
    frozen: bool,
    killed: bool,
}

impl Member {
    fn in_reach(&self) -> bool {
        self.live && !self.denied
    }

    /// Where masks are unknown a shell is taken to catch it: if it does not, it is gone at once.
    fn catches(&self, signal: Signal) -> bool {
        self.handling.masks.is_none_or(|masks| masks.caught.has(signal))
    }

    fn has_trap(&self, round: Round) -> bool {
        let catches =
            if self.asked == Some(round.number) { self.trapped } else { self.catches(round.signal) };
        self.in_reach() && self.handling.kind == ProcessKind::Shell && catches
    }

    fn may_be_asked(&self) -> bool {
        self.in_reach() && self.handling.kind != ProcessKind::Su
    }

    fn ask(&mut self, round: Round) {
        (self.asked, self.trapped) = (Some(round.number), self.catches(round.signal));
    }
}

pub struct Members {
    all: Vec<Member>,
    signal_all: bool,
    /// For each pipe that has lost a writer: until when its readers are left to finish.
    draining: HashMap<Inode, Duration>,
}

impl Members {
    pub fn new(signal_all: bool) -> Members {
        Members { all: Vec::new(), signal_all, draining: HashMap::new() }
    }

    pub fn add(&mut self, above: Option<Id>, handling: SignalHandling, denied: bool, during: Option<Round>) {
        let born = during.map(|round| round.number);
        self.all.push(Member {
            above,
            handling,
            live: true,
            denied,
            born,
            asked: None,
            trapped: false,
            frozen: false,
            killed: false,
        });
    }

    pub fn change(&mut self, id: Id, handling: SignalHandling) {
        self.all[id].handling = handling;
    }

    /// Says whether it was in reach until now.
    pub fn remove(&mut self, id: Id, now: Duration) -> bool {
        let member = &mut self.all[id];
        let in_reach = std::mem::take(&mut member.live) && !member.denied;
        let pipes = member.handling.writes.into_iter().flatten().filter(|_| in_reach);
        self.draining.extend(pipes.map(|pipe| (pipe, now + FILTER_WAIT)));
        in_reach
    }

    /// When the next reader's time to finish is up.
    pub fn next_drained(&self) -> Duration {
        self.draining.values().copied().min().unwrap_or(FOREVER)
    }

    pub fn deny(&mut self, id: Id) {
        (self.all[id].denied, self.all[id].killed) = (true, false);
    }

    pub fn any_live(&self) -> bool {
        self.all.iter().any(|member| member.live)
    }

    pub fn any_in_reach(&self) -> bool {
        self.all.iter().any(Member::in_reach)
    }

    pub fn any_frozen(&self) -> bool {
        self.all.iter().any(|member| member.in_reach() && member.frozen && !member.killed)
    }

    pub fn any_trap(&self, round: Round) -> bool {
        self.all.iter().any(|member| member.has_trap(round))
    }

    pub fn ignores(&self, id: Id, signal: Signal) -> bool {
        self.all[id].handling.masks.is_some_and(|masks| masks.ignored.has(signal))
    }

    pub fn fate(&self, id: Id) -> Outcome {
        match self.all[id] {
            Member { live: false, killed: false, .. } => Outcome::Stopped,
            Member { live: false, .. } => Outcome::Forced,
            Member { denied: true, .. } => Outcome::Denied,
            Member { .. } => Outcome::Survived,
        }
    }

    /// Those whose turn has come in this step: they are not held, and are not clean-up work that
    /// the step itself set off.
    pub fn ask(&mut self, round: Round, now: Duration, traps_hold: bool) -> Vec<Id> {
        self.draining.retain(|_, until| now < *until);
        let writers = self.writers();
        let mut holds_below: Vec<bool> = Vec::with_capacity(self.all.len());
        let signal_all = self.signal_all;
        self.pick(|member| {
            let under = member.above.is_some_and(|above| holds_below[above]);
            let holds = member.in_reach() && member.handling.kind == ProcessKind::Service
                || traps_hold && member.has_trap(round);
            holds_below.push(under || holds);
            let fed = |pipe| {
                writers.get(&pipe).is_some_and(|&count| {
                    count > member.handling.writes.iter().filter(|&&own| own == Some(pipe)).count()
                })
            };
            let due = member.may_be_asked()
                && ![member.asked, member.born].contains(&Some(round.number))
                && (signal_all || !(under || member.handling.reads.is_some_and(fed)));
            due.then(|| member.ask(round))
        })
    }

    /// How many streams of targets write to each pipe. One that is draining counts as written to.
    fn writers(&self) -> HashMap<Inode, usize> {
        let mut writers: HashMap<Inode, usize> = self.draining.keys().map(|&pipe| (pipe, 1)).collect();
        for pipe in self
            .all
            .iter()
            .filter(|member| member.in_reach())
            .flat_map(|member| member.handling.writes)
            .flatten()
        {
            *writers.entry(pipe).or_default() += 1;
        }
        writers
    }

    /// Those that have never been asked.
    pub fn last_call(&mut self, round: Round) -> Vec<Id> {
        self.pick(|member| (member.may_be_asked() && member.asked.is_none()).then(|| member.ask(round)))
    }

    pub fn freeze(&mut self) -> Vec<Id> {
        self.pick(|member| (member.in_reach() && !member.frozen).then(|| member.frozen = true))
    }

    /// Children come first: the kernel wakes a suspended process group when it loses its parent.
    pub fn kill(&mut self) -> Vec<Id> {
        let mut ids = self.pick(|member| (member.in_reach() && !member.killed).then(|| member.killed = true));
        ids.reverse();
        ids
    }

    fn pick(&mut self, mut mark: impl FnMut(&mut Member) -> Option<()>) -> Vec<Id> {
        self.all.iter_mut().enumerate().filter_map(|(id, member)| mark(member).map(|()| id)).collect()
    }
}
