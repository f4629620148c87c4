//! What a user of `kill`, `pkill` or `systemctl` may type, and the way to say that to gracestop.

use crate::model::{Pid, Signal, redact, shell_word};
use clap::error::{ContextKind, ContextValue, ErrorKind};

const LOOK: &str =
    "to see whether it runs, use gracestop list PATTERN, or gracestop list --service NAME";

const VERBS: [(&[&str], &str); 4] = [
    (&["status", "is-active", "show", "ps", "ls", "pgrep"], LOOK),
    (
        &["kill", "pkill", "killall"],
        "use gracestop stop PATTERN, and add -s KILL to kill at once",
    ),
    (
        &["start", "try-restart"],
        "gracestop restart also starts a service that is down",
    ),
    (
        &["reload"],
        "to change releases with no pause, use gracestop restart --overlap",
    ),
];

const OPTIONS: [(&[&str], &str); 9] = [
    (
        &["-f", "--full"],
        "PATTERN is looked for in the whole command line anyway; for a regex, add -E",
    ),
    (
        &["-x", "--exact"],
        "for the whole name of a program, use --name NAME",
    ),
    (&["-i"], "use --ignore-case"),
    (&["-P", "--ppid"], "use --parent PID"),
    (&["-F"], "use --pidfile FILE"),
    (&["-U", "--uid", "--euid"], "use --user USER"),
    (
        &["-n", "-o", "-O", "--newest", "--oldest"],
        "use --older D, or pick a PID from gracestop list",
    ),
    (
        &["-w", "--wait", "--now"],
        "gracestop always waits; -t sets for how long",
    ),
    (&["--force"], "to kill at once, use -s KILL"),
];

/// `args` begin with the verb, and are already escaped.
pub fn advice(args: &[String], error: &clap::Error) -> Option<String> {
    let typed = |kind| match error.get(kind)? {
        ContextValue::String(text) => Some(text.as_str()),
        _ => None,
    };
    let look_up = |table: &[(&[&str], &str)], word| {
        Some(table.iter().find(|row| row.0.contains(&word))?.1.to_owned())
    };

    match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let word = typed(ContextKind::InvalidSubcommand)?;
            let is_no_typo = error.get(ContextKind::SuggestedSubcommand).is_none();
            let as_pattern = format!("a verb comes first, as in gracestop stop {}", shown(word));
            look_up(&VERBS, word).or(is_no_typo.then_some(as_pattern))
        }
        ErrorKind::UnknownArgument => match typed(ContextKind::InvalidArg)? {
            // Of `-KILL`, clap names only `-K`.
            option if option.starts_with('-') => {
                let whole = args.iter().find(|arg| arg.starts_with(option));
                whole
                    .and_then(|word| for_signal(word))
                    .or_else(|| look_up(&OPTIONS, option))
            }
            word => for_second_pattern(args, word),
        },
        _ => None,
    }
}

fn for_signal(word: &str) -> Option<String> {
    Some(match word.strip_prefix('-')?.parse().ok()? {
        Signal::NONE => LOOK.into(),
        Signal::HUP => "gracestop waits for an exit; for a reload, use kill -HUP $(gracestop list PATTERN --no-children --pids)".into(),
        signal => format!("a signal follows -s, as in gracestop stop PATTERN -s {signal}"),
    })
}

fn for_second_pattern(args: &[String], second: &str) -> Option<String> {
    let verb = args.first()?;
    let position = args.iter().rposition(|arg| arg == second)?;
    let first = args.get(position.checked_sub(1).filter(|&it| it > 0)?)?;
    if verb == "restart" {
        let example = "gracestop restart PATTERN --log FILE -- COMMAND";
        return Some(format!("the program to start follows --, as in {example}"));
    }
    if first.parse::<Pid>().is_ok() && second.parse::<Pid>().is_ok() {
        return Some(format!(
            "for PIDs, use gracestop {verb} --pid {first},{second}"
        ));
    }
    let both = [first, second].map(|word| regex::escape(&redact::word(word.as_bytes())));
    let either = shell_word(both.join("|").as_bytes());
    Some(format!(
        "there is one PATTERN; to select both, use gracestop {verb} -E {either}"
    ))
}

fn shown(word: &str) -> String {
    shell_word(redact::word(word.as_bytes()).as_bytes())
}
