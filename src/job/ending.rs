//! After the targets: waiting for a respawn, and the final look.

use super::{
    outbox::Outbox,
    track::{FOLLOW_WAIT, Tracker, targets::Targets},
};
use crate::model::{
    Code, Endpoint, FinalLook, FinalQuestions, Newcomer, Note, Outcome, Plan, Process, Query,
    Selection,
};
use std::{sync::Arc, time::Duration};

/// Two stops of one service end at the same moment, and a shell is spared as a peer only while its
/// gracestop runs. So a shell that looks new gets this long to end.
const PEER_WAIT: Duration = Duration::from_millis(500);
/// The default of `--settle` under a manager. supervisord and runsv take up to 1 s.
const MANAGER_WAIT: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_SEARCHES: Duration = Duration::from_millis(100);

/// A start script gets this long to end after its server.
const SCRIPT_WAIT: Duration = Duration::from_millis(300);

/// How long a restart waits for a newcomer to go, and for the old listeners to close.
const CLEARING_WAIT: Duration = Duration::from_secs(2);
const PAUSE_FOR_LISTENERS: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Ending {
    settle: Option<Duration>,
    looks_for_newcomers: bool,
    /// Whether a newcomer changes the outcome. For `wait` it is only a warning.
    counts_newcomers: bool,
    /// A restart minds who holds these ports: those of its checks, and those of the old release.
    service_ports: Option<Vec<Endpoint>>,

    /// A manager would restart a target.
    is_supervised: bool,
    /// A target listened on a port, and no final look has shown that it is free.
    must_check_ports: bool,
    has_waited_for_doubts: bool,
    /// The scripts that have started the targets, until they are seen to have ended too.
    scripts: Vec<Arc<Process>>,
    scripts_end: Duration,
    /// Until this time, a final look that finds no newcomer is taken again.
    watch_ends: Duration,
    /// When a restart stops waiting for the old release's place to be clear.
    clearing_ends: Option<Duration>,
    /// The newcomers that may be the service again.
    pub respawns: Vec<Newcomer>,
    /// The newcomers that only look alike, such as a backup job. Only a restart tells the two apart.
    pub lookalikes: Vec<Newcomer>,
}

impl Ending {
    pub fn new(plan: &Plan, query: &Query) -> Ending {
        Ending {
            settle: plan.stop().and_then(|stop| stop.settle),
            looks_for_newcomers: !plan.is_run()
                && plan.runner().is_none()
                && query.may_match_successor(),
            counts_newcomers: plan.stop().is_some(),
            service_ports: plan.restart().map(|it| it.readiness.ports.clone()),
            ..Ending::default()
        }
    }

    pub fn newcomers(&self) -> Vec<&Process> {
        let all = self.respawns.iter().chain(&self.lookalikes);
        all.map(|newcomer| &*newcomer.process).collect()
    }

    pub fn is_respawned(&self) -> bool {
        self.counts_newcomers && !self.respawns.is_empty()
    }

    pub fn note_selection(&mut self, selection: &Selection) {
        self.is_supervised = selection.is_supervised;
        self.scripts = selection.scripts.clone();
        self.must_check_ports = !selection.listeners.is_empty();
        if let Some(ports) = &mut self.service_ports {
            for listener in &selection.listeners {
                ports.push(Endpoint::from(listener.port));
            }
        }
    }

    /// Returns the time of the first final look.
    pub fn begin(&mut self, targets: &Targets, now: Duration) -> Duration {
        if targets.any_live() {
            self.scripts.clear();
            return now;
        }
        self.scripts_end = now + SCRIPT_WAIT;
        if self.is_supervised && self.looks_for_newcomers {
            self.watch_ends = now + self.settle.unwrap_or(MANAGER_WAIT);
            return now;
        }
        now + self.settle.unwrap_or_default()
    }

    /// `None` if a final look has nothing to find out.
    pub fn questions(&mut self, tracker: &Tracker) -> Option<FinalQuestions> {
        let mut questions = FinalQuestions {
            awaited: tracker.unknowns.hidden_processes(),
            search_again: self.looks_for_newcomers || tracker.unknowns.has_hidden_port(),
            old_listeners: Vec::new(),
            service_ports: self.service_ports.clone().unwrap_or_default(),
        };
        let scripts = self.scripts.iter().map(|it| it.pid);
        questions.awaited.extend(scripts);
        // The diagnosis of a survivor names its ports.
        if std::mem::take(&mut self.must_check_ports) && !tracker.targets.any_live() {
            questions.old_listeners = tracker.listeners.to_vec();
        }
        let has_a_list = !questions.awaited.is_empty() || !questions.old_listeners.is_empty();
        (has_a_list || questions.search_again).then_some(questions)
    }

