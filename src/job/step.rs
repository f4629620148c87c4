//! Taking note of what an event says. Moving to another state is for `transitions`.

use super::{
    Delivery, Effect, Event, Job, Notice, SendReason, protocol::Reply, state::State,
    track::unknowns::deserve_another_look,
};
use crate::model::{
    Code, Concern, Escaped, Fact, Fault, Finding, Found, Jvm, Look, Note, Outcome, Pid, Problem,
    ProcessKind, Selection, Signal, TargetId, Unknown, Verb, name_some,
};
use std::{collections::HashSet, time::Duration};

/// How long a JVM gets to print its threads.
const DUMP_WAIT: Duration = Duration::from_secs(1);

impl Job {
    pub fn record(&mut self, event: Event) {
        match event {
            Event::Time => {}
            Event::Signal(received) if self.plan.is_run() => self.signal_for_command(received),
            Event::Signal(received) if self.ignores(received.signal) => {}
            Event::Signal(received) => {
                self.interruption.get_or_insert(received.signal);
            }
            Event::Failed(problem) if self.is_done() => self.problems.push(problem),
            Event::Failed(problem) => self.abort = Some(problem),
            Event::Answer(line) => {
                if let State::Confirming { yes } = &mut self.state {
                    *yes = Some(["y", "yes"].contains(&line.trim().to_lowercase().as_str()));
                }
            }
            Event::Exited(ids) => self.note_exits(&ids),
            Event::Reply(Reply::Delivered(delivery, results)) => {
                self.note_delivery(delivery, results)
            }
            Event::Reply(Reply::Marked(results)) => {
                for (id, result) in results {
                    self.note_mark(id, result);
                }
            }
            Event::Reply(Reply::Gated(result)) => self.note_gate_result(result),
            Event::Reply(Reply::Claimed(result)) => self.note_claim(result),
            Event::Reply(Reply::Rehearsed(result)) => self.note_rehearsal(result),
            Event::Reply(Reply::Launched(Err(note))) => {
                self.abort = Some(note.means(Outcome::Error))
            }
            Event::Reply(Reply::Launched(Ok(command))) => self.note_launch(command),
            Event::Reply(Reply::PidfileWritten(result)) => self.note_pidfile(result),
            Event::Reply(Reply::EndOfLog(end)) => self.restart.end_of_log = end,
            Event::Read(finding) => {
                self.reads.task_ended();
                self.note_finding(finding);
            }
            Event::ScriptEnded(exit, _) if matches!(self.state, State::Hook { .. }) => {
                self.note_hook_end(exit)
            }
            Event::ScriptEnded(exit, output) => self.note_check_end(exit, output),
            Event::Fetched(answer) => self.note_fetched(answer),
            Event::CommandStarted(Ok(started)) => {
                self.note_command(started.command, started.adopts_orphans)
            }
            Event::CommandStarted(Err(error)) => self.command_not_started(error),
            Event::CommandEnded(exit) => {
                self.command.exit = Some(exit);
                self.command.needs_check = true;
                self.service.look_wanted = true;
            }
            Event::CommandSuspended if self.plan.is_run() => self.effects.push(Effect::SuspendSelf),
            Event::CommandSuspended => {}
            Event::OrphanReaped => {
                self.command.needs_check = true;
                self.note_orphan_of_release();
            }
        }
    }

