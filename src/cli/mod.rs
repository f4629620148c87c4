//! Turning the command line into a finished order. Nothing is run here.

mod checks;
mod completions;
mod definitions;
mod habits;
mod help;
#[cfg(test)]
mod manual;
mod requests;
mod restart;

pub use requests::Order;

use crate::model::{Escaped, Outcome, redact, run_status};
use clap::{
    Parser,
    error::{ContextKind, ContextValue, ErrorKind},
};
use definitions::{Cli, Verb};
use help::Length;
use std::ffi::OsString;

pub enum Request {
    /// A second order is for a restart whose manager does not run the matches after all.
    Job(Box<(Order, Option<Order>)>),
    /// clap gives help and the version as an error that prints itself.
    Help(clap::Error),
    Completions(String),
    /// The message shows a valid form.
    WrongUsage {
        message: String,
        code: u8,
    },
}

pub fn parse(args: Vec<OsString>) -> Request {
    let cli = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) => return help_or_wrong_usage(&args, error),
    };
    let only = |order| (order, None);
    let orders = match cli.verb {
        Verb::Stop(stop) => stop.validate().map(only),
        Verb::Restart(restart) => restart.validate(),
        Verb::List(list) => list.validate().map(only),
        Verb::Wait(wait) => wait.validate().map(only),
        Verb::Run(run) => run.validate().map(only),
        Verb::Completions { shell } => {
            let shell = shell.parse().expect("clap has checked it");
            return Request::Completions(completions::script(shell));
        }
    };
    match orders {
        Ok(orders) => Request::Job(Box::new(orders)),
        Err(error) => wrong_usage(&args, format!("error: {error:#}\n")),
    }
}

fn help_or_wrong_usage(args: &[OsString], error: clap::Error) -> Request {
    // clap quotes what was typed as it is, so it gets to parse an escaped copy.
    let escaped = Vec::from_iter(args.iter().map(|arg| Escaped::of(arg).to_string()));
    let mut length = Length::Long;
    if args.iter().any(|arg| arg == "-h") {
        length = Length::Short;
    }
    let parsed = help::documented(length).try_get_matches_from(&escaped);
    let error = parsed.err().unwrap_or(error);
    if !error.use_stderr() {
        return Request::Help(error);
    }
    let advice = habits::advice(&escaped[1..], &error);
    wrong_usage(args, explain(without_secrets(error), advice))
}

/// Our own advice takes the place of clap's guess.
fn explain(mut error: clap::Error, advice: Option<String>) -> String {
    if let Some(advice) = advice {
        error.remove(ContextKind::SuggestedArg);
        error.remove(ContextKind::SuggestedSubcommand);
        let advice = ContextValue::StyledStrs(vec![advice.into()]);
        error.insert(ContextKind::Suggested, advice);
    }
    error.to_string()
}

/// What was typed in the wrong place may be a variable of COMMAND, or an address with a password.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    let typed = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    if let Some(ContextValue::String(text)) = error.get(typed) {
        let shown = redact::word(text.as_bytes());
        if shown != *text {
            error.insert(typed, ContextValue::String(shown));
            // A tip would quote it again.
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

fn wrong_usage(args: &[OsString], message: String) -> Request {
    if args.get(1).is_none_or(|verb| verb != "run") {
        return Request::WrongUsage {
            message,
            code: Outcome::USAGE_CODE,
        };
    }
    // A CI step's log gets one line, as from any wrapper.
    let paragraph = message.split("\n\n").next().unwrap_or_default();
    let line = Vec::from_iter(paragraph.lines().map(str::trim)).join(" ");
    Request::WrongUsage {
        message: format!("gracestop: {line}\n"),
        code: run_status::OWN_FAILURE,
    }
}
