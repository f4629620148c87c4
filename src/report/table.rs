//! The tree of targets that `list` prints, and what is spared.

use super::Report;
use crate::{
    job::Verdict,
    model::{Escaped, Outcome, Process, TargetId},
};
use std::time::Duration;

/// Deeper targets are indented no further.
const DEEPEST: usize = 12;

impl Report<'_> {
    /// No PID is printed for a selection that `stop` would not act on.
    pub(super) fn pids(&self, verdict: &Verdict) -> String {
        if verdict.outcomes.contains(&Outcome::Refused) {
            return String::new();
        }
        let targets = self.job.targets().iter();
        let mut pids = Vec::from_iter(targets.map(|(_, target)| target.process.pid));
        pids.sort_unstable();
        pids.iter().map(|pid| format!("{pid}\n")).collect()
    }

    /// Lines longer than `width` lose the middle of their command.
    pub(super) fn table(&self, show_args: bool, width: Option<usize>) -> String {
        let command = |process: &Process| match &process.command {
            Ok(command) if show_args && !command.joined().is_empty() => {
                Escaped(&command.joined()).to_string()
            }
            _ => process.label().to_string(),
        };
        let targets = self.in_tree_order().into_iter().map(|(depth, id)| {
            let process = &self.job.targets()[id].process;
            let branch = match depth {
                0 => String::new(),
                _ => "  ".repeat(depth.min(DEEPEST) - 1) + "\\_ ",
            };
            let user = (self.user_name)(process.status.uid);
            [
                process.pid.to_string(),
                user,
                age(process.age),
                process.stat.state.into(),
                branch + &command(process),
            ]
        });
        let row =
            |process: &Process, why: &str| [process.pid.to_string(), why.into(), command(process)];
        let spared = self.job.spared().iter();
        let mut left = Vec::from_iter(spared.map(|it| row(&it.process, it.reason.name())));
        let unreadable = self.job.tracker.unknowns.partly_seen();
        left.extend(unreadable.map(|process| row(process, "unreadable")));
        let header = ["PID", "USER", "AGE", "STATE", "COMMAND"];
        let mut tables = Vec::from_iter(columns(header, targets.collect(), width));
        tables.extend(columns(["PID", "SPARED", "COMMAND"], left, width));
        tables.join("\n")
    }

    /// Each target comes with its depth, right after its parent or its elder sibling's subtree.
    pub(super) fn in_tree_order(&self) -> Vec<(usize, TargetId)> {
        let targets = self.job.targets();
        let mut below = vec![Vec::new(); targets.len()];
        let mut next = Vec::new();
        for (id, target) in targets.iter().rev() {
            match target.above {
                Some(above) => below[above].push(id),
                None => next.push((0, id)),
            }
        }
        let mut order = Vec::new();
        while let Some((depth, id)) = next.pop() {
            order.push((depth, id));
            next.extend(below[id].iter().map(|&child| (depth + 1, child)));
        }
        order
    }
}

fn columns<const N: usize>(
    header: [&str; N],
    mut rows: Vec<[String; N]>,
    width: Option<usize>,
) -> Option<String> {
    if rows.is_empty() {
        return None;
    }
    rows.insert(0, header.map(String::from));
    let width_of = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width_of(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row[..N - 1].iter().zip(widths);
        let start = String::from_iter(cells.map(|(cell, width)| format!("{cell:width$}  ")));
        let room = width.map_or(usize::MAX, |width| {
            width.saturating_sub(start.chars().count()).max(20)
        });
        format!("{start}{}\n", shorten(&row[N - 1], room))
    };
    Some(rows.iter().map(line).collect())
}

/// The program is at the start of a command, and the jar or script often at its end.
fn shorten(text: &str, room: usize) -> String {
    let mut chars = Vec::from_iter(text.chars());
    if chars.len() > room {
        let head = room / 3;
        let tail = room - head - "...".len();
        chars.splice(head..chars.len() - tail, "...".chars());
    }
    String::from_iter(chars)
}

fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}
