//! What has gone wrong so far.

use crate::model::{Note, Problem, Signal};

#[derive(Default)]
pub struct Journal {
    pub warnings: Vec<Note>,
    /// Each of these problems rules out success, but the job goes on.
    pub problems: Vec<Problem>,
    /// The refusal or error that has ended the job early.
    abort: Option<Problem>,
    pub interruption: Option<Signal>,
    /// Every wait fails. A restart that goes back clears this, and its outcome stays what it was.
    pub is_cut_short: bool,
}

impl Journal {
    /// The one that has ended the job comes first.
    pub fn all_problems(&self) -> impl Iterator<Item = &Problem> {
        self.abort.iter().chain(&self.problems)
    }

    pub fn abort(&mut self, problem: Problem) {
        self.abort = Some(problem);
        self.is_cut_short = true;
    }

    pub fn interrupt(&mut self, signal: Signal) {
        self.interruption.get_or_insert(signal);
        self.is_cut_short = true;
    }
}
