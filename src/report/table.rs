//! The tree of targets that `list` prints, and what is spared.

use super::{Record, Report};
use crate::{
    model::{Escaped, Id, Outcome},
    os::users,
    select::Process,
};
use std::{sync::Arc, time::Duration};

/// Deeper targets are indented no further.
const DEEPEST: usize = 12;

/// Nothing for a selection that `stop` would not act on.
pub fn pids(report: &Report) -> String {
    let mut pids = Vec::from_iter(report.targets.iter().map(|record| record.process.pid()));
    pids.retain(|_| !report.outcomes.contains(&Outcome::Refused));
    pids.sort_unstable();
    pids.iter().map(|pid| format!("{pid}\n")).collect()
}

impl Report {
    pub(super) fn unseen_records(&self) -> Vec<Record> {
        self.unseen.iter().map(|process| Record::new(Arc::clone(process), None, true, true)).collect()
    }

    /// Lines longer than `width` lose the middle of their command.
    pub(super) fn table(&self, show_args: bool, width: Option<usize>) -> String {
        let command = |process: &Process| match &process.command {
            Ok(command) if show_args && !command.joined().is_empty() => {
                Escaped(&command.joined()).to_string()
            }
            _ => process.name().to_string(),
        };
        let mut names = users::Names::default();
        let targets = self.in_tree_order().into_iter().map(|(depth, id)| {
            let process = &self.targets[id].process;
            let branch =
                if depth == 0 { String::new() } else { "  ".repeat(depth.min(DEEPEST) - 1) + "\\_ " };
            let (user, state) = (names.of(process.status.uid).into(), process.stat.state.into());
            [process.pid().to_string(), user, age(process.pin.age()), state, branch + &command(process)]
        });
        let left = self.spared.iter().map(|(process, reason)| (process, reason.name()));
        let left = left.chain(self.unseen.iter().map(|process| (process, "unreadable")));
        let left = left.map(|(process, why)| [process.pid().to_string(), why.into(), command(process)]);
        let tables = [
            columns(["PID", "USER", "AGE", "STATE", "COMMAND"], targets.collect(), width),
            columns(["PID", "SPARED", "COMMAND"], left.collect(), width),
        ];
        tables.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    /// Each target with its depth, right after its parent or its elder sibling's subtree.
    fn in_tree_order(&self) -> Vec<(usize, Id)> {
        let mut below = vec![Vec::new(); self.targets.len()];
        let (mut next, mut order) = (Vec::new(), Vec::new());
        for (id, record) in self.targets.iter().enumerate().rev() {
            match record.above {
                Some(above) => below[above].push(id),
                None => next.push((0, id)),
            }
        }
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
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max));
    let line = |row: &[String; N]| {
        let start: String =
            row.iter().zip(widths).take(N - 1).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        let room = width.map_or(usize::MAX, |width| width.saturating_sub(start.chars().count()).max(20));
        format!("{start}{}\n", shorten(&row[N - 1], room))
    };
    Some(rows.iter().map(line).collect())
}

/// The program is at the start of a command, and the jar or script often at its end.
fn shorten(text: &str, room: usize) -> String {
    let length = text.chars().count();
    if length <= room {
        return text.into();
    }
    let (head, tail) = (room / 3, room - room / 3 - 3);
    text.chars().take(head).chain("...".chars()).chain(text.chars().skip(length - tail)).collect()
}

fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}
