//! Every way from one state to the next.

use super::{
    Countdown, Effect, Job, Notice, StopCause,
    ending::FOLLOW_WAIT,
    state::{Stage, State},
    stop::round::Round,
};
use crate::model::{
    Code, Consent, Hook, Note, Outcome, ScriptRole, Signal, Task, Verb, duration::FOREVER,
};
use std::time::Duration;

/// How long descendants may outlive the command of `run`. An output filter needs it to finish.
const LINGER: Duration = Duration::from_secs(1);
/// The longest that a step waits for the look before it.
const LOOK_LIMIT: Duration = Duration::from_secs(1);
/// A fence takes a look or two. KILL goes out by then even without one, and may lose a child.
const FENCE_LIMIT: Duration = Duration::from_secs(10);
const DIAGNOSIS_BEFORE_KILL: Duration = Duration::from_millis(150);
/// No signal waits for this one.
const DIAGNOSIS_OF_SURVIVORS: Duration = Duration::from_secs(2);

impl Job {
    /// The state to move to, or `None` to wait in this one.
    pub fn next_state(&mut self) -> Option<State> {
        let state = self.state;
        match state {
            State::Done => None,
            _ if self.is_cut_short() => Some(self.break_off()),
            _ if state.needs_targets() && !self.targets.any_in_reach() => self.wind_down(),

            State::New if self.plan.is_run() => {
                Some(self.read_in(State::Preparing, Task::NoteInheritedChildren))
            }
            State::New if matches!(self.plan.verb, Verb::WaitUntilReady) => {
                Some(self.read_in(State::Searching, Task::Resolve))
            }
            State::New => {
                self.claim_service();
                Some(self.read_in(State::Searching, Task::Search))
            }
            State::Searching => self.reads.is_idle().then(|| self.act_on_selection()),
            State::Explaining | State::PostMortem => self.reads.is_idle().then_some(State::Done),
            State::Claiming => Some(self.rehearse()),
            State::Rehearsing => self.reads.is_idle().then(|| self.seek_consent()),
            State::Confirming { yes } => Some(if yes? {
                self.survey();
                self.look_then(Stage::PreStop)
            } else {
                self.decline()
            }),

            State::Preparing => self.reads.is_idle().then(|| self.start_command()),
            State::Supervising if self.command.exit.is_some() => Some(State::Lingering {
                ends: self.now + LINGER,
            }),
            State::Supervising => self
                .cause_to_stop_command()
                .map(|cause| self.take_over(cause)),
            State::Lingering { .. } if self.nothing_is_left() => Some(State::Done),
            State::Lingering { ends } => self
                .cause_to_stop_leftovers(ends)
                .map(|cause| self.take_over(cause)),

            State::Looking { then, ends } => {
                (self.reads.is_current() || self.has_come(ends)).then(|| self.enter(then))
            }
            State::Hook {
                hook,
                is_over: true,
                ..
            } => Some(self.go_on_after(hook)),
            State::Hook { hook, ends, .. } => self.has_come(ends).then(|| self.time_out(hook)),
            State::Gating => self
                .reads
                .is_idle()
                .then(|| match self.plan.stopping.drain {
                    Some(limit) => self.start_draining(limit),
                    None => self.go_on_after_gate(),
                }),
            State::Draining { ends } => self.drain_until(ends).then(|| self.go_on_after_gate()),
            State::Asking(round) => self.ask(round).then(|| self.end_step(round)),
            State::Watching(countdown) => self
                .has_come(countdown.ends)
                .then(|| self.look_then(Stage::GiveUp)),
            State::Dumping { then, ends } => self.has_come(ends).then(|| self.look_then(then)),
            State::Fencing { ends, after } if self.has_come(ends) => {
                Some(self.kill_unfenced(after))
            }
            State::Fencing { after, .. } => self.fence().then(|| self.kill(after)),
            State::Killed(countdown) if self.has_come(countdown.ends) => {
                Some(self.look_then(Stage::GiveUp))
            }
            State::Killed(countdown) => self
                .targets
                .any_unkilled()
                .then(|| self.start_fencing(Some(countdown))),
            State::Diagnosing => self.reads.is_idle().then(|| self.account()),

            State::Accounting => self.reads.is_idle().then(|| self.settle()),
            State::Settling { ends, then } => {
                self.has_come(ends).then(|| self.start_final_look(then))
            }
            State::FinalLook(attempt) => {
                self.reads.is_idle().then(|| self.after_final_look(attempt))
            }
            State::Launching => Some(self.start_probing()),
            State::Probing(probe) => self.probe(probe),
        }
    }

