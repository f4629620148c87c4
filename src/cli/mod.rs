//! From the command line to a valid request, or to a message that shows a valid form.

mod definitions;
mod help;
#[cfg(test)]
mod manual;
mod requests;

use crate::{
    model::{Escaped, Exit, Outcome},
    report::{write_stderr, write_stdout},
    verbs,
};
use clap::{CommandFactory, Parser};
use definitions::{Cli, Verb};
use std::ffi::OsString;

pub fn execute(args: Vec<OsString>) -> Exit {
    let runs = args.get(1).is_some_and(|verb| verb == "run");
    let wrong_usage = |message: String| {
        // A CI step's log gets one line, as from any wrapper.
        let paragraph = message.split("\n\n").next().unwrap_or_default();
        let one_line =
            || format!("gracestop: {}\n", Vec::from_iter(paragraph.lines().map(str::trim)).join(" "));
        write_stderr(&if runs { one_line() } else { message.clone() });
        Exit::Code(if runs { verbs::OWN_FAILURE } else { Outcome::USAGE_CODE })
    };
    match Cli::try_parse_from(&args) {
        Ok(cli) => dispatch(cli.verb).unwrap_or_else(|cause| wrong_usage(format!("error: {cause}\n"))),
        Err(error) => {
            // clap quotes what was typed as it is, so it gets to answer an escaped copy.
            let escaped = args.iter().map(|arg| Escaped::of(arg).to_string());
            let error = help::documented().try_get_matches_from(escaped).err().unwrap_or(error);
            if error.use_stderr() { wrong_usage(error.to_string()) } else { printed(error.print()) }
        }
    }
}

fn dispatch(verb: Verb) -> Result<Exit, String> {
    Ok(match verb {
        Verb::Stop(args) => {
            let (request, output) = args.validate()?;
            verbs::stop(&request, output)
        }
        Verb::List(args) => {
            let output = args.output();
            verbs::list(&args.selectors.validate()?, output)
        }
        Verb::Wait(args) => verbs::wait(
            &args.selectors.validate()?,
            args.timeout,
            args.polling.poll_interval,
            args.output.validate(args.json),
        ),
        Verb::Run(args) => {
            let (request, output) = args.validate()?;
            verbs::run(&request, output)
        }
        Verb::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell.generator(), &mut Cli::command(), "gracestop", &mut script);
            printed(write_stdout(&script))
        }
    })
}

fn printed(result: std::io::Result<()>) -> Exit {
    match result {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            write_stderr(&format!("gracestop: error: cannot write to stdout: {error}\n"));
            Exit::Code(Outcome::Error.code())
        }
        _ => Exit::Code(0),
    }
}