    fn note_finding(&mut self, finding: Finding) {
        match finding {
            Finding::Selection(selection) => self.note_selection(selection),
            Finding::Nothing => {}
            Finding::Leftovers(any) => self.command.has_leftovers = Some(any),
            Finding::Look(look) => self.note_look(look),
            Finding::Diagnoses(diagnoses) => {
                for (id, diagnosis) in diagnoses {
                    self.targets[id].diagnosis = diagnosis.or(self.targets[id].diagnosis.take());
                }
            }
            Finding::Explanations(explanations) => {
                for (id, (explanation, diagnosis)) in explanations {
                    self.targets[id].diagnosis = diagnosis;
                    self.targets[id].explanation = Some(explanation);
                }
            }
            Finding::Jvms(jvms) => self.dump_threads(jvms),
            Finding::RewrittenJars(jars) => self.note_rewritten_jars(
                jars.into_iter()
                    .filter_map(|(id, jar)| Some((id, jar?)))
                    .filter(|(id, _)| self.targets[*id].rewritten_jar.is_none())
                    .collect(),
            ),
            Finding::Surroundings(old) => self.compare_surroundings(&old),
            Finding::Statuses(statuses) => {
                for (id, exit) in statuses {
                    self.targets[id].exit = exit;
                }
            }
            Finding::Survey(survey) => self.note_survey(survey),
            Finding::Sampled => self.note_sample(),
            Finding::Cuts(cuts) => self.traffic.cuts = cuts,
            Finding::GatePlan(plan) => self.note_gate_plan(plan),
            Finding::Load(load) => self.note_load(load),
            Finding::FinalLook(look) => self.note_final_look(look),
            Finding::Service(look) => self.note_service(look),
            Finding::Listeners(listeners) => self.note_listeners(listeners),
            Finding::Knocks(answers) => self.note_knocks(answers),
            Finding::TimeWait(ports) => self.note_time_wait(&Vec::from_iter(ports)),
        }
    }

    fn note_selection(&mut self, selection: Selection) {
        self.ending.is_supervised = selection.is_supervised;
        self.ending.must_check_ports = !selection.listeners.is_empty();
        self.restart.old_listeners = selection.listeners;
        self.traffic.is_possible = selection.has_sockets;
        self.spared = selection.spared;
        for index in 0..self.spared.len() {
            self.notify(Notice::Spared(index));
        }
        for note in selection.warnings {
            self.warn(note);
        }
        self.note_found(selection.found, selection.unknowns);
        if let Some(refusal) = selection.refusal {
            self.abort = Some(refusal.means(Outcome::Refused));
        }
    }

    fn note_look(&mut self, look: Look) {
        self.unknowns.clear_up_by_look(&look);
        for (id, handling) in look.handling {
            self.targets[id].handling = handling;
        }
        self.note_found(look.found, look.unknowns);
        for (id, risk) in look.fork_risks {
            self.note_fork_risk(id, risk);
        }
        self.note_exits(&look.gone);
    }

    fn note_found(&mut self, found: Vec<Found>, unknowns: Vec<Unknown>) {
        let needs_right_to_signal = !matches!(self.plan.verb, Verb::Wait { .. });
        for found in found {
            let denied = needs_right_to_signal && !found.process.may_signal;
            let id = self.targets.add(found, denied);
            self.note_fork(id);
            self.notify(Notice::Found(id));
        }
        self.reads
            .look_ended(self.now, !deserve_another_look(&unknowns));
        self.note_unknowns(unknowns);
    }

    pub fn note_unknowns(&mut self, unknowns: Vec<Unknown>) {
        if !unknowns.is_empty() {
            let live: HashSet<Pid> = self
                .targets
                .live()
                .map(|(_, target)| target.process.pid)
                .collect();
            self.unknowns.add(unknowns, &live);
        }
    }

    pub fn note_exits(&mut self, ids: &[TargetId]) {
        // An exit after the last look does not count, since it may have left a child unseen.
        if ids.is_empty() || self.state.is_past_targets() {
            return;
        }
        for &id in ids {
            if !self.targets.note_exit(id, self.now) {
                continue;
            }
            self.notify(Notice::Gone(id));
            self.effects.push(Effect::Release(id));
            self.reads.want_status();
            if !self.targets[id].denied || !self.targets.any_live() {
                self.reads.note_exit();
            }
        }
        // Unlike `su`, `screen` may stay when its work has ended, and can then be asked.
        if self
            .targets
            .in_reach()
            .any(|(_, target)| target.handling.kind == ProcessKind::Screen)
        {
            self.reads.look_by(self.now);
        }
    }

