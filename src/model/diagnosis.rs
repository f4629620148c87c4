use super::{Port, Signal};
use std::fmt;

/// What the kernel showed about a target that had not exited. `None` is what was not observed.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Diagnosis {
    pub state: char,
    pub threads: u32,
    /// The last graceful signal that it was sent. The next three are about this one.
    pub signal: Option<Signal>,
    pub catches: Option<bool>,
    pub ignores: Option<bool>,
    /// In its main thread.
    pub blocks: Option<bool>,
    /// CPU time used since it became a target.
    pub cpu_ms: u64,
    pub listening: Option<Vec<Port>>,
    /// Open TCP connections.
    pub connections: Option<usize>,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: usize, thing: &str| {
            format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
        };
        let state = match self.state {
            'R' => "running",
            'S' | 'I' => "sleeping",
            'D' => "in an uninterruptible wait in the kernel",
            'T' | 't' => "suspended",
            'Z' => "its main thread has exited",
            _ => "in an unusual state",
        };
        write!(
            f,
            "{state} ({}), {}",
            self.state,
            plural(self.threads as usize, "thread")
        )?;
        if let Some(signal) = self.signal {
            let blocks = if self.threads > 1 {
                "its main thread blocks"
            } else {
                "blocks"
            };
            let seen = [
                (self.catches, "catches"),
                (self.ignores, "ignores"),
                (self.blocks, blocks),
            ];
            for (holds, verb) in seen {
                if holds == Some(true) {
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
