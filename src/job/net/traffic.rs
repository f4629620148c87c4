//! When to read the targets' connections, and what has been counted.

use crate::{
    job::{Job, state::State, track::looks::pause_after},
    model::{Cuts, Exit, Requests, Survey, TargetId, Task},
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
    pub is_possible: bool,
    pub survey: Option<Survey>,
    pub cuts: Option<Cuts>,
    pub last_signal: Duration,
    /// Of the latest reading.
    began: Duration,
    ended: Duration,
}

impl Job {
    /// `None` where they could not be counted.
    pub fn requests(&self) -> Option<Requests> {
        let Cuts { clear, brief } = self.traffic.cuts?;
        let server = &self.targets[self.server()?];
        let was_abrupt = server.was_killed() || matches!(server.exit, Some(Exit::Signal(_)));
        Some(Requests {
            in_flight: self.traffic.survey?.in_flight,
            // Brief ones alone raise no alarm about a server that has shut itself down.
            cut: if clear > 0 || was_abrupt {
                clear + brief
            } else {
                0
            },
        })
    }

    /// The target that the requests are put down to.
    pub fn server(&self) -> Option<TargetId> {
        let server = self.traffic.survey?.server;
        let mut targets = self.targets.iter();
        Some(targets.find(|(_, target)| target.process.pid == server)?.0)
    }

    pub fn survey(&mut self) {
        let live = Vec::from_iter(self.targets.live().map(|(id, _)| id));
        if self.traffic.is_possible && !live.is_empty() {
            self.read(Task::Survey);
        }
    }

    pub fn note_survey(&mut self, survey: Option<Survey>) {
        self.traffic.survey = survey.or(self.traffic.survey);
        self.traffic.began = self.now;
        self.traffic.ended = self.now;
    }

    pub fn note_sample(&mut self) {
        self.traffic.ended = self.now;
    }

    pub fn sample_if_due(&mut self) {
        let next_signal = match self.state {
            _ if self.traffic.survey.is_none() || !self.targets.any_live() => return,
            State::Asking(round) => round.countdown.ends,
            State::Hook { ends, .. } | State::Draining { ends } | State::Dumping { ends, .. } => {
                ends
            }
            State::Fencing { .. } => self.now,
            _ => return,
        };
        let Traffic { began, ended, .. } = self.traffic;
        let pause = ended.saturating_sub(self.traffic.last_signal) / 8;
        let pause = pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        if self.has_come(ended + pause_after(ended - began, pause)) {
            self.traffic.began = self.now;
            let time_left = next_signal.saturating_sub(self.now);
            self.read(Task::Sample {
                budget: time_left.clamp(SHORTEST_BUDGET, LONGEST_BUDGET),
            });
        }
    }
}
