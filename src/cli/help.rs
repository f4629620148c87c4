//! What help has besides the options: the examples and exit codes, which the manual repeats.

use super::definitions::Cli;
use crate::model::Outcome;
use clap::{Arg, Command, CommandFactory};

/// Each verb's examples: a command line, and what it is for.
pub fn examples(verb: &str) -> &'static [(&'static str, &'static str)] {
    match verb {
        "stop" => &[
            (
                "gracestop stop --word shop.jar -t 45s --ok absent",
                "in a deploy script",
            ),
            (
                "gracestop stop --port 8080 -t 1m --thread-dump",
                "a JVM that may hang",
            ),
        ],
        "restart" => &[
            (
                "gracestop restart --service shop --overlap --ready URL",
                "a deploy",
            ),
            ("gracestop restart shop.jar", "as it was started"),
        ],
        "list" => &[
            ("gracestop list shop.jar", "look before you stop"),
            ("gracestop list --port 8080 --pids", "who holds a port"),
            ("gracestop list shop.jar --explain", "why it does not exit"),
        ],
        "wait" => &[
            (
                "gracestop wait --name backup.sh -t 10m",
                "let a job finish first",
            ),
            (
                "gracestop wait shop.jar --ready 8080",
                "before the tests of a CI job",
            ),
        ],
        "run" => &[
            ("gracestop run --limit 20m -- ./gradlew test", "a CI step"),
            (
                "gracestop run -t 8s -- ./start.sh",
                "a container's entry point",
            ),
        ],
        "completions" => &[("source <(gracestop completions bash)", "for this shell")],
        _ => &[
            ("gracestop list shop.jar", "look before you stop"),
            ("gracestop stop shop.jar", "TERM, up to 30s, then KILL"),
            ("gracestop stop -h", "its common options"),
        ],
    }
}

/// `run` hands on the status of its command, and so has no outcomes.
const RUN_CODES: [(&str, &str); 5] = [
    ("124", "--limit passed, unless --preserve-status is given"),
    (
        "125",
        "wrong usage, gracestop failed, or a descendant survived",
    ),
    ("126", "COMMAND cannot be run"),
    ("127", "COMMAND was not found"),
    (
        "other",
        "the status of COMMAND, 128+N if it died of signal N",
    ),
];

/// Each verb's exit codes, with their meanings.
pub fn exit_codes(verb: &str) -> Vec<(String, String)> {
    use Outcome::*;
    let never: &[Outcome] = match verb {
        "run" => return RUN_CODES.map(|(code, it)| (code.into(), it.into())).into(),
        "completions" => return Vec::new(),
        "list" => &[
            Stopped,
            Forced,
            Survived,
            Respawned,
            Unclean,
            Interrupted,
            Ready,
            NotReady,
        ],
        "stop" => &[Ready, NotReady],
        "restart" => &[Stopped],
        "wait" => &[Matched, Forced, Respawned, Unclean],
        _ => &[],
    };
    let mut codes = Vec::new();
    for (outcome, ..) in Outcome::TABLE
        .into_iter()
        .filter(|it| !never.contains(&it.0))
    {
        let is_success = verb == "wait" && outcome == Absent;
        let code = if is_success { 0 } else { outcome.code() };
        let (name, meaning) = (outcome.name(), meaning(verb, outcome));
        codes.push((code, format!("{name}: {meaning}")));
    }
    codes.push((Outcome::USAGE_CODE, "wrong usage".into()));
    codes.sort_by_key(|&(code, _)| code);
    let shown = |(code, meaning): (u8, String)| match code {
        128 => ("128+N".into(), meaning),
        _ => (code.to_string(), meaning),
    };
    codes.into_iter().map(shown).collect()
}

fn meaning(verb: &str, outcome: Outcome) -> &'static str {
    match (verb, outcome) {
        ("restart", Outcome::Matched) => "--dry-run has found nothing in the way",
        ("restart", Outcome::Absent) => "there is no COMMAND, and no such service",
        ("restart", Outcome::Forced) => "the new release is ready, but the old one took KILL",
        ("restart", Outcome::Survived) => "a part of the old release is still running",
        ("restart", Outcome::Respawned) => "something else has started the service again",
        ("restart", Outcome::Unclean) => "ready, but the stop had a concern (--require-graceful)",
        _ => outcome.meaning(),
    }
}

