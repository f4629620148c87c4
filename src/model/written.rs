//! What a manager's client has written. It is escaped and cut short before it is shown.

use super::{Escaped, Managed};
use crate::programs::clients::complaints::{self, lines_of};
use std::fmt;

#[derive(Clone, Debug, Default)]
pub struct Written {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Written {
    pub fn is_about_rights(&self, names: &[&str]) -> bool {
        complaints::are_about_rights(&self.lines(), names)
    }

    /// What a client that has succeeded has warned of.
    pub fn warning(&self, service: &Managed) -> Option<String> {
        let lines = complaints::warnings(&self.stdout, &self.stderr, &service.entries);
        (!lines.is_empty()).then(|| in_one_line(&lines))
    }

    fn lines(&self) -> Vec<String> {
        [lines_of(&self.stdout), lines_of(&self.stderr)].concat()
    }
}

/// The last lines are shown, for a client that has failed.
impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.lines();
        match &lines[lines.len().saturating_sub(2)..] {
            [] => f.write_str("it wrote nothing"),
            last => write!(f, "it wrote \"{}\"", in_one_line(last)),
        }
    }
}

fn in_one_line(lines: &[String]) -> String {
    Escaped::of(&format!("{:.300}", lines.join(" "))).to_string()
}

/// Some of what a program has written, without the newlines.
pub type Lines = Vec<Vec<u8>>;
