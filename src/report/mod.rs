//! Turns a job into text: its notices and summary for stderr, and its result for stdout.
//! Nothing here keeps state, reads a clock or writes.

mod concerns;
mod diagnosis;
mod explanation;
mod json;
mod notices;
mod readiness;
mod restart;
mod summary;
mod table;

use crate::{
    job::{Job, Verdict},
    model::{
        Code, Escaped, Format, Newcomer, Note, Origin, Outcome, Output, Process, Query, TargetId,
        Volume, name_some, shell_word,
    },
};
use anstyle::AnsiColor;

/// How many lines of one kind are printed without `-v`.
const FEW: usize = 3;

pub struct Report<'a> {
    pub job: &'a Job,
    pub query: &'a Query,
    pub output: Output,
    pub colour: bool,
    pub user_name: &'a dyn Fn(u32) -> String,
}

impl Report<'_> {
    /// What goes to stdout. `width` is that of its terminal.
    pub fn result(&self, verdict: &Verdict, width: Option<usize>) -> String {
        match self.output.format {
            Format::Nothing => String::new(),
            Format::Json => self.json(verdict),
            Format::Table if self.output.volume == Volume::Verbose => {
                self.table(true, None) + &self.explanations()
            }
            Format::Table => self.table(true, width) + &self.explanations(),
            Format::Pids => self.pids(verdict),
        }
    }

    fn of_second_try(&self) -> Option<Report<'_>> {
        let job = self.job.second_try.as_ref()?;
        Some(Report { job, ..*self })
    }

    /// The line is empty if the user has asked for less than `volume`.
    fn line(&self, volume: Volume, text: impl std::fmt::Display) -> String {
        if self.output.volume >= volume {
            format!("gracestop: {text}\n")
        } else {
            String::new()
        }
    }

    fn say(&self, text: impl std::fmt::Display) -> String {
        self.line(Volume::Normal, text)
    }

    /// A line with a label, such as `warning`.
    fn labelled(&self, volume: Volume, colour: AnsiColor, label: &str, text: &str) -> String {
        let style = self.colour.then(|| colour.on_default().bold());
        let style = style.unwrap_or_default();
        self.line(volume, format_args!("{style}{label}{style:#}: {text}"))
    }

    /// The last of `warnings`, unless a few of its kind came before it.
    fn last_warning(&self, warnings: &[Note]) -> String {
        let Some((note, earlier)) = warnings.split_last() else {
            return String::new();
        };
        let alike = earlier.iter().filter(|other| other.code == note.code);
        let volume = match alike.take(FEW).count() {
            FEW => Volume::Verbose,
            _ => Volume::Quiet,
        };
        let label = match note.code {
            Code::Hint => "hint",
            _ => "warning",
        };
        self.labelled(volume, AnsiColor::Yellow, label, &note.message)
    }

    /// The diagnoses of the first few of these targets that have one.
    fn diagnoses(&self, ids: &[TargetId]) -> String {
        let targets = ids.iter().map(|&id| &self.job.targets()[id]);
        let diagnosed =
            targets.filter_map(|target| Some((&target.process, target.diagnosis.as_ref()?)));
        let mut lines = String::new();
        for (index, (process, diagnosis)) in diagnosed.enumerate() {
            let volume = match index {
                ..FEW => Volume::Normal,
                _ => Volume::Verbose,
            };
            lines += &self.line(volume, format_args!("{process}: {diagnosis}"));
        }
        lines
    }

    /// The job's warnings, and then those that follow from how it has ended.
    fn all_warnings(&self, verdict: &Verdict) -> Vec<Note> {
        let mut warnings = [&self.job.journal().warnings[..], &verdict.lesser_problems].concat();
        for respawn in &self.job.ending.respawns {
            let (process, advice) = (&respawn.process, advice(&respawn.origin));
            let message = format!("{process} is new and was not signalled; {advice}");
            warnings.push(Note::new(Code::Respawned, message).about(process.pid));
        }
        for Newcomer { process, .. } in &self.job.ending.lookalikes {
            let message = format!(
                "{process} is new and matches, but is not taken for the service; narrow the \
                 selectors, or a later restart may stop it"
            );
            warnings.push(Note::new(Code::Newcomer, message).about(process.pid));
        }
        // After an error, the error is the cause, and not a lack of rights.
        if verdict.error.is_none() {
            for id in self.with_fate(Outcome::Denied) {
                let process = &self.job.targets()[id].process;
                let owner = (self.user_name)(process.status.uid);
                let message =
                    format!("{process} may not be signalled; run as its user, {owner}, or as root");
                warnings.push(Note::new(Code::Denied, message).about(process.pid));
            }
        }
        warnings
    }

    /// The request reads like `supervisord to restart shop`, if the command goes through a manager.
    fn request_to_manager(&self) -> Option<String> {
        let manager = &self.job.manager;
        let service = manager.service()?;
        let (name, action) = (service.manager.name, manager.action?);
        Some(format!("{name} to {action} {service}"))
    }

    fn with_fate(&self, fate: Outcome) -> Vec<TargetId> {
        let targets = self.job.targets().iter();
        let with_it = targets.filter(|(_, target)| self.job.fate(target) == Some(fate));
        with_it.map(|(id, _)| id).collect()
    }

    fn name(&self, process: &Process) -> String {
        match self.shown_command(process) {
            Some(command) => format!("{process} [{command}]"),
            None => process.to_string(),
        }
    }

    fn shown_command(&self, process: &Process) -> Option<String> {
        let command = process.command.as_ref().ok()?;
        (self.output.show_args).then(|| Escaped(&command.joined()).to_string())
    }

    fn name_all<'a>(&self, processes: impl ExactSizeIterator<Item = &'a Process>) -> String {
        name_some(processes.map(|process| self.name(process)))
    }

    fn name_targets(&self, ids: &[TargetId]) -> String {
        self.name_all(ids.iter().map(|&id| &*self.job.targets()[id].process))
    }

    fn name_spared(&self) -> String {
        self.name_all(self.job.spared().iter().map(|it| &*it.process))
    }

    fn name_live(&self) -> String {
        let live = self.job.targets().live();
        self.name_all(live.map(|(_, target)| &*target.process))
    }
}

/// Says what restarted the service, which is the one to stop instead.
fn advice(origin: &Origin) -> String {
    match origin {
        Origin::Manager { name, advice, .. } => format!("{name} has started it: use {advice}"),
        Origin::SystemdUnit(unit) => {
            let unit = shell_word(unit);
            format!(
                "it lives in the systemd unit {unit}: if that restarts it, use systemctl stop {unit}"
            )
        }
        Origin::Parent(parent) => {
            format!("its parent is {parent}: if that restarts it, stop that instead")
        }
        Origin::Unseen => "its parent cannot be seen".into(),
    }
}
