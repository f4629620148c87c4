//! Pid files, and when not to believe them.

use super::matching::Suspect;
use crate::{
    model::{Code, Escaped, Fact, Fault, Note, Pid, Problem, Process, Selector, duration},
    observe::{
        context::Context,
        pinned::{Pinned, inspect},
    },
    os::{Reader, SmallFile, System},
};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

/// Allows for file systems with coarse times, and for a script that writes the file first.
const SLACK: Duration = Duration::from_secs(2);

/// A pid file that holds a PID.
pub struct Pidfile {
    first: Pid,
    /// The other lines, if all are numbers and there is a model. They may be PIDs, or a port and a time.
    further: Vec<Pid>,
    /// What those are compared with: the process of the first line, if it is to be believed.
    model: Option<Pinned>,
    path: PathBuf,
    file: SmallFile,
    /// Whether another selector would reject a process that anyone has put into the file.
    is_confirmed: bool,
}

impl Pidfile {
    /// Returns `None` for a file that is missing or empty.
    pub fn read(
        context: &Context,
        path: &Path,
        warnings: &mut Vec<Note>,
    ) -> Result<Option<Pidfile>, Problem> {
        let reader = context.reader;
        let name = Escaped::of(path);
        let unusable = |fault| {
            let mut problem = Problem::unknown(format_args!("use the pid file {name}"), &fault);
            problem.note.code = Code::Pidfile;
            problem
        };
        let owned = path.to_owned();
        let file = reader.one("its content", move |system| {
            system.small_file(&owned, Selector::PIDFILE_SIZE_LIMIT)
        });
        let Some(file) = file.map_err(unusable)? else {
            return Ok(None);
        };
        let pids = parse(&file.content).map_err(|cause| unusable(Fault::Failed(cause)))?;
        let Some((&first, further)) = pids.split_first() else {
            let message = format!("the pid file {name} is empty");
            warnings.push(Note::new(Code::Pidfile, message));
            return Ok(None);
        };
        if file.ahead > SLACK {
            let message = format!(
                "the time of {name} is {} in the future, so a reused PID would not be noticed",
                duration::show(file.ahead)
            );
            warnings.push(Note::new(Code::Pidfile, message));
        }
        let mut pidfile = Pidfile {
            first,
            further: Vec::new(),
            model: None,
            path: path.into(),
            file,
            is_confirmed: context.scope.query.can_confirm_a_pidfile(),
        };
        if !further.is_empty() {
            let process = inspect(reader, &[first], true).remove(0);
            match process.map_err(unusable)? {
                Some(process) if pidfile.stale(reader, &process).is_some() => {}
                Some(process) => {
                    pidfile.model = Some(process);
                    pidfile.further = further.to_vec();
                }
                None => warnings.extend(pidfile.outlived(reader, further)),
            }
        }
        Ok(Some(pidfile))
    }

