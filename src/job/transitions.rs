//! Every way from one state to the next.

use super::{
    Job, concerns,
    protocol::{Countdown, Effect, Notice, Request, StopCause},
    run::LINGER,
    state::{Stage, State},
    stop::round::Round,
    track::targets::Target,
};
use crate::model::{
    Action, Code, Consent, Hook, Note, Outcome, Plan, Signal, Task, duration::FOREVER,
};
use std::time::Duration;

/// The longest that a step waits for the look before it.
const LOOK_LIMIT: Duration = Duration::from_secs(1);
const DIAGNOSIS_BEFORE_KILL: Duration = Duration::from_millis(150);
/// No signal waits for this one.
const DIAGNOSIS_OF_SURVIVORS: Duration = Duration::from_secs(2);

impl Job {
    /// The state to move to, or `None` to wait in this one.
    pub(super) fn next_state(&mut self) -> Option<State> {
        use State::*;
        if self.restart.overlap.is_beside_the_old() && self.targets().any_signalled() {
            self.restart.overlap.note_first_signal();
        }
        let is_watching = !matches!(self.state, Starting | Overlapping | Rechecking | Done)
            && self.may_go_back(true);
        let out = &mut self.out;
        let tracker = &mut self.tracker;
        match self.state {
            Done => None,
            _ if out.journal.is_cut_short() => Some(self.end_early()),
            _ if is_watching && self.ready.has_lapsed() => Some(self.end_early()),
            // If a look finds a new target meanwhile, the state goes on.
            state if state.needs_targets() && !tracker.targets().any_in_reach() => {
                tracker.poll_last_exit(out).then(|| self.account())
            }

            New => Some(self.begin()),
            Searching => out.is_idle().then(|| self.act_on_selection()),
            Explaining => out.is_idle().then_some(Done),
            Claiming => Some(self.rehearse()),
            Rehearsing => out.is_idle().then(|| self.seek_consent()),
            Confirming { yes: None } => None,
            Confirming { yes: Some(true) } if self.restart.overlap.is_due() => {
                Some(self.look_then(Stage::Overlap))
            }
            Confirming { yes: Some(true) } => Some(self.survey_then(Stage::PreStop)),
            Confirming { yes: Some(false) } => Some(self.decline()),

            Preparing => out.is_idle().then(|| self.start_command()),
            Supervising if self.run.has_exited() => Some(Lingering {
                ends: out.now() + LINGER,
            }),
            Supervising => self
                .run
                .poll_command(out)
                .map(|cause| self.take_over(cause)),
            Lingering { .. } if self.run.has_left_nothing() => Some(Done),
            Lingering { ends } => {
                let cause = self.run.poll_leftovers(ends, out)?;
                Some(self.take_over(cause))
            }

            Looking { then, ends } => {
                (tracker.is_current(out) || out.poll_deadline(ends)).then(|| self.enter(then))
            }
            Hook { hook, ends } => {
                let is_over = self.stop.hooks.poll(hook, ends, out);
                is_over.then(|| self.go_on_after(hook))
            }
            AwaitingBusy { ends } => {
                let is_over = !tracker.targets().any_in_reach()
                    || self.net.drain.poll_with_open_gate(ends, out);
                is_over.then(|| self.enter(Stage::Gate))
            }
            Gating => out.is_idle().then(|| self.drain()),
            Draining { .. } if self.net.drain.should_open_gate(out.now()) => {
                self.net.gate.lift(out);
                Some(self.enter(Stage::AwaitBusy))
            }
            Draining { ends } => {
                let is_over = self.net.drain.poll(ends, out);
                is_over.then(|| self.survey_then(Stage::AfterDrain))
            }
            Drained => Some(match self.net.drain.resume_if_asked(out.now()) {
                Some(ends) => Draining { ends },
                None => self.enter(Stage::Step(0)),
            }),
            Asking(round) if self.stop.manager.poll_leftovers(tracker, out) => {
                let ends = round.countdown.ends;
                Some(FindingLeftovers { ends })
            }
            FindingLeftovers { ends } => out.is_idle().then(|| self.stop_leftovers(ends)),
            Asking(_) if self.stop.manager.has_failed_to_stop(tracker.targets()) => {
                Some(self.look_then(Stage::ClientFailed))
            }
            Asking(_) if self.stop.manager.has_left_the_rest(tracker.targets(), out) => {
                Some(self.look_then(Stage::GiveUp))
            }
            Asking(round) => {
                if self.stop.ladder.poll(round, tracker, out) {
                    return Some(self.go_on_after_step(round));
                }
                let must_signal = round.has_stop_cmd && self.stop.stop_cmd.poll_failure(out);
                must_signal.then(|| Asking(self.stop.ladder.send_after_all(round, tracker, out)))
            }
            Dumping { then, ends } => out.poll_deadline(ends).then(|| self.look_then(then)),
            Fencing { after } => {
                let is_closed = self.stop.fence.poll(tracker, out);
                is_closed.then(|| self.kill(after))
            }
            Watching(wait) | Killed(wait) if out.poll_deadline(wait.ends) => {
                Some(self.look_then(Stage::GiveUp))
            }
            Killed(wait) if tracker.targets().any_unkilled() => Some(self.fence(Some(wait))),
            Watching(_) | Killed(_) => None,
            Diagnosing => out.is_idle().then(|| self.account()),

            Accounting => {
                let is_counted = self.net.drain.last_answers.poll_end(out) && out.is_idle();
                is_counted.then(|| self.await_asker())
            }
            AwaitingAsker { since } => {
                let is_over =
                    self.stop.stop_cmd.poll_end(since, out) && self.stop.manager.poll_end(out);
                is_over.then(|| self.go_on_after_asker())
            }
            Settling { ends } => out.poll_deadline(ends).then(|| self.start_final_look()),
            FinalLook => out.is_idle().then(|| self.go_on_after_final_look()),
            Launching => Some(self.start_probing(Probing)),
            Probing => self.poll_readiness(Job::conclude),
            Steering => out.is_idle().then(|| self.launch(Starting)),
            Starting => Some(self.start_probing(Overlapping)),
            Overlapping => self.poll_readiness(Job::go_on_beside_the_old),
            Rechecking => self.poll_readiness(Job::go_on_after_recheck),
            Turning => out.is_idle().then(|| self.turn_to_release()),
            SelectingRelease => out.is_idle().then(|| self.stop_release()),
            Concluding => out.is_idle().then(|| self.finish()),
        }
    }

