//! The manager of the invented machine, with one service, `shop`. It is supervisord, runsv or
//! s6-supervise, by the name of its process. Any call of its client can be made to go wrong.

use crate::model::{Call, Pid, Written};

#[derive(Clone, Debug)]
pub struct FakeManager {
    pub pid: Pid,
    pub main: Option<Pid>,
    pub wants_it_up: bool,
    pub(super) starts: usize,
    /// A client that returns once the main process has exited.
    pub(super) waiting: Option<Pid>,
    pub(super) queued: Option<Call>,
    /// How many calls there have been, and which one goes wrong.
    pub calls: usize,
    pub mishap: Option<(usize, Mishap)>,
    pub(super) written: Written,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Fails,
    /// The client fails, though the manager has done its work.
    FailsAfterwards,
    Hangs,
    /// The client does nothing but write this, and exits 0.
    Says(&'static str),
}

impl FakeManager {
    pub fn new(pid: Pid, main: Option<Pid>) -> FakeManager {
        FakeManager {
            pid,
            main,
            wants_it_up: main.is_some(),
            starts: 0,
            waiting: None,
            queued: None,
            calls: 0,
            mishap: None,
            written: Written::default(),
        }
    }

    /// What goes wrong with the next call.
    pub(super) fn count_call(&mut self) -> Option<Mishap> {
        self.calls += 1;
        let (_, mishap) = self.mishap.filter(|&(call, _)| call == self.calls - 1)?;
        Some(mishap)
    }
}
