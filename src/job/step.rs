//! One step of the job: the event goes to the part that it is for, the state moves on as far as it
//! can, and the reads that are due begin.

use super::{
    Job, concerns,
    protocol::{Effect, Event, Reply},
    state::State,
    stop::{deliveries, dump},
};
use crate::model::{Finding, Outcome};
use std::time::Duration;

impl Job {
    /// Takes what has happened, and says what to do about it.
    pub fn step(&mut self, now: Duration, event: Event) -> Vec<Effect> {
        self.out.begin_step(now, &event);
        self.route_event(event);
        while !self.out.awaits_reply() {
            let Some(state) = self.next_state() else {
                break;
            };
            self.state = state;
        }
        self.read_what_is_due();

        let is_done = self.is_done();
        if self.state.is_past_targets() {
            self.tracker.close();
        }
        if is_done || self.state.is_past_targets() && !self.net.gate.holds() {
            self.net.gate.lift(&mut self.out);
        }
        if is_done {
            self.net.drain.last_answers.end(&mut self.out);
        }
        self.net.gate.renew_if_due(&mut self.out);
        self.out.end_step(is_done)
    }

    fn route_event(&mut self, event: Event) {
        let is_done = self.is_done();
        let is_run = self.plan.is_run();
        let out = &mut self.out;
        match event {
            Event::Time => {}
            Event::Reply(reply) => self.route_reply(reply),
            Event::Read(finding) => self.route_finding(finding),
            Event::Failed(problem) if is_done => out.journal.add_problem(problem),
            Event::Failed(problem) => out.journal.abort(problem),
            Event::Signal(got) if is_run => self.run.note_signal(got, &mut self.tracker, out),
            Event::Signal(got) if self.restart.ignores(got.signal, &self.tracker) => {}
            Event::Signal(got) => out.journal.interrupt(got.signal),
            Event::Answer(line) => {
                if let State::Confirming { yes } = &mut self.state {
                    *yes = Some(["y", "yes"].contains(&line.trim().to_lowercase().as_str()));
                }
            }
            Event::Exited(ids) => self.tracker.note_exits(&ids, out),

            Event::ScriptEnded(exit, output) => match self.state {
                State::Hook { hook, .. } => self.stop.hooks.note_end(hook, exit, out),
                _ => self.ready.note_script_end(exit, output, out),
            },
            Event::AskerEnded(exit, output) => match self.stop.manager.was_asked() {
                true => self.stop.manager.note_end(exit, &output, out),
                false => self.stop.stop_cmd.note_end(exit),
            },
            Event::Called(callee) => self.ready.note_call(callee, out),
            Event::Fetched(answer) => self.ready.checks.note_fetched(answer, out),

            Event::CommandStarted(result) => self.run.note_start(result, out),
            Event::CommandEnded(exit) if is_run => self.run.note_exit(exit),
            Event::CommandEnded(exit) => self.ready.note_command_exit(exit),
            Event::CommandSuspended if is_run => out.emit(Effect::SuspendSelf),
            Event::CommandSuspended => {}
            Event::OrphanReaped if is_run => self.run.note_orphan(),
            Event::OrphanReaped => self.ready.note_orphan(),
        }
    }

    fn route_reply(&mut self, reply: Reply) {
        let is_done = self.is_done();
        let out = &mut self.out;
        let tracker = &mut self.tracker;
        match reply {
            Reply::Delivered(delivery, results) => {
                let countdown = match self.state {
                    State::Asking(round) => round.countdown.if_it_ends(),
                    _ => None,
                };
                deliveries::note(delivery, results, countdown, tracker, out);
            }
            Reply::Marked(results) => self.stop.fence.note_marks(results, tracker, out),
            Reply::Gated(result) => self.net.gate.note_result(result, out),
            Reply::Sighted(result) => self.net.drain.note_sightings(result, out),
            Reply::Steered(result) => self.restart.overlap.note_result(result, is_done, out),
            Reply::StrayBinds(binds) => self.restart.overlap.note_stray_binds(binds),
            Reply::Claimed(result) => self.restart.preflight.note_claim(result),
            Reply::Rehearsed(result) => self.restart.preflight.note_rehearsal(result, out),
            Reply::Launched(Ok(command)) => {
                let is_beside_the_old = matches!(self.state, State::Starting);
                self.restart.note_launch(command, is_beside_the_old, out);
            }
            Reply::Launched(Err(note)) => out.journal.abort(note.means(Outcome::Error)),
            Reply::PidfileWritten(result) => self.restart.note_pidfile(result),
            Reply::PidfilesRestored(result) => self.restart.note_restored(result, out),
            Reply::LogMarked(result) => self.restart.preflight.note_log_mark(result, out),
            Reply::LogSearched(result) => self.ready.checks.note_log_search(result, out),
            Reply::EndOfLog(end) => self.restart.note_end_of_log(end),
        }
    }

