//! Every rule about who gets which signal when. Events go in and actions come out: the ladder has
//! no clock and makes no system call, so a 30 s stop is tested in microseconds.

mod members;
#[cfg(test)]
mod tests;

use crate::model::{Id, Outcome, Schedule, Signal, SignalHandling, Step, duration::FOREVER};
use members::{Members, Round};
use std::{collections::VecDeque, time::Duration};

/// The longest that a shell with a trap holds its children.
const TRAP_HOLD: Duration = Duration::from_secs(10);
/// How long a target that may not be signalled gets to follow the others.
pub const FOLLOW_WAIT: Duration = Duration::from_secs(1);
const DUMP_WAIT: Duration = Duration::from_secs(1);
/// How long STOP gets to take effect. In state D it never does.
const STOP_WAIT: Duration = Duration::from_millis(100);
/// KILL goes out by then even if children keep appearing.
const FREEZE_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Plan {
    pub schedule: Schedule,
    pub signal_all: bool,
    pub pre_stop: bool,
    pub before_kill: bool,
    pub thread_dump: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A new target. It gets the next `Id`.
    Found {
        above: Option<Id>,
        handling: SignalHandling,
        denied: bool,
    },
    Changed(Id, SignalHandling),
    Exited(Id),
    /// A signal did not reach it.
    Missed(Id),
    /// A look is complete. `still` says that no target can fork, and counts only after STOP.
    Looked {
        still: bool,
    },
    /// A hook or a diagnosis is over.
    Done,
    /// The JVMs have been asked for their threads, if there are `any`.
    Dumping {
        any: bool,
    },
    Interrupted,
}

/// Work for the engine. The ladder waits for the event that ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Look,
    /// A look that also tells whether all targets are suspended.
    LookFrozen,
    PreStop,
    BeforeKill,
    Diagnose,
    Dump,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendReason {
    /// A step begins, or KILL's turn has come.
    Step,
    /// These are no longer held, or are new.
    Later,
    LastCall,
    /// STOP and CONT, which only serve the other signals.
    Aid,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Send {
        signal: Signal,
        to: Vec<Id>,
        occasion: SendReason,
    },
    /// This target ignores the signal that it has just been sent.
    Ignored(Id, Signal),
    Run(Task),
}

/// What the ladder is waiting out, for the user's eyes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phase {
    pub sent: Option<Signal>,
    pub wait: Duration,
    pub ends: Duration,
    pub next: Option<Signal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Task(Task),
    /// Sends nothing for this long.
    Watch(Duration),
    /// A graceful step, up to its last call if it has one.
    Ask {
        step: Step,
        last: bool,
        next: Option<Signal>,
    },
    LastCall,
    Freeze,
    Kill(Duration),
}

/// All times are since one moment of the caller's choosing.
pub struct Ladder {
    members: Members,
    stages: VecDeque<Stage>,
    /// When the first of `stages` began, if it has.
    since: Option<Duration>,
    /// The latest graceful step.
    round: Option<Round>,
    phase: Option<Phase>,
    deadline: Duration,
    running: Option<Task>,
    /// There has been a look since the last exit.
    looked: bool,
    still: bool,
    /// When a target that could be signalled last exited.
    last_exit: Option<Duration>,
    interrupted: bool,
    finished: bool,
}

impl Ladder {
    pub fn new(plan: &Plan) -> Ladder {
        let look = Stage::Task(Task::Look);
        let Schedule { steps, kill } = &plan.schedule;
        let mut stages = Vec::new();
        if plan.pre_stop {
            stages.extend([Stage::Task(Task::PreStop), look]);
        }
        for (index, &step) in steps.iter().enumerate() {
            let following = steps.get(index + 1).map(|step| step.signal);
            stages.extend([
                Stage::Ask {
                    step,
                    last: following.is_none(),
                    next: following.or(kill.map(|_| Signal::KILL)),
                },
                look,
            ]);
        }
        if !steps.is_empty() {
            // The second call is for children that only the look at the deadline finds.
            stages.extend([Stage::LastCall, look, Stage::LastCall]);
        }
        if let Some(wait) = *kill {
            stages.extend(
                plan.before_kill.then_some([Stage::Task(Task::BeforeKill), look]).into_iter().flatten(),
            );
            stages.push(Stage::Task(Task::Diagnose));
            stages.extend(plan.thread_dump.then_some(Stage::Task(Task::Dump)));
            stages.extend([Stage::Freeze, Stage::Kill(wait), look]);
        }
        stages.push(Stage::Task(Task::Diagnose));
        Ladder::of(stages, plan.signal_all)
    }

    /// A ladder that only waits.
    pub fn watch(limit: Duration) -> Ladder {
        Ladder::of(vec![Stage::Watch(limit), Stage::Task(Task::Look), Stage::Task(Task::Diagnose)], false)
    }

    fn of(stages: Vec<Stage>, signal_all: bool) -> Ladder {
        Ladder {
            members: Members::new(signal_all),
            stages: stages.into(),
            since: None,
            round: None,
            phase: None,
            deadline: FOREVER,
            running: None,
            looked: false,
            still: false,
            last_exit: None,
            interrupted: false,
            finished: false,
        }
    }

    /// Takes what has happened, and says what to do about it.
    pub fn step(&mut self, now: Duration, events: impl IntoIterator<Item = Event>) -> Vec<Action> {
        events.into_iter().for_each(|event| self.note(now, event));
        let mut actions = Vec::new();
        if self.interrupted && !self.finished {
            // Nobody may be left suspended.
            if self.members.any_frozen() {
                actions.push(Action::Send {
                    signal: Signal::KILL,
                    to: self.members.kill(),
                    occasion: SendReason::Step,
                });
            }
            self.finished = true;
        }
        self.deadline = FOREVER;
        while self.running.is_none() && !self.finished && self.advance(now, &mut actions) {
            self.stages.pop_front();
            self.since = None;
        }
        actions
    }