    /// Goes on with a stop from this point, passing over what the plan does not have.
    fn enter(&mut self, stage: Stage) -> State {
        let dumps = self.plan.stopping.thread_dump;
        match stage {
            Stage::PreStop | Stage::Step(0) if self.must_call_off() => self.call_off(),
            Stage::Takeover(cause) => {
                self.note_takeover(cause);
                self.find_rewritten_jars();
                self.dump_if(dumps && matches!(cause, StopCause::Limit(_)), Stage::Survey)
            }
            // The look comes last, so that the lists of children are fresh when the signal goes out.
            Stage::Survey if self.traffic.is_possible => {
                self.survey();
                self.look_then(Stage::PreStop)
            }
            Stage::Survey => self.enter(Stage::PreStop),
            Stage::PreStop => {
                self.restart.has_begun = true;
                self.start_hook(Hook::PreStop)
            }
            Stage::Gate if self.plan.has_gate() => {
                self.plan_gate();
                State::Gating
            }
            Stage::Gate => self.enter(Stage::Step(0)),
            Stage::Step(index) => match Round::new(&self.plan.stopping, index, self.now) {
                Some(round) => self.start_step(round),
                None => self.enter(Stage::BeforeKill),
            },
            Stage::BeforeKill => self.start_hook(Hook::BeforeKill),
            Stage::Force => {
                // The marks take effect while the diagnosis is read.
                self.mark_targets();
                self.diagnose(DIAGNOSIS_BEFORE_KILL);
                self.dump_if(dumps, Stage::Fence)
            }
            Stage::Fence => self.start_fencing(None),
            Stage::NoKill => self.dump_if(dumps, Stage::GiveUp),
            Stage::GiveUp => {
                self.diagnose(DIAGNOSIS_OF_SURVIVORS);
                State::Diagnosing
            }
        }
    }

    pub fn read_in(&mut self, state: State, task: Task) -> State {
        self.read(task);
        state
    }

    fn look_then(&mut self, then: Stage) -> State {
        self.want_look();
        // The stall guard ends every look. Only a step that is due does not wait for that.
        let ends = if matches!(then, Stage::Step(1..)) {
            self.now + LOOK_LIMIT
        } else {
            FOREVER
        };
        State::Looking { then, ends }
    }

    fn act_on_selection(&mut self) -> State {
        match self.plan.verb {
            Verb::WaitUntilReady => self.start_probing(),
            Verb::Stop { .. } => {
                self.claim_service();
                State::Claiming
            }
            _ if self.targets.is_empty() => State::Done,
            Verb::List { explain: true } => self.explain(),
            Verb::List { .. } | Verb::Run(_) => State::Done,
            Verb::Wait { timeout } => State::Watching(Countdown::starting(self.now, timeout, None)),
        }
    }

    fn seek_consent(&mut self) -> State {
        let has_work = self.targets.any_in_reach() || self.targets.is_empty();
        match self.plan.verb {
            _ if self.targets.is_empty() && !self.plan.is_restart() => State::Done,
            _ if self.plan.is_dry_run() => {
                let (signal, first) = self.first_delivery();
                self.announce(Notice::DryRun { signal, first });
                State::Done
            }
            Verb::Stop {
                consent: Consent::Ask,
                ..
            } if has_work => {
                self.announce(Notice::Question);
                State::Confirming { yes: None }
            }
            _ if self.targets.is_empty() => self.after_stop(),
            // The search counts as the look, unless something in it could not be read.
            _ => State::Looking {
                then: Stage::Survey,
                ends: FOREVER,
            },
        }
    }

