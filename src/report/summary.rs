//! The last lines on stderr.

use super::{Format, Report, Volume, console::Tone, narrate::FEW};
use crate::{
    model::{Id, Note, Outcome, duration},
    os::users,
};

impl Report {
    fn with_fate(&self, fate: Outcome) -> Vec<Id> {
        (0..self.targets.len()).filter(|&id| self.targets[id].fate == Some(fate)).collect()
    }

    pub(super) fn summarise(&mut self) {
        let mut names = users::Names::default();
        // After an error, that is the cause, and not a lack of rights.
        for id in if self.error.is_none() { self.with_fate(Outcome::Denied) } else { Vec::new() } {
            let process = &self.targets[id].process;
            let owner = names.of(process.status.uid);
            let message = format!("{process} may not be signalled; run as its user, {owner}, or as root");
            self.warn(Note::new("denied", message).about(process.pid()));
        }
        self.with_fate(Outcome::Survived).into_iter().for_each(|id| self.explain(id));
        let unprinted: usize = self.narration.kinds.values().map(|count| count.saturating_sub(FEW)).sum();
        if unprinted > 0 && !self.console.is_at(Volume::Verbose) {
            self.console
                .tell(Volume::Quiet, format!("{unprinted} more such lines are left out; -v prints them"));
        }
        if let Some(error) = &self.error {
            self.console.say(Volume::Quiet, Tone::Bad, error.outcome.name(), error.note.message.clone());
        }
        let Some(outcome) = self.worst(&[]) else { return };
        if let Some(text) = self.conclusion(outcome) {
            let (volume, tone) = match outcome {
                Outcome::Stopped | Outcome::Matched => (Volume::Normal, Tone::Good),
                Outcome::Absent | Outcome::Forced => (Volume::Normal, Tone::Mixed),
                _ => (Volume::Quiet, Tone::Bad),
            };
            self.console.say(volume, tone, outcome.name(), text);
        }
    }

    fn conclusion(&self, outcome: Outcome) -> Option<String> {
        let (ids, time) = (self.with_fate(outcome), duration::show(self.elapsed()));
        let those = self.name_targets(&ids);
        let others = match self.with_fate(Outcome::Stopped).len() {
            0 => String::new(),
            stopped => format!("; {stopped} stopped without KILL"),
        };
        Some(match outcome {
            Outcome::Matched | Outcome::Refused | Outcome::Error => return None,
            Outcome::Absent if self.spared.is_empty() || self.output.format == Format::Table => {
                "no target matches".into()
            }
            Outcome::Absent => {
                format!(
                    "no target matches; spared {}",
                    self.name_some(self.spared.iter().map(|(process, _)| &**process))
                )
            }
            Outcome::Stopped => format!("{those} in {time}"),
            Outcome::Forced => format!("killed {those} after {time}{others}"),
            Outcome::Respawned => {
                format!(
                    "the targets are gone, but now there is {}",
                    self.name_some(self.newcomers.iter().map(|process| &**process))
                )
            }
            Outcome::Survived => format!("{those} still running after {time}{others}"),
            Outcome::Denied if ids.is_empty() => format!("the service may be running unseen{others}"),
            Outcome::Denied => format!("{those} still running{others}"),
            Outcome::Interrupted => {
                format!("by {}, with {} still running", self.interruption?, self.name_live())
            }
        })
    }
}