/// The options that `-h` shows, in this order. They have to fit a screen of 24 lines.
fn common_options(verb: &str) -> &'static [&'static str] {
    match verb {
        "stop" => &[
            "pattern", "pid", "pidfile", "port", "name", "service", "timeout", "signal", "drain",
            "dry_run", "ok", "json",
        ],
        "restart" => &[
            "pattern",
            "service",
            "overlap",
            "hold_connections",
            "ready",
            "ready_cmd",
            "min_uptime",
            "rollback",
            "timeout",
            "log",
            "command",
        ],
        "list" => &[
            "pattern",
            "pid",
            "pidfile",
            "port",
            "name",
            "service",
            "user",
            "regex",
            "explain",
            "only_pids",
            "json",
        ],
        "wait" => &[
            "pattern",
            "pid",
            "pidfile",
            "port",
            "name",
            "service",
            "ready",
            "ready_cmd",
            "timeout",
            "json",
        ],
        "run" => &[
            "command",
            "limit",
            "timeout",
            "signal",
            "pre_stop",
            "stop_cmd",
            "ok_status",
            "quiet",
        ],
        _ => &["shell"],
    }
}

const LAYOUT: &str = "{about}\n\n{usage-heading} {usage}\n\n{before-help}{all-args}{after-help}";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Short,
    Long,
}

/// The command line with its help. Composing that is left out of an ordinary start.
pub fn documented(length: Length) -> Command {
    let with_examples = |command: Command, verb: &str| {
        let examples = section("Examples", examples(verb));
        command
            .help_template(LAYOUT)
            .before_help(examples.trim_end().to_owned())
    };
    let mut main = Cli::command();
    // The verbs get their options only now.
    main.build();
    let main = main.mut_subcommands(|verb| {
        let name = verb.get_name().to_owned();
        let verb = with_examples(verb, &name);
        match length {
            Length::Long => verb.after_help(after(&name)),
            Length::Short => shortened(verb, &name),
        }
    });
    with_examples(main, "")
}

fn shortened(verb: Command, name: &str) -> Command {
    let common = common_options(name);
    let hide_if_rare = |option: Arg| {
        let place = common.iter().position(|id| option.get_id() == id);
        option
            .hide(place.is_none())
            .display_order(place.unwrap_or(0))
            .help_heading("Options")
    };
    let pointer = format!("gracestop {name} --help has every option, and the exit codes.");
    verb.mut_args(hide_if_rare).after_help(pointer)
}

fn after(verb: &str) -> String {
    let mut notes = String::new();
    if matches!(verb, "stop" | "restart" | "wait" | "run") {
        notes += "D is a duration: 30, 0.5, 500ms, 1m30s, 1d.\n";
    }
    if verb == "stop" {
        notes += "With --service, the manager sends the signals, and -t defaults to 2m.\n";
    }
    if verb == "restart" {
        notes += "Without COMMAND, its manager restarts it, or else it starts as it was started.\n\
                  Under a manager, --overlap needs a service that gracestop run has started.\n\
                  A port holds once the release has accepted a connection.\n\
                  With no check, that is a port of --port, or any if the old release had one.\n\
                  A PATTERN that starts with a dash follows --pattern.\n";
    }
    if matches!(verb, "stop" | "restart" | "run") {
        notes +=
            "A worker is asked when its master is gone, or else shortly before the deadline.\n";
    }
    let codes = exit_codes(verb);
    if !codes.is_empty() {
        notes = format!("{notes}\n{}", section("Exit codes", &codes));
    }
    notes.trim_start().into()
}

fn section(title: &str, rows: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    let rows = rows
        .iter()
        .map(|(left, right)| (left.as_ref(), right.as_ref()));
    let width = rows.clone().map(|row| row.0.len()).fold(0, usize::max);
    let rows = String::from_iter(rows.map(|(left, right)| format!("  {left:width$}  {right}\n")));
    let heading = *clap::builder::Styles::default().get_header();
    format!("{heading}{title}:{heading:#}\n{rows}")
}