    fn explain(&mut self) -> State {
        self.read_in(State::Explaining, Task::Explain)
    }

    fn decline(&mut self) -> State {
        self.abort = Some(
            Note::new(Code::Declined, "not confirmed; nothing was sent").means(Outcome::Refused),
        );
        State::Done
    }

    fn take_over(&mut self, cause: StopCause) -> State {
        self.begin_stop(cause);
        self.look_then(Stage::Takeover(cause))
    }

    fn start_hook(&mut self, hook: Hook) -> State {
        let Some(script) = self.plan.stopping.script(hook).cloned() else {
            return self.enter(stage_after(hook));
        };
        self.announce(Notice::HookStarts(hook));
        self.effects.push(Effect::StartScript {
            role: ScriptRole::Hook,
            script,
            targets: self.targets.topmost_live(),
        });
        State::Hook {
            hook,
            ends: self.now + self.plan.stopping.hook_timeout,
            is_over: false,
        }
    }

    fn time_out(&mut self, hook: Hook) -> State {
        let failure = self.kill_script();
        self.note_hook_failure(hook, Code::HookTimeout, &failure);
        self.go_on_after(hook)
    }

    fn go_on_after(&mut self, hook: Hook) -> State {
        if hook == Hook::PreStop {
            // It may have changed the files.
            self.rehearse_launch();
            self.find_rewritten_jars();
            self.survey();
        }
        match stage_after(hook) {
            // Connections are held even if the hook has ended every target.
            Stage::Gate if self.plan.holds_connections() => self.enter(Stage::Gate),
            stage => self.look_then(stage),
        }
    }

    fn go_on_after_gate(&mut self) -> State {
        self.survey();
        self.look_then(Stage::Step(0))
    }

    fn end_step(&mut self, round: Round) -> State {
        self.warn_of_ignored_later_signals(round);
        match round.countdown.next {
            // Fencing takes a look of its own.
            Some(Signal::KILL) if self.plan.stopping.before_kill.is_none() => {
                self.enter(Stage::Force)
            }
            Some(Signal::KILL) => self.look_then(Stage::BeforeKill),
            Some(_) => self.look_then(Stage::Step(round.index + 1)),
            None => self.look_then(Stage::NoKill),
        }
    }

    fn diagnose(&mut self, budget: Duration) {
        let live = self.targets.live();
        let signals = live
            .filter_map(|(id, it)| Some((id, it.last_graceful_signal()?)))
            .collect();
        self.read(Task::Diagnose { signals, budget });
    }

    fn dump_if(&mut self, wanted: bool, then: Stage) -> State {
        if !wanted {
            return self.enter(then);
        }
        self.read_in(
            State::Dumping {
                then,
                ends: FOREVER,
            },
            Task::FindJvms,
        )
    }

    fn start_fencing(&mut self, after: Option<Countdown>) -> State {
        if self.needs_fence() {
            self.want_look();
        }
        State::Fencing {
            ends: self.now + FENCE_LIMIT,
            after,
        }
    }

    /// No target is left that can be signalled. The last of them may have left a child behind, and
    /// one that cannot be signalled may be about to follow. If a look finds a new target, the state
    /// that was interrupted goes on.
    fn wind_down(&mut self) -> Option<State> {
        if self.reads.has_missed_an_exit() {
            self.want_look();
        }
        if !self.reads.is_current() {
            return None;
        }
        let last_exit = self
            .targets
            .last_exit_in_reach()
            .filter(|_| self.targets.any_live());
        last_exit
            .is_none_or(|exit| self.has_come(exit + FOLLOW_WAIT))
            .then(|| self.account())
    }

    /// Nothing more is sent, except that nobody may be left suspended.
    fn break_off(&mut self) -> State {
        if matches!(self.state, State::Hook { .. } | State::Probing(_)) {
            self.effects.push(Effect::KillScript);
        }
        if self.has_suspended_a_target() {
            self.kill(None);
        }
        self.finish_restart();
        State::Done
    }
}

fn stage_after(hook: Hook) -> Stage {
    match hook {
        Hook::PreStop => Stage::Gate,
        Hook::BeforeKill => Stage::Force,
    }
}