    pub fn note_final_look(
        &mut self,
        look: FinalLook,
        began: Duration,
        tracker: &mut Tracker,
        out: &mut Outbox,
    ) {
        tracker.note_final_look(&look, self.counts_newcomers);

        self.scripts
            .retain(|script| !look.gone.contains(&script.pid));
        if began >= self.scripts_end {
            self.scripts
                .drain(..)
                .for_each(|script| out.warn(may_be_a_loop(&script)));
        }

        let may_close = look.kept_open.iter().any(|port| port.may_close);
        self.must_check_ports = may_close && self.time_to_clear(began).is_some();
        if !self.must_check_ports {
            for port in look.kept_open {
                out.warn(port.warning);
            }
        }

        let is_a_respawn = |new: &Newcomer| {
            let mut old = tracker.targets.iter();
            self.service_ports.is_none()
                || new.has_a_port
                || old.any(|(_, old)| new.process.runs_the_same_as(&old.process))
        };
        if self.looks_for_newcomers {
            let mut newcomers = look.newcomers;
            newcomers.retain(|it| is_new(&it.process, tracker));
            (self.respawns, self.lookalikes) = newcomers.into_iter().partition(is_a_respawn);
        }
    }

    /// When to take another final look, if the one that `began` then has left something open.
    pub fn next_look(&mut self, tracker: &Tracker, began: Duration) -> Option<Duration> {
        if self.must_check_ports || !self.scripts.is_empty() {
            return Some(began + PAUSE_FOR_LISTENERS);
        }
        let after_a_pause = began + PAUSE_BETWEEN_SEARCHES;
        let has_waited = std::mem::replace(&mut self.has_waited_for_doubts, true);
        if self.is_respawned() {
            if let Some(ends) = self.time_to_clear(began) {
                return Some(ends.min(after_a_pause));
            }
        }
        let end_of_doubts = self.end_of_doubts(tracker, began);
        if end_of_doubts.is_some() && !has_waited {
            return end_of_doubts;
        }
        self.has_waited_for_doubts = false;
        let is_watching = self.newcomers().is_empty() && began < self.watch_ends;
        is_watching.then(|| self.watch_ends.min(after_a_pause))
    }

    /// The time until which a restart may go on waiting for what is in the way of COMMAND.
    fn time_to_clear(&mut self, now: Duration) -> Option<Duration> {
        let ends = *self.clearing_ends.get_or_insert(now + CLEARING_WAIT);
        (self.service_ports.is_some() && now < ends).then_some(ends)
    }

    /// Some doubts clear up by themselves, and get one more look at this time.
    fn end_of_doubts(&self, tracker: &Tracker, now: Duration) -> Option<Duration> {
        let mut unknowns = tracker.unknowns.iter();
        let is_one_hidden = unknowns.any(|it| it.problem.outcome == Outcome::Denied);
        let for_hidden = match tracker.targets.last_exit_in_reach() {
            Some(exit) if is_one_hidden => Some(exit + FOLLOW_WAIT),
            _ => None,
        };
        let mut respawns = self.respawns.iter();
        let may_be_a_peer = respawns.any(|new| new.process.is_shell_or_launcher());
        for_hidden.max(may_be_a_peer.then(|| now + PEER_WAIT))
    }
}

fn may_be_a_loop(script: &Process) -> Note {
    let message = format!(
        "{script} has started the service and is still there, so it may start it again; to stop it too, use gracestop stop --pid {}",
        script.pid
    );
    Note::new(Code::Supervised, message).about(script.pid)
}

/// The shell of a peer that has finished is no longer spared, but one from the first search is not new.
fn is_new(process: &Process, tracker: &Tracker) -> bool {
    let mut spared = tracker.spared.iter().map(|spared| &spared.process);
    let mut live = tracker.targets.live();
    !spared.any(|old| old.is_same(process) && old.command == process.command)
        && !live.any(|(_, target)| target.process.is_same(process))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;
    use crate::model::{Origin, Restart, Stop};

    /// The ending after a final look at time 0 that has found this program.
    fn after_finding(plan: Plan, program: &str) -> (Ending, Tracker) {
        let mut tracker = master_with(0);
        tracker.note_exits(vec![0], &mut at(0));
        let newcomer = Newcomer {
            process: process(200, program),
            origin: Origin::Unseen,
            has_a_port: false,
        };
        let look = FinalLook {
            newcomers: vec![newcomer],
            ..FinalLook::default()
        };
        let mut ending = Ending::new(&plan, &with_children());
        ending.note_final_look(look, millis(0), &mut tracker, &mut at(0));
        (ending, tracker)
    }

    #[test]
    fn for_a_stop_any_new_match_is_a_respawn() {
        let (mut ending, tracker) = after_finding(Plan::Stop(Stop::default()), "rsync");
        assert!(ending.is_respawned());
        assert_eq!(ending.next_look(&tracker, millis(0)), None);
    }

    #[test]
    fn a_restart_minds_only_the_same_program_and_gives_it_time_to_go() {
        let restart = || Plan::Restart(Box::<Restart>::default());
        let (ending, _) = after_finding(restart(), "rsync");
        assert_eq!((ending.respawns.len(), ending.lookalikes.len()), (0, 1));

        let (mut ending, tracker) = after_finding(restart(), "shop");
        assert_eq!(ending.next_look(&tracker, millis(0)), Some(millis(100)));
        assert_eq!(ending.next_look(&tracker, CLEARING_WAIT), None);
        assert!(ending.is_respawned());
    }
}
