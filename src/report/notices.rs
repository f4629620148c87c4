//! Telling each step as it happens. A log gets the same few lines however many targets there are.

use super::{
    Record, Report, Volume,
    console::{Status, Tone},
};
use crate::{
    ladder::{Phase, SendReason},
    model::{Escaped, Id, Note, Signal, duration},
    os::terminal,
    select::{Process, Reason},
};
use std::{collections::BTreeMap, io, path::Path, sync::Arc, time::Duration};

/// How many lines of one kind are printed without `-v`.
pub const FEW: usize = 3;

#[derive(Default)]
pub struct State {
    status: Option<Status>,
    /// How many lines of each kind there were to print.
    pub kinds: BTreeMap<&'static str, usize>,
}

impl Report {
    fn label(&self, process: &Process) -> String {
        match &process.command {
            Ok(command) if self.output.show_args => format!("{process} [{}]", Escaped(&command.joined())),
            _ => process.to_string(),
        }
    }

    /// `java (812)`, `java (812) and tee (813)`, or `java (812) and 7 more`.
    pub(super) fn name_some<'a>(&self, mut processes: impl Iterator<Item = &'a Process>) -> String {
        match (processes.next(), processes.next(), processes.count()) {
            (None, ..) => "nobody".into(),
            (Some(only), None, _) => self.label(only),
            (Some(first), Some(second), 0) => format!("{} and {}", self.label(first), self.label(second)),
            (Some(first), _, more) => format!("{} and {} more", self.label(first), more + 1),
        }
    }

    pub fn name_targets(&self, ids: &[Id]) -> String {
        self.name_some(ids.iter().map(|&id| &*self.targets[id].process))
    }

    pub fn name_live(&self) -> String {
        self.name_some(self.live().map(|(_, record)| &*record.process))
    }

    /// Counts a line of some kind, and gives the volume from which it is worth printing.
    fn one_of(&mut self, kind: &'static str, volume: Volume) -> Volume {
        let count = self.narration.kinds.entry(kind).or_default();
        *count += 1;
        if *count <= FEW { volume } else { Volume::Verbose }
    }

    pub fn tell(&mut self, text: String) {
        self.console.tell(Volume::Normal, text);
    }

    fn detail(&mut self, text: impl FnOnce(&Report) -> String) {
        if self.console.is_at(Volume::Verbose) {
            let text = format!("[{:.3}s] {}", self.elapsed().as_secs_f64(), text(self));
            self.console.tell(Volume::Verbose, text);
        }
    }

    pub fn warn(&mut self, note: Note) {
        let volume = self.one_of(note.code, Volume::Quiet);
        self.console.say(
            volume,
            Tone::Mixed,
            if note.code == "hint" { "hint" } else { "warning" },
            note.message.clone(),
        );
        self.warnings.push(note);
    }

    pub fn add(&mut self, record: Record) {
        let role = if record.matched { "matches" } else { "is a descendant" };
        self.detail(|report| format!("{} {role}", report.label(&record.process)));
        self.targets.push(record);
    }

    pub fn spare(&mut self, spared: Vec<(Arc<Process>, Reason)>) {
        for (process, reason) in &spared {
            self.detail(|report| format!("{} is spared: {}", report.label(process), reason.meaning()));
        }
        self.spared = spared;
    }

    /// False if that was known already.
    pub fn exited(&mut self, id: Id) -> bool {
        let news = self.targets[id].ended.is_none();
        if news {
            self.targets[id].ended = Some(self.elapsed());
            self.detail(|report| format!("{} is gone", report.targets[id].process));
        }
        news
    }

    pub fn sent(&mut self, signal: Signal, to: &[Id], occasion: SendReason, phase: Option<Phase>) {
        for &id in to {
            self.targets[id].signals.extend((occasion != SendReason::Aid).then_some(signal));
            self.detail(|report| format!("{signal} to {}", report.targets[id].process));
        }
        match occasion {
            SendReason::Step if signal == Signal::KILL => {
                let killed: Vec<Id> = to.iter().rev().copied().collect();
                self.tell(format!("sent KILL to {}", self.name_targets(&killed)));
                killed.into_iter().for_each(|id| self.explain(id));
            }
            SendReason::Step => {
                let ending = phase.and_then(|phase| Some((ending(phase)?, phase.wait)));
                let ending = ending
                    .map(|(event, wait)| format!("; {event} in {}", duration::show(wait)))
                    .unwrap_or_default();
                self.tell(format!("sent {signal} to {}{ending}", self.name_targets(to)));
            }
            SendReason::LastCall if !to.is_empty() => {
                let message = format!(
                    "last call: sent {signal} to {}; --signal-all asks workers at once",
                    self.name_targets(to)
                );
                match self.narration.kinds.contains_key("last_call") {
                    false => self.warn(Note::new("last_call", message)),
                    true => self.detail(|_| message),
                }
            }
            _ => {}
        }
    }

    /// Prints a target's diagnosis.
    pub(super) fn explain(&mut self, id: Id) {
        if let Record { process, diagnosis: Some(diagnosis), .. } = &self.targets[id] {
            let text = format!("{process}: {diagnosis}");
            let volume = self.one_of("diagnosis", Volume::Normal);
            self.console.tell(volume, text);
        }
    }

    pub fn ignored(&mut self, id: Id, signal: Signal) {
        let process = &self.targets[id].process;
        let cause = match signal {
            Signal::INT | Signal::QUIT => " (as when a script starts it with &)",
            Signal::HUP => " (as under nohup)",
            _ => "",
        };
        let message = format!("{process} ignores {signal}{cause}; choose another signal with -s");
        self.warn(Note::new("signal_ignored", message).about(process.pid()));
    }

    pub fn dumped(&mut self, id: Id, stdout: Option<&Path>) {
        self.targets[id].signals.push(Signal::QUIT);
        let place = stdout.map_or("its stdout".into(), |path| format!("its stdout, {}", Escaped::of(path)));
        let process = &self.targets[id].process;
        let message = format!("sent QUIT to {process}: its thread dump goes to {place}");
        self.warn(Note::new("thread_dump", message).about(process.pid()));
    }

    pub fn hook_starts(&mut self, name: &str) {
        self.waiting(None);
        self.tell(format!("running the {name} hook"));
        // The hook writes to stderr too, and should come after this line.
        self.console.flush(Duration::from_millis(20));
    }

    /// Feeds the live line, or the heartbeat in a log.
    pub fn waiting(&mut self, phase: Option<Phase>) {
        let status = phase.filter(|_| self.console.is_at(Volume::Normal)).map(|phase| Status {
            text: format!(
                "waiting for {}{}",
                self.name_live(),
                phase.sent.map(|signal| format!(" after {signal}")).unwrap_or_default()
            ),
            countdown: ending(phase).zip(self.began.checked_add(phase.ends)),
        });
        if status != self.narration.status {
            self.narration.status.clone_from(&status);
            self.console.status(status);
        }
    }

    /// Shows the targets on stderr, for `--dry-run`.
    pub fn show_targets(&mut self) {
        let table = self.table(self.output.show_args, terminal::width(io::stderr()));
        self.console.write(Volume::Normal, table);
    }

    /// The text that `--confirm` asks with.
    pub fn question(&mut self, plan: &str) -> String {
        self.console.flush(super::console::STALL);
        let count = self.in_reach();
        let these = if count == 1 { "this process".into() } else { format!("these {count} processes") };
        format!("{}\nStop {these} ({plan})? [y/N] ", self.table(true, terminal::width(io::stdin())))
    }
}

/// What happens when the phase is over, if it ever is.
fn ending(phase: Phase) -> Option<String> {
    (phase.wait != duration::FOREVER)
        .then(|| phase.next.map_or("giving up".into(), |signal| signal.to_string()))
}