    /// Goes on with a stop from this point, passing over what the plan does not have.
    fn enter(&mut self, stage: Stage) -> State {
        let rounds_to_recheck = self.rounds_to_recheck();
        let out = &mut self.out;
        let tracker = &mut self.tracker;
        match stage {
            // A restart that could not stop everything would not start COMMAND, so it stops nothing.
            Stage::Overlap | Stage::PreStop | Stage::Step(0)
                if self.restart.would_fail(tracker, out) =>
            {
                out.journal.cut_short();
                self.end_early()
            }
            Stage::Overlap => {
                self.restart.overlap.prepare(tracker.targets(), out);
                State::Steering
            }
            Stage::Takeover(cause) => {
                self.run.note_takeover(cause, tracker, out);
                concerns::find_rewritten_jars(tracker.targets(), out);
                match cause {
                    StopCause::Limit(_) => self.dump_then(Stage::Survey),
                    _ => self.enter(Stage::Survey),
                }
            }
            Stage::Survey if self.net.traffic.is_expected() => self.survey_then(Stage::PreStop),
            Stage::Survey => self.enter(Stage::PreStop),
            Stage::PreStop => {
                self.restart.note_beginning();
                self.restart.save_pidfiles(self.ready.service(), out);
                self.start_hook(Hook::PreStop, Stage::AwaitBusy)
            }
            Stage::AwaitBusy if self.net.gate.holds() => {
                match self.net.drain.begin_with_open_gate(out) {
                    Some(ends) => State::AwaitingBusy { ends },
                    None => self.enter(Stage::Gate),
                }
            }
            Stage::AwaitBusy => self.enter(Stage::Gate),
            Stage::Gate if self.net.gate.is_wanted() => {
                self.net.gate.close(tracker.targets(), out);
                State::Gating
            }
            Stage::Gate if self.net.drain.limit().is_some() => self.drain(),
            Stage::Gate => self.enter(Stage::Step(0)),
            Stage::AfterDrain => {
                self.net.drain.last_answers.catch_up(out);
                State::Drained
            }
            Stage::Step(0) if rounds_to_recheck > 0 => self.recheck(rounds_to_recheck),
            Stage::Step(index) => {
                self.restart.save_pidfiles(self.ready.service(), out);
                let has_stop_cmd = self.start_stop_cmd();
                self.ask_manager();
                match self.stop.ladder.begin_step(
                    index,
                    has_stop_cmd,
                    &mut self.tracker,
                    &mut self.out,
                ) {
                    Some(round) => State::Asking(round),
                    None => self.enter(Stage::BeforeKill),
                }
            }
            Stage::ClientFailed => {
                self.stop.manager.abort_if_failed(out);
                self.end_early()
            }
            Stage::BeforeKill => self.start_hook(Hook::BeforeKill, Stage::Force),
            Stage::Force => {
                // The marks take effect while the diagnosis is read.
                self.stop.fence.mark(tracker.targets(), out);
                tracker.diagnose(DIAGNOSIS_BEFORE_KILL, out);
                self.dump_then(Stage::Fence)
            }
            Stage::Fence => self.fence(None),
            Stage::NoKill => self.dump_then(Stage::GiveUp),
            Stage::GiveUp => {
                tracker.diagnose(DIAGNOSIS_OF_SURVIVORS, out);
                State::Diagnosing
            }
        }
    }