    fn route_finding(&mut self, finding: Finding) {
        let out = &mut self.out;
        let tracker = &mut self.tracker;
        match finding {
            Finding::Nothing => {}
            Finding::Selection(selection) => {
                self.ending.note_selection(&selection);
                self.stop.manager.note_service(selection.managed.clone());
                self.net.traffic.expect(selection.has_sockets);
                tracker.note_selection(selection, out);
            }
            Finding::Look(look) => {
                self.stop.fence.note_look(&look, out);
                tracker.note_look(look, out);
            }
            Finding::Statuses(statuses) => tracker.note_statuses(statuses),
            Finding::Diagnoses(diagnoses) => tracker.note_diagnoses(diagnoses),
            Finding::Explanations(explanations) => tracker.note_explanations(explanations),
            Finding::RewrittenJars(jars) => concerns::note_rewritten_jars(jars, tracker, out),
            Finding::Jvms(jvms) => {
                if let State::Dumping { ends, .. } = &mut self.state {
                    *ends = dump::request(jvms, tracker.targets(), out);
                }
            }
            Finding::FinalLook(mut look) => {
                let release = self.ready.service().pids();
                look.newcomers
                    .retain(|new| !release.contains(&new.process.pid));
                self.ending.note_final_look(look, tracker, out);
            }
            Finding::Leftovers(any) => self.run.note_leftovers(any),

            Finding::GatePlan(plan) => self.net.gate.note_plan(plan, out),
            Finding::Load(load) => {
                let is_gated = self.net.gate.stands() || self.restart.overlap.has_switched();
                self.net.drain.note_load(load, is_gated, out);
            }
            Finding::Survey(survey) => self.net.traffic.note_survey(survey, out),
            Finding::Sampled => self.net.traffic.note_sample(out),
            Finding::Cuts(cuts) => self.net.traffic.note_cuts(cuts),

            Finding::Surroundings(old) => self.restart.preflight.compare(&old, tracker, out),
            Finding::Service(look) => {
                self.ready.note_look(look, out);
                self.restart
                    .note_service(self.ready.service(), tracker, out);
            }
            Finding::OverlapPlan(plan) => self.restart.overlap.note_plan(plan, out),
            Finding::ListenersOf(side, listeners) => {
                self.restart.overlap.note_listeners(side, listeners, out)
            }
            Finding::AnyAccepts(does) => self.restart.overlap.note_accepting(does),
            Finding::Listeners(listeners) => self.ready.note_listeners(listeners, out),
            Finding::Knocks(answers) => self.ready.note_knocks(answers, out),
            Finding::TimeWait(ports) => self.ready.note_time_wait(&ports),

            Finding::StopStep(is_running) => self.stop.manager.note_stop_step(is_running, out),
            Finding::AnyOpen(is_open) => self.stop.manager.note_listening(is_open),
            Finding::Output(end) => self.restart.note_end_of_log(end),
        }
    }

    /// They wait for the reads that are under way, so that none piles up on a slow host.
    fn read_what_is_due(&mut self) {
        let out = &mut self.out;
        if !out.is_idle() {
            return;
        }
        let overlap = &self.restart.overlap;
        let is_watching =
            overlap.is_beside_the_old() && !matches!(self.state, State::Starting | State::Done);
        if is_watching || matches!(self.state, State::Probing) {
            self.ready.read_if_due(out);
        }
        if out.awaits_reply() {
            return;
        }

        let targets = self.tracker.targets();
        let is_draining = matches!(
            self.state,
            State::AwaitingBusy { .. } | State::Draining { .. }
        );
        // Under an overlap, last answers begin at the switch.
        let has_switched = is_watching && overlap.has_switched();
        if (is_draining || has_switched) && targets.any_in_reach() {
            let shared = [self.net.gate.shared_ports(), &overlap.shared_ports()].concat();
            self.net.drain.read_if_due(shared, out);
        }
        if !self.state.takes_looks() {
            return;
        }

        if let Some(next_signal) = self.state.next_signal().filter(|_| targets.any_live()) {
            self.net.traffic.sample_if_due(next_signal, out);
        }
        self.stop.manager.watch_stop_step(out);
        let is_fencing = matches!(self.state, State::Fencing { .. });
        self.tracker
            .look_if_due(self.stop.fence.kind_of_look(is_fencing), out);
    }
}
