//! An invented machine, for tests. Its processes take signals, fork and exit on a clock of its own,
//! so the real runtime runs on it, and a stop of 30 s takes a millisecond.

mod calls;
mod checks;
mod clients;
mod control;
mod line;
mod machine;
mod manager;
mod net;
mod procs;
mod talk;

pub use clients::{Client, Fate, PORT};
pub use line::Cue;
pub use machine::{Existence, FakeProcess, Injection, Machine, Reaction};
pub use manager::{FakeManager, Mishap};

use std::sync::{Arc, Mutex, MutexGuard};

/// A `Machine` as `System` and as `Control`. Clones share it.
#[derive(Clone)]
pub struct Fake(Arc<Mutex<Machine>>);

impl Fake {
    pub fn new(machine: Machine) -> Fake {
        Fake(Arc::new(Mutex::new(machine)))
    }

    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        // A guard still acts while a failed assertion unwinds.
        self.0
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}
