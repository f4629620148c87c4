//! The signs that work was lost, in words, and what to do about each.

use super::Report;
use crate::{
    job::{Target, Verdict},
    model::{Code, Concern, Exit, Note, Signal, TargetId, Volume},
    programs::kinds::is_among,
};

impl Report<'_> {
    /// There is one note for each concern and target.
    pub(super) fn concern_notes(&self, verdict: &Verdict) -> Vec<Note> {
        let note = |&(concern, id): &(Concern, TargetId)| {
            let process = &self.job.targets()[id].process;
            let mut what = self.what_happened(concern, &[id], &process.to_string());
            if concern == Concern::RequestsCut {
                what += &format!(" by the stop of {process}");
            }
            let message = format!("{what}; {}", self.remedy(concern, id));
            Note::new(Code::Concern(concern), message).about(process.pid)
        };
        verdict.concerns.iter().map(note).collect()
    }

    /// Puts all the concerns in one sentence, with the remedy for the most telling, and the volume at which
    /// to show that. `named` are the targets that the line has named already.
    pub(super) fn concerns(
        &self,
        verdict: &Verdict,
        named: &[TargetId],
    ) -> Option<(Volume, String)> {
        let &(first, first_id) = verdict.concerns.first()?;
        let mut clauses = Vec::new();
        for group in verdict.concerns.chunk_by(|a, b| a.0 == b.0) {
            let ids = Vec::from_iter(group.iter().map(|&(_, id)| id));
            let who = match ids[..] {
                [_] if ids == named => "it".into(),
                _ if ids == named => "they".into(),
                _ => self.name_targets(&ids),
            };
            clauses.push(self.what_happened(group[0].0, &ids, &who));
        }
        let volume = match first {
            Concern::NoHandler => Volume::Normal,
            _ => Volume::Quiet,
        };
        let remedy = self.remedy(first, first_id);
        Some((volume, format!("{}; {remedy}", clauses.join(", and "))))
    }

    fn what_happened(&self, concern: Concern, ids: &[TargetId], who: &str) -> String {
        let first = &self.job.targets()[ids[0]];
        match (concern, first.exit) {
            (Concern::RequestsCut, _) => match self.job.requests().map_or(0, |all| all.cut) {
                1 => "about 1 request was cut".into(),
                cut => format!("about {cut} requests were cut"),
            },
            (Concern::Killed, _) => format!("{who} died of a KILL that gracestop did not send"),
            (Concern::CodeRewritten, _) => {
                format!("{who} ran from a jar that had been written over")
            }
            (Concern::Crashed, Some(exit)) if ids.len() == 1 => format!("{who} crashed ({exit})"),
            (Concern::Crashed, _) => format!("{who} crashed"),
            (Concern::LastCall, _) => {
                format!("{who} ended only on a signal of its own, near the deadline")
            }
            (Concern::NoHandler, _) => {
                format!("{who} had no handler for {}", self.signal_of(first))
            }
        }
    }

    fn remedy(&self, concern: Concern, id: TargetId) -> String {
        match concern {
            Concern::RequestsCut => self.way_to_save_requests(&self.job.targets()[id]),
            Concern::Killed => self.likely_killer(&self.job.targets()[id]),
            Concern::Crashed => "its log may say why".into(),
            Concern::CodeRewritten => {
                "put a new jar in place with mv, or under a path of its own".into()
            }
            Concern::LastCall => {
                "raise -t if its master was waiting for it, or else use --signal-all".into()
            }
            Concern::NoHandler if self.job.manager.was_asked() => {
                "if it has work to finish, give it one, or use --drain".into()
            }
            Concern::NoHandler => {
                "if it has work to finish, give it one, or choose another signal with -s".into()
            }
        }
    }

    /// The kernel does not say who has sent a KILL.
    fn likely_killer(&self, victim: &Target) -> String {
        let master = victim.above.map(|id| &self.job.targets()[id]);
        match master.filter(|it| !it.process.is_wrapper()) {
            Some(master) => {
                let advice = self
                    .better_signal(master)
                    .unwrap_or("see in its settings how long it waits for its workers");
                format!(
                    "its master, {}, is the likely sender; {advice}",
                    master.process
                )
            }
            None if self.job.manager.was_asked() => {
                "its manager is the likely sender; raise the manager's time limit for a stop".into()
            }
            None => "something else has stopped it too, or memory ran out".into(),
        }
    }

    /// TERM is the fast shutdown of these servers.
    fn better_signal(&self, server: &Target) -> Option<&'static str> {
        let runs = |program| is_among(&[program], server.process.program());
        if self.signal_of(server) == Signal::QUIT || self.job.manager.was_asked() {
            None
        } else if runs("nginx") {
            Some("nginx finishes its requests on -s QUIT")
        } else if runs("php-fpm") {
            Some("php-fpm finishes its requests on -s QUIT, if its process_control_timeout is set")
        } else {
            None
        }
    }

    fn way_to_save_requests(&self, server: &Target) -> String {
        let signal = self.signal_of(server);
        let have_all_crossed = self.job.requests().is_some_and(|it| it.crossed == it.cut);
        let mut targets = self.job.targets().iter();
        if self.job.drain.last_answers.stranded() > 0 {
            "a client had pipelined requests behind its last answer, and has to send those again"
                .into()
        } else if have_all_crossed && self.job.drain.limit.is_some() {
            "each crossed the close of a kept connection, so let its client retry, or wait for such connections with --drain-idle".into()
        } else if signal == Signal::KILL {
            "ask with TERM before KILL".into()
        } else if targets.any(|(_, target)| target.was_killed()) {
            "give it more time with -t".into()
        } else if self.job.drain.is_finished {
            format!("raise --drain-idle, or make it finish its requests on {signal}")
        } else if self.job.drain.limit.is_some() {
            format!("see what has kept the drain, or make it finish its requests on {signal}")
        } else if let Some(advice) = self.better_signal(server) {
            advice.into()
        } else if server.jars.is_spring_boot {
            "in Spring Boot, set server.shutdown=graceful, and \
             spring.lifecycle.timeout-per-shutdown-phase above the longest request"
                .into()
        } else if self.job.plan.is_run() {
            format!("make it finish its requests on {signal}, or drain it first with --pre-stop")
        } else {
            format!("make it finish its requests on {signal}, or use --drain")
        }
    }

    /// A worker gets its signal from its master, and that is taken to be the first of the stop.
    fn signal_of(&self, target: &Target) -> Signal {
        let first_step = self.job.ladder.schedule.steps.first();
        let first = first_step.map_or(Signal::KILL, |step| step.signal);
        let first = match (first, target.exit) {
            (Signal::NONE, Some(Exit::Signal(signal))) if signal != Signal::KILL => signal,
            (Signal::NONE, _) => Signal::TERM,
            (signal, _) => signal,
        };
        target.last_graceful_signal().unwrap_or(first)
    }
}
