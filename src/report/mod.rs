//! What has happened so far, and telling it: in words on stderr, and as a result on stdout.

mod console;
mod json;
mod narrate;
mod summary;
mod table;

pub use console::{Volume, write_stderr, write_stdout};

use crate::{
    model::{Diagnosis, Exit, Id, Note, Outcome, Problem, Signal},
    os::{terminal, threads},
    select::{Process, Reason},
};
use console::{Console, Tone};
use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Nothing,
    Json,
    Table,
    Pids,
}

#[derive(Clone, Copy, Debug)]
pub struct Output {
    /// What goes to stdout.
    pub format: Format,
    pub show_args: bool,
    pub volume: Volume,
    /// Whether a terminal may get a line that is redrawn.
    pub live: bool,
}

/// One target's story.
pub struct Record {
    pub process: Arc<Process>,
    pub above: Option<Id>,
    pub matched: bool,
    pub signals: Vec<Signal>,
    pub ended: Option<Duration>,
    /// `None` while it is simply running.
    pub fate: Option<Outcome>,
    pub diagnosis: Option<Diagnosis>,
}

impl Record {
    pub fn new(process: Arc<Process>, above: Option<Id>, matched: bool, denied: bool) -> Record {
        let fate = denied.then_some(Outcome::Denied);
        Record { process, above, matched, signals: Vec::new(), ended: None, fate, diagnosis: None }
    }

    pub fn last_graceful(&self) -> Option<Signal> {
        let before_dump = self.diagnosis.as_ref().map(|earlier| earlier.signal);
        before_dump.unwrap_or_else(|| self.signals.last().copied().filter(|&signal| signal != Signal::KILL))
    }
}

pub struct Report {
    pub targets: Vec<Record>,
    /// They may be targets, but too little of them can be seen.
    pub unseen: Vec<Arc<Process>>,
    pub spared: Vec<(Arc<Process>, Reason)>,
    pub newcomers: Vec<Arc<Process>>,
    /// Whether the command is about sending signals, so that lacking the right to matters.
    pub signals: bool,
    output: Output,
    console: Console,
    began: Instant,
    outcomes: BTreeSet<Outcome>,
    warnings: Vec<Note>,
    error: Option<Problem>,
    interruption: Option<Signal>,
    narration: narrate::State,
}

impl Report {
    pub fn new(output: Output) -> Report {
        Report {
            targets: Vec::new(),
            unseen: Vec::new(),
            spared: Vec::new(),
            newcomers: Vec::new(),
            signals: true,
            output,
            console: Console::new(output.volume, output.live),
            began: Instant::now(),
            outcomes: BTreeSet::new(),
            warnings: Vec::new(),
            error: None,
            interruption: None,
            narration: narrate::State::default(),
        }
    }

    pub fn shows_args(&self) -> bool {
        self.output.show_args
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn live(&self) -> impl Iterator<Item = (Id, &Record)> {
        self.targets.iter().enumerate().filter(|(_, record)| record.ended.is_none())
    }

    /// How many live targets may be signalled.
    pub fn in_reach(&self) -> usize {
        self.live().filter(|(_, record)| record.fate != Some(Outcome::Denied)).count()
    }

    /// Notes that an outcome applies.
    pub fn applies(&mut self, outcome: Outcome) {
        self.outcomes.insert(outcome);
    }

    /// The worst refusal or error is the report's `error`. All other problems are warnings.
    pub fn problem(&mut self, problem: Problem) {
        self.applies(problem.outcome);
        let worse = problem.outcome >= Outcome::Refused
            && self.error.as_ref().is_none_or(|error| problem.outcome > error.outcome);
        let lesser = if worse { self.error.replace(problem) } else { Some(problem) };
        lesser.into_iter().for_each(|problem| self.warn(problem.note));
    }

    pub fn interrupt(&mut self, signal: Signal) {
        self.interruption.get_or_insert(signal);
        self.applies(Outcome::Interrupted);
    }

    pub fn interrupted(&self) -> bool {
        self.interruption.is_some()
    }

    /// The highest outcome that applies and is not in `except`.
    pub fn worst(&self, except: &[Outcome]) -> Option<Outcome> {
        let fates = self.targets.iter().filter_map(|record| record.fate);
        fates.chain(self.outcomes.iter().copied()).filter(|outcome| !except.contains(outcome)).max()
    }

    /// Says how it ended, writes the result, and returns the way to exit. Outcomes in `ok` exit 0.
    pub fn finish(mut self, ok: &[Outcome]) -> Exit {
        let failure = self.worst(ok).map_or(0, Outcome::code);
        let exit = self.interruption.map_or(Exit::Code(failure), Exit::Signal);
        self.summarise();
        self.console.close();
        let result = match self.output.format {
            Format::Nothing => String::new(),
            Format::Json => json::render(&self, exit),
            Format::Table => self
                .table(true, terminal::width(io::stdout()).filter(|_| self.output.volume < Volume::Verbose)),
            Format::Pids => table::pids(&self),
        };
        if self.interrupted() {
            // Whoever interrupts does not want to wait for a stalled reader.
            let (sender, written) = mpsc::channel();
            threads::detach(move || drop(sender.send(write_stdout(result.as_bytes()))));
            let _ = written.recv_timeout(console::STALL);
        } else if let Err(error) = write_stdout(result.as_bytes()) {
            self.console.say(Volume::Quiet, Tone::Bad, "error", format!("cannot write the result: {error}"));
            self.console.close();
            return Exit::Code(Outcome::Error.code());
        }
        exit
    }
}