    fn read_in(&mut self, state: State, task: Task) -> State {
        self.out.read(task);
        state
    }

    fn look_then(&mut self, then: Stage) -> State {
        self.tracker.want_look();
        // The stall guard ends every look. Only a step that is due does not wait for that.
        let ends = match then {
            Stage::Step(1..) => self.out.now() + LOOK_LIMIT,
            _ => FOREVER,
        };
        State::Looking { then, ends }
    }

    /// The look comes last, so that the lists of children are fresh when the signal goes out.
    fn survey_then(&mut self, then: Stage) -> State {
        self.net
            .traffic
            .survey(self.tracker.targets(), &mut self.out);
        self.look_then(then)
    }

    fn dump_then(&mut self, then: Stage) -> State {
        if !self.plan.stopping().is_some_and(|it| it.thread_dump) {
            return self.enter(then);
        }
        let ends = FOREVER;
        self.read_in(State::Dumping { then, ends }, Task::FindJvms)
    }

    fn begin(&mut self) -> State {
        match self.plan {
            Plan::Run(_) => return self.read_in(State::Preparing, Task::NoteInheritedChildren),
            Plan::WaitUntilReady(_) => return self.read_in(State::Searching, Task::Resolve),
            // Without this, the search could fall between another restart's stop and its start.
            Plan::Restart(_) => self
                .restart
                .preflight
                .claim(&self.tracker, None, &mut self.out),
            Plan::List { .. } | Plan::Wait { .. } | Plan::Stop(_) => {}
        }
        self.read_in(State::Searching, Task::Search)
    }

    fn act_on_selection(&mut self) -> State {
        let out = &mut self.out;
        match self.plan {
            Plan::WaitUntilReady(_) => self.start_probing(State::Probing),
            _ if self.stop.manager.lacks_a_service() => State::Done,
            Plan::Restart(_) => {
                self.restart.preflight.claim(&self.tracker, None, out);
                State::Claiming
            }
            // A manager may be about to start a service that is down.
            Plan::Stop(_) if self.stop.manager.service().is_some() => self.rehearse(),
            _ if self.tracker.targets().is_empty() => State::Done,
            Plan::Stop(_) => self.rehearse(),
            Plan::List { explain: true } => self.read_in(State::Explaining, Task::Explain),
            Plan::List { .. } | Plan::Run(_) => State::Done,
            Plan::Wait { timeout, .. } => {
                State::Watching(Countdown::starting(out.now(), timeout, None))
            }
        }
    }

    fn rehearse(&mut self) -> State {
        let out = &mut self.out;
        if self.plan.is_restart() && !self.restart.preflight.rehearse(self.tracker.targets(), out) {
            return State::Done;
        }
        concerns::find_rewritten_jars(self.tracker.targets(), out);
        self.net.gate.rehearse(self.tracker.targets(), out);
        State::Rehearsing
    }

