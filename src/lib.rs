//! The inside of the `gracestop` command. Only its command line, exit codes and JSON are stable:
//! this library is not. docs/architecture.md describes the modules.

mod cli;
mod engine;
mod ladder;
mod model;
mod os;
mod report;
mod select;
mod verbs;

/// Runs the command line of this process.
pub fn main() -> std::process::ExitCode {
    let exit = cli::execute(std::env::args_os().collect());
    if let model::Exit::Signal(signal) = exit {
        os::die_of(signal);
    }
    exit.code().into()
}