    fn note(&mut self, now: Duration, event: Event) {
        match event {
            Event::Found { above, handling, denied } => self.members.add(above, handling, denied, self.round),
            Event::Changed(id, handling) => self.members.change(id, handling),
            Event::Exited(id) => {
                self.last_exit = self.members.remove(id, now).then_some(now).or(self.last_exit);
                self.looked = false;
            }
            Event::Missed(id) => self.members.deny(id),
            Event::Looked { still } => {
                // The engine also looks unasked, and that must not end a hook.
                self.running.take_if(|errand| matches!(errand, Task::Look | Task::LookFrozen));
                (self.looked, self.still) = (true, still);
            }
            Event::Done | Event::Dumping { any: false } => self.running = None,
            Event::Dumping { any: true } => {
                self.running = None;
                self.stages.push_front(Stage::Watch(DUMP_WAIT));
            }
            Event::Interrupted => self.interrupted = true,
        }
    }

    /// Works on the current stage, and says whether it is over.
    fn advance(&mut self, now: Duration, actions: &mut Vec<Action>) -> bool {
        if !self.members.any_in_reach() {
            self.wind_down(now, actions);
            return false;
        }
        let Some(&stage) = self.stages.front() else {
            self.finished = true;
            return false;
        };
        let occasion = if self.since.is_none() { SendReason::Step } else { SendReason::Later };
        let since = *self.since.get_or_insert(now);
        let ends = match stage {
            Stage::Task(errand) => {
                self.run(errand, actions);
                now
            }
            Stage::Watch(wait) => self.show(None, since, wait, None),
            Stage::Ask { step, last, next } => {
                let ends = self.show(Some(step.signal), since, step.wait, next);
                let round = Round { number: self.stages.len(), signal: step.signal, ends };
                let traps_end = since + TRAP_HOLD.min(step.wait / 3);
                self.round = Some(round);

                let asked = self.members.ask(round, now, now < traps_end);
                let ignoring: Vec<_> =
                    asked.iter().filter(|&&id| self.members.ignores(id, step.signal)).copied().collect();
                send_gracefully(step.signal, asked, occasion, actions);
                actions.extend(ignoring.into_iter().map(|id| Action::Ignored(id, step.signal)));
                self.deadline = self.members.next_drained();
                if now < traps_end && self.members.any_trap(round) {
                    self.deadline = self.deadline.min(traps_end);
                }
                round.ends - if last && step.wait != FOREVER { step.wait / 10 } else { Duration::ZERO }
            }
            Stage::LastCall => {
                let round = self.round.expect("a last call follows a step");
                send_gracefully(round.signal, self.members.last_call(round), SendReason::LastCall, actions);
                round.ends
            }
            Stage::Freeze => {
                let fresh = self.members.freeze();
                let unsettled = !fresh.is_empty() || (!self.still && now < since + STOP_WAIT);
                send(Signal::STOP, fresh, SendReason::Aid, actions);
                if unsettled && now < since + FREEZE_LIMIT {
                    self.run(Task::LookFrozen, actions);
                    return false;
                }
                now
            }
            Stage::Kill(wait) => {
                send(Signal::KILL, self.members.kill(), occasion, actions);
                self.show(Some(Signal::KILL), since, wait, None)
            }
        };
        if now < ends {
            self.deadline = self.deadline.min(ends);
        } else {
            self.deadline = FOREVER;
        }
        now >= ends
    }

    /// No target that can be signalled is left. The last of them may have left a child behind, and
    /// one that cannot be signalled may be about to follow.
    fn wind_down(&mut self, now: Duration, actions: &mut Vec<Action>) {
        let ends = self.last_exit.filter(|_| self.members.any_live()).map_or(now, |exit| exit + FOLLOW_WAIT);
        if !self.looked {
            self.run(Task::Look, actions);
        } else if now < ends {
            self.deadline = ends;
        } else {
            self.finished = true;
        }
    }

    fn run(&mut self, errand: Task, actions: &mut Vec<Action>) {
        self.running = Some(errand);
        actions.push(Action::Run(errand));
    }

    /// Sets the phase, and returns its end.
    fn show(
        &mut self,
        sent: Option<Signal>,
        since: Duration,
        wait: Duration,
        next: Option<Signal>,
    ) -> Duration {
        let ends = since.saturating_add(wait);
        self.phase = Some(Phase { sent, wait, ends, next });
        ends
    }

    /// When to call `step` again if nothing happens.
    pub fn deadline(&self) -> Duration {
        self.deadline
    }

    pub fn finished(&self) -> bool {
        self.finished
    }

    pub fn phase(&self) -> Option<Phase> {
        self.phase
    }

    /// What has become of a target. `None` for one that runs while the ladder was cut short.
    pub fn fate(&self, id: Id) -> Option<Outcome> {
        Some(self.members.fate(id)).filter(|&fate| !(self.interrupted && fate == Outcome::Survived))
    }
}

/// A step is announced even when all its targets are held.
fn send(signal: Signal, to: Vec<Id>, occasion: SendReason, actions: &mut Vec<Action>) {
    if occasion == SendReason::Step || !to.is_empty() {
        actions.push(Action::Send { signal, to, occasion });
    }
}

/// CONT lets a suspended process act on the signal.
fn send_gracefully(signal: Signal, to: Vec<Id>, occasion: SendReason, actions: &mut Vec<Action>) {
    send(signal, to.clone(), occasion, actions);
    send(Signal::CONT, to, SendReason::Aid, actions);
}