    fn seek_consent(&mut self) -> State {
        let targets = self.tracker.targets();
        let has_work = targets.any_in_reach() || targets.is_empty();
        match self.plan.stop().map(|stop| stop.consent) {
            Some(Consent::DryRun) => {
                let (signal, first) = self.stop.ladder.first_delivery(targets, self.out.now());
                self.out.announce(Notice::DryRun(signal, first));
                State::Done
            }
            Some(Consent::Ask) if has_work => {
                self.out.announce(Notice::Question);
                State::Confirming { yes: None }
            }
            _ if targets.is_empty() && self.stop.manager.service().is_some() => self.await_asker(),
            _ if targets.is_empty() => self.go_on_after_stop(),
            _ if self.restart.overlap.is_due() => self.look_then(Stage::Overlap),
            // The search counts as the look, unless something in it could not be read.
            _ => State::Looking {
                then: Stage::Survey,
                ends: FOREVER,
            },
        }
    }

    fn decline(&mut self) -> State {
        let note = Note::new(Code::Declined, "not confirmed; nothing was sent");
        self.out.journal.abort(note.means(Outcome::Refused));
        State::Done
    }

    fn start_command(&mut self) -> State {
        self.run.start(&mut self.out);
        State::Supervising
    }

    fn take_over(&mut self, cause: StopCause) -> State {
        self.net.traffic.expect(true);
        if self.run.passes_int_on(cause) {
            self.stop.ladder.begin_with_int();
        }
        self.look_then(Stage::Takeover(cause))
    }

    fn start_hook(&mut self, hook: Hook, without_it: Stage) -> State {
        let (targets, passage) = (self.tracker.targets(), self.restart.overlap.passage());
        match self.stop.hooks.start(hook, targets, passage, &mut self.out) {
            Some(ends) => State::Hook { hook, ends },
            None => self.enter(without_it),
        }
    }

    /// It may call the service, as on an actuator's URL or Tomcat's shutdown port. False if there is none.
    fn start_stop_cmd(&mut self) -> bool {
        let overlap = &mut self.restart.overlap;
        let passage = overlap.passage().or(self.net.gate.passage());
        let is_started = self
            .stop
            .stop_cmd
            .start(self.tracker.targets(), passage, &mut self.out);
        if is_started {
            overlap.note_stop_cmd();
        } else {
            overlap.note_first_signal();
        }
        is_started
    }

    fn go_on_after(&mut self, hook: Hook) -> State {
        if hook == Hook::BeforeKill {
            return self.look_then(Stage::Force);
        }

        // It may have changed the files.
        let out = &mut self.out;
        if self.plan.is_restart() && self.restart.started().is_none() {
            self.restart.preflight.rehearse_launch(out);
        }
        concerns::find_rewritten_jars(self.tracker.targets(), out);
        self.net.traffic.survey(self.tracker.targets(), out);
        // Connections are held even if the hook has ended every target.
        match self.net.gate.holds() {
            true => self.enter(Stage::AwaitBusy),
            false => self.look_then(Stage::Gate),
        }
    }

    fn drain(&mut self) -> State {
        match self.net.drain.begin(&mut self.out) {
            Some(ends) => State::Draining { ends },
            None => self.survey_then(Stage::Step(0)),
        }
    }

    fn go_on_after_step(&mut self, round: Round) -> State {
        match round.countdown.next {
            // Fencing takes a look of its own.
            Some(Signal::KILL) if self.stop.hooks.script(Hook::BeforeKill).is_none() => {
                self.enter(Stage::Force)
            }
            Some(Signal::KILL) => self.look_then(Stage::BeforeKill),
            Some(_) => self.look_then(Stage::Step(round.index + 1)),
            None => self.look_then(Stage::NoKill),
        }
    }

    fn fence(&mut self, after: Option<Countdown>) -> State {
        self.stop.fence.begin(&mut self.tracker, &self.out);
        State::Fencing { after }
    }

    fn kill(&mut self, after: Option<Countdown>) -> State {
        let targets = self.tracker.targets();
        State::Killed(self.stop.fence.kill(after, targets, &mut self.out))
    }

