//! What was seen of a target that has not exited, in words. What was not observed is left out.

use crate::model::{Diagnosis, plural};
use std::{fmt, path::PathBuf};

impl Diagnosis {
    /// The target's stdout, if that is a file that one could read.
    pub fn log(&self) -> Option<&PathBuf> {
        let is_file = |path: &&PathBuf| path.is_absolute() && !path.starts_with("/dev");
        self.stdout.as_ref().filter(is_file)
    }

    /// The target's state and threads, in words.
    pub fn activity(&self) -> String {
        let state = match self.state {
            'R' => "running",
            'S' | 'I' => "sleeping",
            'D' => "in an uninterruptible wait in the kernel",
            'T' | 't' => "suspended",
            'Z' => "its main thread has exited",
            _ => "in an unusual state",
        };
        let threads = plural(self.threads as usize, "thread");
        format!("{state} ({}), {threads}", self.state)
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.activity())?;
        if let Some(signal) = self.signal {
            let blocks = match self.threads {
                ..=1 => "blocks",
                _ => "its main thread blocks",
            };
            let seen = [
                (self.catches, "catches"),
                (self.ignores, "ignores"),
                (self.blocks, blocks),
            ];
            for (is_so, verb) in seen {
                if is_so == Some(true) {
                    write!(f, ", {verb} {signal}")?;
                }
            }
        }
        match self.cpu_ms {
            0 => f.write_str(", used no CPU during the wait")?,
            used => write!(f, ", used {used}ms of CPU during the wait")?,
        }
        match self.listening.as_deref() {
            Some([]) => f.write_str(", listens on no port")?,
            Some([port]) => write!(f, ", still listens on {port}")?,
            Some([port, more @ ..]) => {
                write!(f, ", still listens on {port} and {} more", more.len())?
            }
            None => {}
        }
        if let Some(count) = self.connections {
            write!(f, ", {}", plural(count, "open connection"))?;
        }
        Ok(())
    }
}
