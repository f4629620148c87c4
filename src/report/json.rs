//! The one line of `--json`. Programs depend on every key: keys may be added, and nothing else.

use super::{Record, Report};
use crate::{
    model::{Diagnosis, Escaped, Exit, Note, Outcome, Pid, Signal},
    os::users,
    select::Process,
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
    warnings: Vec<&'a Note>,
    error: Option<&'a Note>,
}

#[derive(Serialize)]
struct Entry<T> {
    pid: Pid,
    name: String,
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

fn entries<'a, T>(show_args: bool, all: impl Iterator<Item = (&'a Process, T)>) -> Vec<Entry<T>> {
    let mut entries = Vec::from_iter(all.map(|(process, rest)| {
        Entry {
            pid: process.pid(),
            name: process.name().to_string(),
            rest,
            command: process
                .command
                .as_ref()
                .ok()
                .filter(|_| show_args)
                .map(|command| Escaped(&command.joined()).to_string()),
        }
    }));
    entries.sort_by_key(|entry| entry.pid);
    entries
}

pub fn render(report: &Report, exit: Exit) -> String {
    let (elapsed, show_args, mut names) =
        (report.elapsed(), report.output.show_args, users::Names::default());
    let ppid = |process: &Process| process.stat.parent.map_or(0, Pid::get);
    let unseen = report.unseen_records();
    let targets = report.targets.iter().chain(&unseen).map(|record: &Record| {
        let target = Target {
            ppid: ppid(&record.process),
            user: names.of(record.process.status.uid).into(),
            role: if record.matched { "match" } else { "child" },
            outcome: record.fate.map_or("running", Outcome::name),
            signals: &record.signals,
            elapsed_ms: record.ended.unwrap_or(elapsed).as_millis(),
            diagnosis: record.diagnosis.as_ref().filter(|_| record.fate != Some(Outcome::Stopped)),
        };
        (&*record.process, target)
    });
    let mut warnings = Vec::from_iter(&report.warnings);
    warnings.sort_by_key(|warning| warning.pid);
    let document = Document {
        schema: 1,
        outcome: report.worst(&[]).unwrap_or(Outcome::Error).name(),
        exit_code: exit.code(),
        elapsed_ms: elapsed.as_millis(),
        processes: entries(show_args, targets),
        spared: entries(
            show_args,
            report.spared.iter().map(|(process, reason)| (&**process, Spared { reason: reason.name() })),
        ),
        newcomers: entries(
            show_args,
            report.newcomers.iter().map(|process| (&**process, Newcomer { ppid: ppid(process) })),
        ),
        warnings,
        error: report.error.as_ref().map(|error| &error.note),
    };
    serde_json::to_string(&document).expect("it holds only strings and numbers") + "\n"
}