    fn account(&mut self) -> State {
        self.restart.overlap.note_first_signal();
        self.tracker.read_statuses(&mut self.out);
        self.net.traffic.count_cuts(&mut self.out);
        State::Accounting
    }

    fn ask_manager(&mut self) {
        if self.stop.manager.service().is_some() && !self.stop.manager.was_asked() {
            self.restart.note_beginning();
            self.restart.preflight.mark_log(&mut self.out);
            self.stop.manager.ask(self.tracker.targets(), &mut self.out);
        }
    }

    /// They get the signals of any stop, in the time that is left until it `ends`.
    fn stop_leftovers(&mut self, ends: Duration) -> State {
        let time = ends.saturating_sub(self.out.now());
        let kill_wait = self.plan.stopping().map(|it| it.kill_wait);
        let pause = self.stop.manager.pause_for_leftovers(self.targets(), time);
        self.stop
            .ladder
            .add_own_signals(time, pause, kill_wait.unwrap_or_default());
        self.out.announce(Notice::StopsLeftovers);
        self.look_then(Stage::Step(1))
    }

    /// A manager is asked even if its service has gone without that.
    fn await_asker(&mut self) -> State {
        self.ask_manager();
        self.stop.manager.infer_kills(self.tracker.targets_mut());
        if self.stop.manager.action() != Some(Action::Restart) || self.stop.manager.owes_a_start() {
            return State::AwaitingAsker {
                since: self.out.now(),
            };
        }
        // The new release may serve long before the client returns.
        self.await_managed_release()
    }

    fn go_on_after_asker(&mut self) -> State {
        if !self.stop.manager.owes_a_start() {
            return self.settle();
        }
        self.restart.preflight.mark_log(&mut self.out);
        self.stop.manager.start(&mut self.out);
        self.await_managed_release()
    }

    fn await_managed_release(&mut self) -> State {
        if self.targets().old_roots().any(Target::is_live) {
            return self.conclude();
        }
        self.out.announce(Notice::OldReleaseGone);
        self.start_probing(State::Probing)
    }

    fn settle(&mut self) -> State {
        if self.restart.overlap.has_gone_back() {
            return self.conclude();
        }
        let ends = self.ending.begin(self.tracker.targets(), self.out.now());
        State::Settling { ends }
    }

    fn start_final_look(&mut self) -> State {
        match self.ending.questions(&self.tracker) {
            Some(questions) => self.read_in(State::FinalLook, Task::FinalLook(questions)),
            None => self.go_on_after_stop(),
        }
    }

    fn go_on_after_final_look(&mut self) -> State {
        match self.ending.next_look(&self.tracker, self.out.now()) {
            Some(ends) => State::Settling { ends },
            None => self.go_on_after_stop(),
        }
    }

    /// Nothing more is sent, except that nobody may be left suspended, and that a restart goes back
    /// while it can.
    pub(super) fn end_early(&mut self) -> State {
        if matches!(
            self.state,
            State::Hook { .. } | State::Probing | State::Overlapping | State::Rechecking
        ) {
            self.out.emit(Effect::KillScript);
        }
        self.stop.stop_cmd.kill(&mut self.out);
        if self.stop.fence.has_suspended_one(self.tracker.targets()) {
            self.kill(None);
        }
        match self.may_go_back(matches!(self.ready.end(), Some(Err(_)))) {
            true => self.go_back(),
            false => self.finish(),
        }
    }

    fn go_on_after_stop(&mut self) -> State {
        if self.restart.overlap.has_begun() {
            self.restart.take_over(&mut self.out);
            self.ready.begin_again(&self.out);
            self.out.announce(Notice::OldReleaseGone);
            return State::Probing;
        }
        let is_gone = !self.targets().any_live() && self.ending.respawns().is_empty();
        if !self.plan.is_restart() || !is_gone || self.restart.would_fail(&self.tracker, &self.out)
        {
            return self.conclude();
        }
        self.restart.note_beginning();
        let state = self.launch(State::Launching);
        self.out.announce(Notice::OldReleaseGone);
        state
    }

    fn launch(&mut self, then: State) -> State {
        self.restart.preflight.mark_log(&mut self.out);
        self.out.ask(Request::Launch);
        then
    }