    fn note_delivery(&mut self, Delivery { signal, to, reason }: Delivery, results: Vec<Fact<()>>) {
        let mut reached = Vec::new();
        let mut gone = Vec::new();
        for (id, result) in to.into_iter().zip(results) {
            let target = &mut self.targets[id];
            match result {
                Ok(()) => reached.push(id),
                Err(Fault::Gone) => gone.push(id),
                Err(Fault::Hidden) => target.denied = true,
                Err(fault) => {
                    target.denied = true;
                    let problem =
                        Problem::unknown(format_args!("signal {}", target.process), &fault);
                    self.problems.push(problem.about(target.process.pid));
                }
            }
        }
        if reason != SendReason::Support {
            for &id in &reached {
                self.targets[id].signals.push(signal);
            }
        }
        if signal == Signal::STOP && !reached.is_empty() {
            self.want_look();
        }
        reached.sort_unstable();
        self.tell_of_delivery(signal, reached, reason);
        self.note_exits(&gone);
    }

    fn tell_of_delivery(&mut self, signal: Signal, to: Vec<TargetId>, reason: SendReason) {
        self.notify(Notice::Delivered(signal, to.clone()));
        let has_told_of_last_call = || {
            self.warnings
                .iter()
                .any(|warning| warning.code == Code::Concern(Concern::LastCall))
        };
        match reason {
            SendReason::Step if signal == Signal::KILL => self.announce(Notice::Sent {
                signal,
                to,
                countdown: None,
            }),
            SendReason::Step => {
                let countdown = self.state.waiting().and_then(|waiting| waiting.countdown);
                self.announce(Notice::Sent {
                    signal,
                    to: to.clone(),
                    countdown,
                });
                self.warn_of_ignored(signal, &to);
            }
            SendReason::LastCall if !to.is_empty() && !has_told_of_last_call() => {
                let called = name_some(to.iter().map(|&id| &self.targets[id].process));
                let message = format!(
                    "last call: sent {signal} to {called}; --signal-all asks workers at once"
                );
                self.warn(Note::new(Code::Concern(Concern::LastCall), message));
            }
            // Each has had its warning, which says where the dump goes.
            SendReason::ThreadDump => {}
            SendReason::LastCall | SendReason::Later | SendReason::Support => {
                self.log.add(self.now, signal, &to)
            }
        }
    }

    fn dump_threads(&mut self, jvms: Vec<(TargetId, Fact<Jvm>)>) {
        let mut dumping = Vec::new();
        for (id, jvm) in jvms {
            let target = &self.targets[id];
            let process = &target.process;
            let no_dump = |why: &dyn std::fmt::Display| {
                Note::new(
                    Code::NoThreadDump,
                    format!("cannot take a thread dump of {process}: {why}"),
                )
            };
            let note = match jvm {
                _ if !target.is_in_reach() => continue,
                Ok(Jvm::NotOne) | Err(Fault::Gone) => continue,
                Ok(Jvm::Dumps { stdout }) => {
                    dumping.push(id);
                    let path = stdout
                        .map(|path| format!(", {}", Escaped::of(&path)))
                        .unwrap_or_default();
                    Note::new(
                        Code::ThreadDump,
                        format!(
                            "sent QUIT to {process}: its thread dump goes to its stdout{path} \
                             (on OpenJ9, to a javacore file)"
                        ),
                    )
                }
                Ok(Jvm::CannotDump) => no_dump(&"it does not catch QUIT, as under -Xrs"),
                Err(fault) => no_dump(&fault),
            };
            self.warn(note.about(process.pid));
        }
        if let State::Dumping { ends, .. } = &mut self.state {
            *ends = if dumping.is_empty() {
                self.now
            } else {
                self.now + DUMP_WAIT
            };
        }
        let suspended = dumping
            .iter()
            .copied()
            .filter(|&id| self.targets[id].handling.suspended)
            .collect();
        self.send(Signal::QUIT, dumping, SendReason::ThreadDump);
        self.send(Signal::CONT, suspended, SendReason::Support);
    }
}
