//! What has gone wrong so far.

use crate::model::{Note, Problem, Signal};

#[derive(Default)]
pub struct Journal {
    warnings: Vec<Note>,
    problems: Vec<Problem>,
    /// The refusal or error that has ended the job early.
    abort: Option<Problem>,
    interruption: Option<Signal>,
    is_cut_short: bool,
}

impl Journal {
    pub fn warnings(&self) -> &[Note] {
        &self.warnings
    }

    /// The one that has ended the job comes first.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.abort.iter().chain(&self.problems)
    }

    pub fn interruption(&self) -> Option<Signal> {
        self.interruption
    }

    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// Returns its index.
    pub fn add_warning(&mut self, note: Note) -> usize {
        self.warnings.push(note);
        self.warnings.len() - 1
    }

    /// The problem rules out success, but the job goes on.
    pub fn add_problem(&mut self, problem: Problem) {
        self.problems.push(problem);
    }

    pub fn abort(&mut self, problem: Problem) {
        self.abort = Some(problem);
        self.cut_short();
    }

    pub fn interrupt(&mut self, signal: Signal) {
        self.interruption.get_or_insert(signal);
        self.cut_short();
    }

    pub fn cut_short(&mut self) {
        self.is_cut_short = true;
    }

    /// The job has something to undo first. Its outcome stays what it was.
    pub fn go_on(&mut self) {
        self.is_cut_short = false;
    }
}