    /// The PIDs that may be matches.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        [self.first].into_iter().chain(self.further.iter().copied())
    }

    /// Whether `vouches_for` takes the processes' arguments.
    pub fn needs_commands(&self) -> bool {
        self.model.is_some()
    }

    /// Whether the file was written for this process. A doubt about the first line is a `refusal`.
    fn vouches_for(
        &self,
        reader: &Reader,
        process: &Process,
        refusal: &mut Option<Note>,
    ) -> Fact<bool> {
        if process.pid == self.first {
            if let Some(stale) = self.stale(reader, process) {
                refusal.get_or_insert(stale);
                return Ok(false);
            }
        } else if !self.is_like_the_first(process)? || self.stale(reader, process).is_some() {
            return Ok(false);
        }
        if let Some(untrusted) = self.untrusted(process, reader.own_user()) {
            refusal.get_or_insert(untrusted);
        }
        Ok(true)
    }

    fn is_like_the_first(&self, process: &Process) -> Fact<bool> {
        let Some(model) = &self.model else {
            return Ok(false);
        };
        Ok(self.further.contains(&process.pid)
            && model.status.uid == process.status.uid
            && model.exe == process.exe
            && model.program() == process.program()
            && model.script()? == process.script()?)
    }

    /// With the first process gone, nothing shows whether another line names the service.
    fn outlived(&self, reader: &Reader, further: &[Pid]) -> Option<Note> {
        let further = inspect(reader, further, false);
        let mut live = further.into_iter().flatten().flatten();
        let other = live.find(|other| self.stale(reader, other).is_none())?;
        let message = format!(
            "the first process in {} is gone, but a later line names {other}; \
             use --pid {} if that is the service",
            Escaped::of(&self.path),
            other.pid,
        );
        Some(Note::new(Code::Pidfile, message).about(other.pid))
    }

    /// Why `process` does not seem to be one that the file was written for.
    fn stale(&self, reader: &Reader, process: &Process) -> Option<Note> {
        let later = self.file.age.saturating_sub(process.age);
        if later <= SLACK || self.is_kept_open_by(reader, process) {
            return None;
        }
        let message = format!(
            "{process} seems to have started {} after {} was written: either its PID has been \
             reused, or the clock has been set since; use --pid {} if this is the service, \
             and remove the file if not",
            duration::show(later),
            Escaped::of(&self.path),
            process.pid,
        );
        Some(Note::new(Code::StalePidfile, message).about(process.pid))
    }

    /// Many daemons keep the file open, to hold a lock on it.
    fn is_kept_open_by(&self, reader: &Reader, process: &Process) -> bool {
        let file = self.file.id;
        let has_it_open = move |system: &dyn System, pid| system.has_file_open(pid, file);
        reader.about("its descriptors", process.pid, has_it_open) == Ok(true)
    }

    /// Why someone else may have chosen this PID.
    fn untrusted(&self, process: &Process, own_user: u32) -> Option<Note> {
        let trusted = [0, own_user, process.status.uid];
        let why = if self.file.world_writable && !self.is_confirmed {
            "anyone may write to it; run chmod o-w on it, or add PATTERN, --name, --exe or --port"
                .into()
        } else {
            let owner = self.file.owners.iter().find(|it| !trusted.contains(it))?;
            format!(
                "it or a link to it belongs to user {owner}, who is not root, you or the user of \
                 {process}"
            )
        };
        let message = format!(
            "not trusting {}: {why}; if {process} is the service, use --pid {}",
            Escaped::of(&self.path),
            process.pid
        );
        Some(Note::new(Code::UntrustedPidfile, message).about(process.pid))
    }
}

/// Keeps the suspects that a file vouches for, and returns the first reason not to believe one.
pub fn check(reader: &Reader, pidfiles: &[Pidfile], suspects: &mut Vec<Suspect>) -> Option<Note> {
    let mut refusal = None;
    suspects.retain_mut(|suspect| {
        let mut is_kept = false;
        for pidfile in pidfiles {
            match pidfile.vouches_for(reader, &suspect.pinned, &mut refusal) {
                Ok(vouches) => is_kept |= vouches,
                Err(Fault::Gone) => {}
                Err(fault) => {
                    suspect.matches = Err(fault);
                    is_kept = true;
                }
            }
        }
        is_kept
    });
    refusal
}

/// The PID on the first line, and the other lines' too if all are numbers.
/// The error does not quote the line: the file may be a secret that was named by mistake.
fn parse(content: &[u8]) -> Result<Vec<Pid>, String> {
    let text = String::from_utf8_lossy(content);
    let mut lines = text
        .split(['\n', '\r'])
        .map(|line| line.trim_matches(|c: char| c.is_whitespace() || "\0\u{feff}".contains(c)))
        .filter(|line| !line.is_empty());
    let Some(line) = lines.next() else {
        return Ok(Vec::new());
    };
    let cause = match line.parse() {
        // In UTF-16 a line would end in the middle of a character.
        _ if matches!(content, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => {
            "is in UTF-16, not plain text"
        }
        Ok(pid) if pid <= Pid::HIGHEST => {
            let mut pids = vec![pid];
            let is_number = |line: &str| line.bytes().all(|byte| byte.is_ascii_digit());
            if lines.clone().all(is_number) {
                pids.extend(lines.filter_map(|line| line.parse::<Pid>().ok()));
            }
            return Ok(pids);
        }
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
            let pids = parse(format!("{before}{pid}{after}").as_bytes()).unwrap();
            prop_assert_eq!(pids.first().copied(), Pid::new(pid));
        }

        #[test]
        fn a_line_is_a_pid_only_if_it_is_a_number_in_range(
            number in prop_oneof![0..3, 4_194_303..4_194_307, 0..9_000_000],
            junk in prop::option::of("[a-zA-Z.,:=-]{1,3}[0-9]{0,3}| [0-9]{1,3}"),
        ) {
            let line = format!("{number}{}", junk.as_deref().unwrap_or_default());
            if junk.is_none() && (1..=4_194_304).contains(&number) {
                prop_assert_eq!(parse(line.as_bytes()), Ok(Vec::from_iter(Pid::new(number))));
            } else {
                prop_assert!(parse(line.as_bytes()).is_err());
            }
        }
    }
}
