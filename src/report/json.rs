//! The one line of `--json`. Programs depend on every key: keys may be added, and nothing else.

use super::Report;
use crate::{
    job::{Serving, Verdict},
    model::{
        Diagnosis, Escaped, Exit, Explanation, Note, Origin, Outcome, Pid, Process, Requests,
        Signal,
    },
};
use serde::Serialize;
use serde_json::{Value, json};
use std::{path::PathBuf, time::Duration};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    outcome: &'static str,
    exit_code: u8,
    elapsed_ms: u128,
    processes: Vec<JsonEntry<JsonTarget<'a>>>,
    spared: Vec<JsonEntry<Value>>,
    newcomers: Vec<JsonEntry<Value>>,
    warnings: Vec<Note>,
    concerns: Vec<Note>,
    requests: Option<Requests>,
    started: Option<Value>,
    serving: Option<Serving>,
    rolled_back: Option<bool>,
    error: Option<&'a Note>,
}

#[derive(Serialize)]
struct JsonEntry<T> {
    pid: Pid,
    name: String,
    label: String,
    #[serde(flatten)]
    rest: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
}

#[derive(Serialize)]
struct JsonTarget<'a> {
    ppid: i32,
    user: String,
    role: &'static str,
    outcome: &'static str,
    signals: &'a [Signal],
    exit: Option<Exit>,
    elapsed_ms: u128,
    #[serde(flatten)]
    diagnosed: Option<Diagnosed<'a>>,
    #[serde(flatten)]
    explained: Option<Explained>,
}

#[derive(Serialize)]
struct Diagnosed<'a> {
    diagnosis: &'a Diagnosis,
    stdout: Option<String>,
}

#[derive(Serialize)]
struct Explained {
    manager: Option<Value>,
    directory: Option<String>,
    in_flight: Option<usize>,
}

impl Report<'_> {
    pub(super) fn json(&self, verdict: &Verdict) -> String {
        let job = self.job;
        let spared = job.spared().iter();
        let spared = spared.map(|it| (&*it.process, json!({"reason": it.reason})));
        let newcomers = job.ending.newcomers().into_iter();
        let newcomers = newcomers.map(|new| (new, json!({"ppid": ppid(new)})));
        let mut warnings = self.all_warnings(verdict);
        warnings.extend(self.readiness_note());
        let mut concerns = self.concern_notes(verdict);
        if let Some(second) = self.of_second_try() {
            let verdict = second.job.verdict();
            warnings.extend(second.all_warnings(&verdict));
            warnings.extend(second.readiness_note().or(verdict.error.clone()));
            concerns.extend(second.concern_notes(&verdict));
        }
        warnings.sort_by_key(|warning| warning.pid);
        let ready_after = job.ready.end.as_ref().and_then(|end| end.as_ref().ok());
        let started = |pid| json!({"pid": pid, "ready_ms": ready_after.map(Duration::as_millis)});
        let document = Document {
            schema: 1,
            outcome: verdict.outcome.unwrap_or(Outcome::Error).name(),
            exit_code: verdict.exit.code(),
            elapsed_ms: job.elapsed().as_millis(),
            processes: self.entries(self.json_targets()),
            spared: self.entries(spared),
            newcomers: self.entries(newcomers),
            warnings,
            concerns,
            requests: job.requests(),
            started: job.started().map(started),
            serving: job.serving(),
            rolled_back: job.has_rolled_back(),
            error: verdict.error.as_ref(),
        };
        serde_json::to_string(&document).expect("it holds only strings and numbers") + "\n"
    }

    fn json_targets(&self) -> impl Iterator<Item = (&Process, JsonTarget<'_>)> {
        let job = self.job;
        // All that can be said of a process that is only partly seen.
        let denied_match = |process: &Process| JsonTarget {
            ppid: ppid(process),
            user: (self.user_name)(process.status.uid),
            role: "match",
            outcome: Outcome::Denied.name(),
            signals: &[],
            elapsed_ms: job.elapsed().as_millis(),
            exit: None,
            diagnosed: None,
            explained: None,
        };
        let targets = job.targets().iter().map(move |(_, target)| {
            let fate = job.fate(target);
            let mut diagnosis = target.diagnosis.as_ref();
            if fate == Some(Outcome::Stopped) {
                diagnosis = None;
            }
            let entry = JsonTarget {
                role: if target.matched { "match" } else { "child" },
                outcome: fate.map_or("running", Outcome::name),
                signals: &target.signals,
                elapsed_ms: target.ended.unwrap_or(job.elapsed()).as_millis(),
                exit: target.exit,
                diagnosed: diagnosis.map(diagnosed),
                explained: target.explanation.as_ref().map(explained),
                ..denied_match(&target.process)
            };
            (&*target.process, entry)
        });
        // The new release of a restart is no target.
        let mut members = job.ready.candidate.members();
        if job.plan.is_restart() {
            members = &[];
        }
        let members = members.iter().map(move |member| {
            let entry = JsonTarget {
                role: if member.matched { "match" } else { "child" },
                outcome: "running",
                ..denied_match(&member.process)
            };
            (&*member.process, entry)
        });
        let partly_seen = job.tracker.unknowns.partly_seen();
        let partly_seen = partly_seen.map(move |it| (it, denied_match(it)));
        targets.chain(members).chain(partly_seen)
    }

    fn entries<'a, T>(&self, all: impl Iterator<Item = (&'a Process, T)>) -> Vec<JsonEntry<T>> {
        let entry = |(process, rest): (&Process, T)| JsonEntry {
            pid: process.pid,
            name: process.name().to_string(),
            label: process.label().to_string(),
            rest,
            command: self.shown_command(process),
        };
        let mut entries: Vec<JsonEntry<T>> = all.map(entry).collect();
        entries.sort_by_key(|entry| entry.pid);
        entries
    }
}

fn diagnosed(diagnosis: &Diagnosis) -> Diagnosed<'_> {
    Diagnosed {
        diagnosis,
        stdout: diagnosis.stdout.as_ref().map(text),
    }
}

fn explained(explanation: &Explanation) -> Explained {
    let manager = match &explanation.origin {
        Origin::Manager { name, command, .. } => Some(json!({"name": name, "stop": command})),
        _ => None,
    };
    Explained {
        manager,
        directory: explanation.directory.as_ref().map(text),
        in_flight: explanation.in_flight,
    }
}

fn text(path: &PathBuf) -> String {
    Escaped::of(path).to_string()
}

fn ppid(process: &Process) -> i32 {
    process.stat.parent.map_or(0, Pid::get)
}
