//! When to read the targets' connections, and what has been counted.

use crate::{
    job::{outbox::Outbox, track::targets::Targets},
    model::{Cuts, Exit, Pid, Requests, Survey, TargetId},
};
use std::time::Duration;

/// Most servers close their connections soon after a signal, so readings start fast and slow down.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// The bounds on one reading. The short one is for when a signal is due.
const SHORTEST_BUDGET: Duration = Duration::from_millis(20);
const LONGEST_BUDGET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Traffic {
    /// Whether a target may serve a port.
    pub is_expected: bool,
    /// The target that serves the lowest port, by any survey.
    server: Option<Pid>,
    /// `None` if the latest has failed.
    survey: Option<Survey>,
    pub cuts: Option<Cuts>,
    /// When the latest reading began and ended.
    began: Duration,
    ended: Duration,
    /// Before this time, another reading would take too much of the host's time.
    affordable_at: Duration,
}

impl Traffic {
    pub fn has_a_server(&self) -> bool {
        self.server.is_some()
    }

    /// How many connections the latest survey has found.
    pub fn open_connections(&self) -> usize {
        self.survey.map_or(0, |it| it.in_flight + it.idle)
    }

    /// The target that the requests are put down to.
    pub fn server(&self, targets: &Targets) -> Option<TargetId> {
        let server = self.server?;
        Some(targets.iter().find(|(_, it)| it.process.pid == server)?.0)
    }

    /// `None` where they could not be counted.
    pub fn requests(&self, targets: &Targets, was_drained: bool) -> Option<Requests> {
        let Cuts {
            clear,
            brief,
            crossed,
        } = self.cuts?;
        let server = &targets[self.server(targets)?];
        let was_abrupt = server.was_killed() || matches!(server.exit, Some(Exit::Signal(_)));
        // Brief ones alone raise no alarm about a server that has shut itself down.
        let is_alarming = clear > 0 || was_abrupt;
        let cut = match (is_alarming, was_drained) {
            (true, _) => clear + brief + crossed,
            (false, true) => crossed,
            (false, false) => 0,
        };
        Some(Requests {
            in_flight: self.survey.map(|it| it.in_flight),
            idle: self.survey.map(|it| it.idle),
            cut,
            crossed,
        })
    }

    /// If another reading is due, the time that it may take.
    pub fn poll_sample(&mut self, next_signal: Duration, out: &mut Outbox) -> Option<Duration> {
        let pause = self.ended.saturating_sub(out.last_signal) / 8;
        let due = self.ended + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        if !self.has_a_server() || !out.poll_deadline(due.max(self.affordable_at)) {
            return None;
        }
        self.began = out.now;
        let time_left = next_signal.saturating_sub(out.now);
        Some(time_left.clamp(SHORTEST_BUDGET, LONGEST_BUDGET))
    }

    pub fn note_survey(&mut self, survey: Option<Survey>, out: &Outbox) {
        self.server = survey.map(|it| it.server).or(self.server);
        self.survey = survey;
        self.began = out.now;
        self.note_sample(out);
    }

    pub fn note_sample(&mut self, out: &Outbox) {
        self.ended = out.now;
        self.affordable_at = out.time_to_repeat(self.began, Duration::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;
    use crate::model::Signal;

    fn count([clear, brief, crossed]: [usize; 3], exit: Exit, was_drained: bool) -> usize {
        let cuts = Cuts {
            clear,
            brief,
            crossed,
        };
        let mut tracker = master_with(0);
        tracker.targets[0].exit = Some(exit);
        let mut traffic = Traffic::default();
        traffic.note_survey(
            Some(Survey {
                server: pid(100),
                in_flight: 5,
                idle: 0,
            }),
            &at(0),
        );
        traffic.cuts = Some(cuts);
        traffic.requests(&tracker.targets, was_drained).unwrap().cut
    }

    #[test]
    fn brief_cuts_count_only_beside_a_clear_one_or_an_abrupt_end() {
        assert_eq!(count([0, 2, 1], Exit::Code(0), false), 0);
        assert_eq!(count([1, 2, 1], Exit::Code(0), false), 4);
        assert_eq!(count([0, 2, 1], Exit::Signal(Signal::TERM), false), 3);
    }

    #[test]
    fn after_a_drain_a_request_that_has_crossed_counts_as_cut() {
        assert_eq!(count([0, 2, 1], Exit::Code(0), true), 1);
    }

    #[test]
    fn a_count_that_fails_is_not_taken_from_an_earlier_one() {
        let mut traffic = Traffic::default();
        let before_the_hook = Survey {
            server: pid(100),
            in_flight: 0,
            idle: 0,
        };
        traffic.note_survey(Some(before_the_hook), &at(0));
        traffic.note_survey(None, &at(10));
        traffic.cuts = Some(Cuts::default());
        let requests = traffic.requests(&master_with(0).targets, false).unwrap();
        assert_eq!((requests.in_flight, requests.idle), (None, None));
    }

    #[test]
    fn with_no_server_nothing_is_read_or_counted() {
        let mut traffic = Traffic::default();
        assert_eq!(traffic.poll_sample(millis(5000), &mut at(1000)), None);
        assert!(!traffic.has_a_server());
        assert_eq!(traffic.requests(&master_with(0).targets, false), None);
    }
}
