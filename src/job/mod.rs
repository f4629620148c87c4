//! All that is known of one command, and the parts that decide from it.
//!
//! Nothing here has a clock or makes a system call. A phase asks a part what is due, does that, and
//! tells the part what came of it. All times are since gracestop started.

pub mod concerns;
mod ending;
mod journal;
mod log;
mod net;
mod notice;
mod outbox;
mod overlap;
mod pair;
pub mod ready;
mod release;
mod run;
pub mod stop;
#[cfg(test)]
mod testing;
mod track;
mod verdict;
mod waiting;

pub use net::{drain::Drain, traffic::Traffic};
pub use notice::{Countdown, Notice, StopCause};
pub use pair::Pair;
pub use track::targets::{SendReason, Target, Targets};
pub use verdict::{Serving, Verdict};
pub use waiting::Waiting;

use crate::model::{Pid, Plan, Query, Requests, Signal, Spared};
use ending::Ending;
use journal::Journal;
use net::gate::Gatekeeper;
use outbox::Outbox;
use overlap::Overlap;
use ready::Ready;
use release::NewRelease;
use run::RunCommand;
use std::time::Duration;
use stop::{fence::Fence, ladder::Ladder, manager::ManagerCalls};
use track::Tracker;

/// A part that the verb does not use stays as it was made.
pub struct Job {
    pub plan: Plan,
    pub out: Outbox,
    pub waiting: Waiting,
    stage: Stage,
    pub tracker: Tracker,
    pub gate: Gatekeeper,
    pub drain: Drain,
    pub traffic: Traffic,
    pub ladder: Ladder,
    pub fence: Fence,
    pub manager: ManagerCalls,
    pub ending: Ending,
    pub release: NewRelease,
    pub overlap: Overlap,
    pub ready: Ready,
    pub command: RunCommand,
    /// The restart that has followed `--rollback`, once it is over.
    pub second_try: Option<Box<Job>>,
}

/// How far the stop of the targets has come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Untouched,
    /// The turn of the pre-stop hook has come, and that may stop the service.
    Begun,
    /// `--stop-cmd` has asked the targets to exit, and may have missed them.
    StopCmd,
    /// A signal has gone out, which cannot be undone.
    Signalled,
}

impl Job {
    pub fn new(plan: Plan, query: &Query) -> Job {
        // A restart may turn out to have a runner, and then leaves the manager alone.
        let asks_manager = query.asks_manager && plan.launch().is_none();
        let query = &Query {
            asks_manager,
            ..query.clone()
        };
        Job {
            out: Outbox::default(),
            waiting: Waiting::Read,
            stage: Stage::Untouched,
            tracker: Tracker::new(&plan, query),
            gate: Gatekeeper::new(&plan),
            drain: Drain::new(plan.stop()),
            traffic: Traffic::default(),
            ladder: Ladder::new(&plan),
            fence: Fence::new(&plan, query),
            manager: ManagerCalls::new(&plan, query),
            ending: Ending::new(&plan, query),
            release: NewRelease::default(),
            overlap: Overlap::default(),
            ready: Ready::new(&plan, query),
            command: RunCommand::new(&plan),
            second_try: None,
            plan,
        }
    }

    /// Takes over from a job that has only found out how to restart the service.
    pub fn go_on_from(&mut self, earlier: Job) {
        self.out = earlier.out;
        self.stage = earlier.stage;
        self.release = earlier.release;
    }

    /// The stage never goes back.
    pub fn reach(&mut self, stage: Stage) {
        self.stage = self.stage.max(stage);
    }

    /// A restart ignores HUP once it has begun: a dropped SSH connection must not leave the service down.
    pub fn ignores(&self, signal: Signal) -> bool {
        let has_begun = self.stage >= Stage::Begun || self.targets().any_touched();
        self.plan.is_restart() && signal == Signal::HUP && has_begun
    }

    /// Whether the new release runs beside an old one that has had no signal.
    pub fn is_overlapping(&self) -> bool {
        let is_old_whole = self.stage < Stage::Signalled && !self.tracker.is_closed;
        self.overlap.has_begun && !self.overlap.has_gone_back && is_old_whole
    }

    /// There is no way back to an old release that has begun to stop by itself. After `--stop-cmd` it
    /// may have, so going back is then only better than keeping a new release that `has_failed`.
    pub fn may_go_back(&self, has_failed: bool) -> bool {
        self.is_overlapping()
            && !self.overlap.is_called_off
            && (self.stage < Stage::StopCmd || has_failed)
            && self.targets().roots().any(|(_, root)| root.is_live())
            && self.overlap.has_old_one_a_port(&self.ready.candidate)
    }

    /// Whether the old release has outlived a new one that has failed, or that could not be started.
    pub fn has_kept_old_release(&self) -> bool {
        let is_whole = self.overlap.has_gone_back || !self.ready.candidate.is_a_release();
        is_whole && self.targets().old_roots().any(Target::is_live)
    }

    /// Whether some of the targets may be beyond gracestop's reach.
    pub fn is_hindered(&self) -> bool {
        self.journal().all_problems().next().is_some() || !self.tracker.obstacles().is_empty()
    }

    /// The topmost process of the new release, as last seen. At first that is COMMAND.
    pub fn started(&self) -> Option<Pid> {
        self.release.claimed.or(self.ready.candidate.life.command)
    }

    pub fn elapsed(&self) -> Duration {
        self.out.now
    }

    /// How long the stop has taken. In `run`, the time before the first signal is the command's.
    pub fn time_taken(&self) -> Duration {
        match self.out.first_signal {
            Some(began) if self.plan.is_run() => self.elapsed() - began,
            _ => self.elapsed() - self.out.began,
        }
    }

    pub fn journal(&self) -> &Journal {
        &self.out.journal
    }

    pub fn targets(&self) -> &Targets {
        &self.tracker.targets
    }

    /// `None` where the requests could not be counted.
    pub fn requests(&self) -> Option<Requests> {
        let was_drained = self.drain.limit.is_some();
        let mut requests = self.traffic.requests(self.targets(), was_drained)?;
        self.drain.last_answers.add_losses(&mut requests);
        Some(requests)
    }

    pub fn spared(&self) -> &[Spared] {
        match self.ready.candidate.look.as_ref() {
            Some(look) if !self.plan.is_restart() => &look.spared,
            _ => &self.tracker.spared,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hup_is_ignored_only_once_the_service_may_be_down() {
        let mut job = Job::new(Plan::Restart(Box::default()), &Query::default());
        job.tracker = testing::master_with(0);
        assert!(!job.ignores(Signal::HUP));
        job.reach(Stage::Begun);
        assert!(job.ignores(Signal::HUP));
        assert!(!job.ignores(Signal::TERM));
    }
}