    fn start_probing(&mut self, state: State) -> State {
        let release =
            self.restart
                .release(&self.tracker, &self.net.gate, self.stop.manager.service());
        self.ready.begin(release, &self.out);
        state
    }

    /// Lets clients in wherever the release serves, and only then goes on with the checks.
    fn poll_readiness(&mut self, when_over: fn(&mut Job) -> State) -> Option<State> {
        if let Some(result) = self.stop.manager.result() {
            self.ready.note_client_result(result, &self.out);
        }
        let service = self.ready.service();
        self.net
            .gate
            .lift_at(&service.admitted_listeners(), &mut self.out);
        if service.is_admitted() {
            self.restart.switch(service, &mut self.out);
        }
        if self.out.awaits_reply() {
            return None;
        }
        let is_over = self.ready.advance(&mut self.out)?;
        Some(if is_over { when_over(self) } else { self.state })
    }

    fn go_on_beside_the_old(&mut self) -> State {
        let Some(Ok(_)) = self.ready.end() else {
            return self.end_early();
        };
        self.restart
            .overlap
            .note_ready(self.ready.service(), &mut self.out);
        self.survey_then(Stage::PreStop)
    }

    /// The first signal cannot be undone, so it does not rest on old checks. Nor does it rest on one that
    /// a proxy may have sent down a kept connection to the old release. Each such check uses one up.
    fn rounds_to_recheck(&self) -> usize {
        if self.restart.overlap.has_rechecked() || !self.may_go_back(false) {
            return 0;
        }
        match self.net.traffic.open_connections() {
            open @ 1.. if self.ready.checks.any_indirect() => open + 1,
            _ => usize::from(self.ready.is_stale(self.out.now())),
        }
    }

    fn recheck(&mut self, rounds: usize) -> State {
        let ends_kept_connections = self.net.drain.last_answers.is_giving();
        let rounds =
            self.restart
                .overlap
                .begin_recheck(rounds, ends_kept_connections, &mut self.out);
        self.ready.check_again(rounds);
        State::Rechecking
    }

    /// A request may have come meanwhile.
    fn go_on_after_recheck(&mut self) -> State {
        match self.ready.end() {
            Some(Ok(_)) if self.net.drain.limit().is_some() => self.survey_then(Stage::AfterDrain),
            Some(Ok(_)) => self.survey_then(Stage::Step(0)),
            _ => self.end_early(),
        }
    }

    fn may_go_back(&self, has_new_failed: bool) -> bool {
        let overlap = &self.restart.overlap;
        overlap.may_go_back(self.targets(), self.ready.service(), has_new_failed)
    }

    fn go_back(&mut self) -> State {
        self.out.journal.go_on();
        self.restart
            .go_back(&self.ready, &self.tracker, &mut self.out);
        self.ready.withdraw();
        self.stop.stop_cmd.cancel();
        self.net.drain.last_answers.end(&mut self.out);
        State::Turning
    }

    fn turn_to_release(&mut self) -> State {
        self.net.start_over(&mut self.out);
        self.tracker.turn_to_release(&mut self.out);
        State::SelectingRelease
    }

    /// One that has had no client needs no drain.
    fn stop_release(&mut self) -> State {
        match self.restart.overlap.has_switched() {
            true => self.survey_then(Stage::Gate),
            false => self.look_then(Stage::Step(0)),
        }
    }

    fn conclude(&mut self) -> State {
        let overlap = &self.restart.overlap;
        if overlap.has_begun() {
            overlap.check_listeners(self.tracker.targets(), self.ready.service(), &mut self.out);
        }
        if let Some(Ok(_)) = self.ready.end() {
            let listeners = self.ready.service().listeners();
            self.net.gate.warn_of_closed_ports(listeners, &mut self.out);
            overlap.warn_of_missing_ports(self.ready.service(), &mut self.out);
        }
        self.net.gate.lift(&mut self.out);
        if self.stop.manager.was_asked() && matches!(self.ready.end(), Some(Err(_))) {
            let log = self.plan.restart().and_then(|it| it.log.clone());
            let age = self.out.now() - self.out.first_signal().unwrap_or_default();
            self.out.read(Task::Output { log, age });
        }
        State::Concluding
    }

    fn finish(&mut self) -> State {
        self.restart.finish(&self.ready, &mut self.out);
        State::Done
    }
}
