//! What a manager's client has written.

use super::{Escaped, Managed};
use std::fmt;

#[derive(Clone, Debug, Default)]
pub struct Written {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Written {
    /// No client has an exit code for that. The `names` of services are not its own words.
    pub fn is_about_rights(&self, names: &[&str]) -> bool {
        const PHRASES: [&str; 4] = [
            "permission denied",
            "access denied",
            "authentication required",
            "requires authentication",
        ];
        let text = self.lines().join("\n").to_lowercase();
        let is_a_name = |phrase: &str| names.iter().any(|it| it.to_lowercase().contains(phrase));
        PHRASES.iter().any(|it| text.contains(it) && !is_a_name(it))
    }

    /// For a client that has succeeded. It is already escaped.
    pub fn warning(&self, service: &Managed) -> Option<String> {
        let is_marked = |line: &String| line.starts_with("warning:") || line.contains("[WARN]");
        let mut lines = lines_of(&self.stdout);
        lines.retain(is_marked);
        lines.extend(lines_of(&self.stderr));
        if service.entries.iter().any(|entry| entry.is_outdated) {
            // That has had a warning of its own.
            lines.retain(|line| !line.contains("daemon-reload"));
        }
        (!lines.is_empty()).then(|| in_one_line(&lines))
    }

    fn lines(&self) -> Vec<String> {
        [lines_of(&self.stdout), lines_of(&self.stderr)].concat()
    }
}

/// Its last lines, for a client that has failed.
impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.lines();
        match &lines[lines.len().saturating_sub(2)..] {
            [] => f.write_str("it wrote nothing"),
            last => write!(f, "it wrote \"{}\"", in_one_line(last)),
        }
    }
}

fn lines_of(output: &[u8]) -> Vec<String> {
    let output = anstream::adapter::strip_bytes(output).into_vec();
    let text = String::from_utf8_lossy(&output);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(String::from).collect()
}

fn in_one_line(lines: &[String]) -> String {
    Escaped::of(&format!("{:.300}", lines.join(" "))).to_string()
}
