//! The one line of `--json`. Programs depend on every key: keys may be added, and nothing else.

use super::Report;
use crate::{
    job::Verdict,
    model::{Diagnosis, Escaped, Note, Outcome, Pid, Process, Signal},
};
use serde::Serialize;

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    outcome: &'static str,
    exit_code: u8,
    elapsed_ms: u128,
    processes: Vec<Entry<Target<'a>>>,
    spared: Vec<Entry<Spared>>,
    newcomers: Vec<Entry<Newcomer>>,
    warnings: Vec<Note>,
    error: Option<&'a Note>,
}

#[derive(Serialize)]
struct Entry<T> {
    pid: Pid,
    name: String,
    label: String,
    #[serde(flatten)]
    rest: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
}

#[derive(Serialize)]
struct Target<'a> {
    ppid: i32,
    user: String,
    role: &'static str,
    outcome: &'static str,
    signals: &'a [Signal],
    elapsed_ms: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    diagnosis: Option<&'a Diagnosis>,
}

#[derive(Serialize)]
struct Spared {
    reason: &'static str,
}

#[derive(Serialize)]
struct Newcomer {
    ppid: i32,
}

impl Report<'_> {
    pub(super) fn json(&self, verdict: &Verdict) -> String {
        let job = self.job;
        let spared = job.spared().iter().map(|spared| {
            (
                &*spared.process,
                Spared {
                    reason: spared.reason.name(),
                },
            )
        });
        let newcomers = job.newcomers().iter().map(|new| {
            (
                &*new.process,
                Newcomer {
                    ppid: ppid(&new.process),
                },
            )
        });
        let mut warnings = self.all_warnings(verdict);
        warnings.sort_by_key(|warning| warning.pid);
        let document = Document {
            schema: 1,
            outcome: verdict.outcome.unwrap_or(Outcome::Error).name(),
            exit_code: verdict.exit.code(),
            elapsed_ms: job.elapsed().as_millis(),
            processes: self.entries(self.json_targets()),
            spared: self.entries(spared),
            newcomers: self.entries(newcomers),
            warnings,
            error: verdict.error.as_ref(),
        };
        serde_json::to_string(&document).expect("it holds only strings and numbers") + "\n"
    }

    fn json_targets(&self) -> impl Iterator<Item = (&Process, Target<'_>)> {
        let job = self.job;
        // All that can be said of a process that is only partly seen.
        let denied_match = |process: &Process| Target {
            ppid: ppid(process),
            user: (self.user_name)(process.status.uid),
            role: "match",
            outcome: Outcome::Denied.name(),
            signals: &[],
            elapsed_ms: job.elapsed().as_millis(),
            diagnosis: None,
        };
        let targets = job.targets().iter().map(move |(_, target)| {
            let fate = job.fate(target);
            let entry = Target {
                role: if target.matched { "match" } else { "child" },
                outcome: fate.map_or("running", Outcome::name),
                signals: &target.signals,
                elapsed_ms: target.ended.unwrap_or(job.elapsed()).as_millis(),
                diagnosis: target
                    .diagnosis
                    .as_ref()
                    .filter(|_| fate != Some(Outcome::Stopped)),
                ..denied_match(&target.process)
            };
            (&*target.process, entry)
        });
        targets.chain(
            job.partly_seen()
                .map(move |process| (process, denied_match(process))),
        )
    }

    fn entries<'a, T>(&self, all: impl Iterator<Item = (&'a Process, T)>) -> Vec<Entry<T>> {
        let entry = |(process, rest): (&Process, T)| {
            let command = process
                .command
                .as_ref()
                .ok()
                .filter(|_| self.output.show_args);
            Entry {
                pid: process.pid,
                name: process.name().to_string(),
                label: process.label().to_string(),
                rest,
                command: command.map(|command| Escaped(&command.joined()).to_string()),
            }
        };
        let mut entries: Vec<Entry<T>> = all.map(entry).collect();
        entries.sort_by_key(|entry| entry.pid);
        entries
    }
}

fn ppid(process: &Process) -> i32 {
    process.stat.parent.map_or(0, Pid::get)
}
