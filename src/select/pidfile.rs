//! Pid files, and when not to believe them.

use crate::{
    model::{Escaped, Fault, Note, Pid, Problem, Process, duration},
    os::{Reader, SmallFile},
};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub const SIZE_LIMIT: u64 = 4096;

/// Allows for file systems with coarse times, and for a script that writes the file first.
const SLACK: Duration = Duration::from_secs(2);

/// A pid file that holds a PID.
pub struct Pidfile {
    pub pid: Pid,
    path: PathBuf,
    file: SmallFile,
}

impl Pidfile {
    /// `None` for a file that is missing or empty.
    pub fn read(
        reader: &Reader,
        path: &Path,
        warnings: &mut Vec<Note>,
    ) -> Result<Option<Pidfile>, Problem> {
        let unusable = |fault| {
            let problem = Problem::unknown(
                format_args!("use the pid file {}", Escaped::of(path)),
                &fault,
            );
            Note {
                code: "pidfile",
                ..problem.note
            }
            .means(problem.outcome)
        };
        let owned = path.to_owned();
        let file = reader.one("its content", move |procs| {
            procs.small_file(&owned, SIZE_LIMIT)
        });
        let Some(file) = file.map_err(unusable)? else {
            return Ok(None);
        };
        let pid = parse(&file.content).map_err(|cause| unusable(Fault::Failed(cause)))?;
        if pid.is_none() {
            warnings.push(Note::new(
                "pidfile",
                format!("the pid file {} is empty", Escaped::of(path)),
            ));
        }
        Ok(pid.map(|pid| Pidfile {
            pid,
            path: path.into(),
            file,
        }))
    }

    /// Why `process` cannot be the one that the file was written for.
    pub fn stale(&self, process: &Process) -> Option<Note> {
        let later = self.file.age.saturating_sub(process.age);
        if later <= SLACK {
            return None;
        }
        let message = format!(
            "{process} started {} after {} was written, so its PID has been reused; \
             remove the file, or use --pid if this is the service",
            duration::show(later),
            Escaped::of(&self.path),
        );
        Some(Note::new("stale_pidfile", message).about(self.pid))
    }

    /// Why someone else may have chosen this PID.
    pub fn untrusted(&self, process: &Process, own_user: u32) -> Option<Note> {
        let trusted = [0, own_user, process.status.uid];
        let why = if self.file.world_writable {
            "anyone may write to it; run chmod o-w on it".into()
        } else {
            let owner = self
                .file
                .owners
                .iter()
                .find(|owner| !trusted.contains(owner))?;
            format!(
                "its owner, user {owner}, is not root, you or the user of {process}; \
                 check it and use --pid"
            )
        };
        let message = format!("not trusting {}: {why}", Escaped::of(&self.path));
        Some(Note::new("untrusted_pidfile", message).about(self.pid))
    }
}

/// The error does not quote the line: the file may be a secret that was named by mistake.
fn parse(content: &[u8]) -> Result<Option<Pid>, String> {
    let text = String::from_utf8_lossy(content);
    let mut lines = text
        .split(['\n', '\r'])
        .map(|line| line.trim_matches(|c: char| c.is_whitespace() || "\0\u{feff}".contains(c)));
    let Some(line) = lines.find(|line| !line.is_empty()) else {
        return Ok(None);
    };
    let cause = match line.parse() {
        // In UTF-16 a line would end in the middle of a character.
        _ if [b"\xff\xfe", b"\xfe\xff"]
            .iter()
            .any(|mark| content.starts_with(*mark)) =>
        {
            "is in UTF-16, not plain text"
        }
        Ok(pid) if pid <= Pid::HIGHEST => return Ok(Some(pid)),
        _ if line.split_whitespace().count() > 1 => "has more than one word",
        _ if line.parse::<i128>().is_ok() => "is out of range",
        _ => "is not a whole number",
    };
    Err(format!(
        "its first line {cause}; it should hold one PID from 1 to {}",
        Pid::HIGHEST
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::model::seeded(512))]

        #[test]
        fn a_pid_round_trips(
            pid in 1..=4_194_304,
            before in "\u{feff}?[ \t\r\n]*",
            after in "[ \t\0]*(\r?\n.*)?",
        ) {
            prop_assert_eq!(parse(format!("{before}{pid}{after}").as_bytes()), Ok(Pid::new(pid)));
        }

        #[test]
        fn a_line_is_a_pid_only_if_it_is_a_number_in_range(
            number in prop_oneof![0..3, 4_194_303..4_194_307, 0..9_000_000],
            junk in prop::option::of("[a-zA-Z.,:=-]{1,3}[0-9]{0,3}| [0-9]{1,3}"),
        ) {
            let line = format!("{number}{}", junk.as_deref().unwrap_or_default());
            if junk.is_none() && (1..=4_194_304).contains(&number) {
                prop_assert_eq!(parse(line.as_bytes()), Ok(Pid::new(number)));
            } else {
                prop_assert!(parse(line.as_bytes()).is_err());
            }
        }
    }
}
