//! Runs the commands of docs/guide.md, and compares what they print with what it shows.

use super::{World, print};
use regex::Regex;

const GUIDE: &str = include_str!("../../docs/guide.md");

/// The text of one task.
fn section(title: &str) -> &'static str {
    let mut sections = GUIDE.split("\n## ");
    sections
        .find_map(|section| section.strip_prefix(title)?.strip_prefix('\n'))
        .expect(title)
}

fn blocks(title: &str, language: &str) -> Vec<&'static str> {
    let all = section(title).split("```").skip(1).step_by(2);
    Vec::from_iter(all.filter_map(|block| block.strip_prefix(language)))
}

/// The task's first block in this language.
pub fn block(title: &str, language: &str) -> &'static str {
    blocks(title, language)[0].trim_start()
}

/// The task's command with this index, and what it is shown to print.
pub fn example(title: &str, index: usize) -> (&'static str, &'static str) {
    let blocks = blocks(title, "console").into_iter();
    let mut examples = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    let example = examples.nth(index).unwrap();
    example.split_once('\n').unwrap_or((example, ""))
}

pub fn words() -> usize {
    GUIDE.split_whitespace().count()
}

/// Runs the task's command with this index, after `prefix`, and returns its exit code.
#[track_caller]
pub fn follow(w: &World, title: &str, index: usize, prefix: &str) -> i32 {
    let (command, shown) = example(title, index);
    let done = w.sh(&format!("exec 2>&1; {prefix} {command}"));
    if std::env::var_os("SHOW_GUIDE").is_some() {
        print(&format!("$ {command}\n{}", done.out));
    }
    assert_eq!(
        without_figures(&done.out),
        without_figures(shown),
        "{}",
        done.out
    );
    done.status.code().unwrap()
}

/// PIDs, times and directories differ from run to run, and a slow one has a heartbeat.
fn without_figures(text: &str) -> Vec<String> {
    let heartbeat =
        Regex::new("waiting until ready| after TERM; |: draining [0-9c]|has to stay up").unwrap();
    let figure = Regex::new(r"[0-9][0-9.]*(ms|s)?|no CPU|[0-9]+ms of CPU").unwrap();
    let directory = Regex::new(r" /\S*; | /\S*/| +").unwrap();
    let lines = text.lines().filter(|line| !heartbeat.is_match(line));
    let lines = lines.map(|line| figure.replace_all(line, "N").replace("N of CPU", "N"));
    let mut lines =
        Vec::from_iter(lines.map(|line| directory.replace_all(&line, " ").into_owned()));
    lines.dedup();
    lines
}
