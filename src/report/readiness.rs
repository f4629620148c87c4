//! How the wait for readiness has ended.

use super::Report;
use crate::model::{Code, Escaped, Note, Volume, duration, name_some};

/// How many lines of a program's output are shown.
const LAST_LINES: usize = 20;

impl Report<'_> {
    pub(super) fn describe_readiness(&self) -> Option<String> {
        let head = self.job.ready.candidate.life.head.as_ref();
        let stray_bind = self.job.overlap.stray_bind();
        Some(match (self.job.ready.end.as_ref()?, head) {
            (Err(failure), _) if stray_bind.is_some() => {
                format!("{}; {}", failure.cause, stray_bind?)
            }
            (Err(failure), _) if self.was_kept_from_its_port() => format!(
                "{}; connections in TIME_WAIT hold {} for up to a minute, so start it again then; a server that sets SO_REUSEADDR has no such wait",
                failure.cause,
                name_some(self.job.release.in_time_wait.iter())
            ),
            (Ok(time), Some(head)) => format!("{} in {}", self.name(head), duration::show(*time)),
            (Ok(time), None) => format!("every check holds after {}", duration::show(*time)),
            (Err(failure), None) if !self.job.spared().is_empty() => {
                format!("{}; spared {}", failure.cause, self.name_spared())
            }
            (Err(failure), _) => failure.cause.clone(),
        })
    }

    /// Any busy server leaves connections in TIME_WAIT, so they count only if the release speaks of its port.
    fn was_kept_from_its_port(&self) -> bool {
        let release = &self.job.release;
        let output = String::from_utf8_lossy(&release.end_of_log).to_lowercase();
        let says_so = ["already in use", "addrinuse", "connection in use"]
            .iter()
            .any(|it| output.contains(it));
        says_so && !release.in_time_wait.is_empty()
    }

    /// The cause of `not_ready`, for the JSON.
    pub(super) fn readiness_note(&self) -> Option<Note> {
        self.job.ready.end.as_ref()?.as_ref().err()?;
        Some(Note::new(Code::NotReady, self.describe_readiness()?))
    }

    pub(super) fn output_of_failed_check(&self) -> String {
        match self.job.ready.end.as_ref() {
            Some(Err(failure)) => self.last_lines("--ready-cmd wrote", &failure.output),
            _ => String::new(),
        }
    }

    pub(super) fn last_lines(&self, heading: &str, output: &[u8]) -> String {
        let output = output.trim_ascii_end();
        if output.is_empty() {
            return String::new();
        }
        let lines = Vec::from_iter(output.split(|&byte| byte == b'\n'));
        let mut text = self.line(Volume::Quiet, format_args!("{heading}:"));
        for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
            // A stack trace is indented with tabs.
            let parts = line.trim_ascii_end().split(|&byte| byte == b'\t');
            let parts = Vec::from_iter(parts.map(|part| Escaped(part).to_string()));
            text += &self.line(Volume::Quiet, format_args!("| {}", parts.join("    ")));
        }
        text
    }
}
