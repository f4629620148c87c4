//! The terminal.

use nix::{sys::signal::Signal, unistd};
use rustix::termios;
use std::{env, io::IsTerminal, os::fd::AsFd};

/// Whether stderr is a terminal that understands escape sequences.
pub fn can_redraw() -> bool {
    std::io::stderr().is_terminal() && env::var_os("TERM").is_some_and(|term| term != "dumb")
}

pub fn can_colour() -> bool {
    can_redraw() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn width(stream: impl AsFd) -> Option<usize> {
    let columns = termios::tcgetwinsize(stream).ok()?.ws_col;
    (columns > 0).then_some(columns.into())
}

/// A write would otherwise suspend gracestop in the background under `stty tostop`, or kill it at
/// the limit on file size.
pub fn block_write_signals() {
    let _ = (Signal::SIGTTOU | Signal::SIGXFSZ).thread_block();
}

pub fn is_in_foreground() -> bool {
    // rustix would not do here: it takes a group for granted, and one outside the PID namespace is 0.
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|terminal| unistd::tcgetpgrp(terminal) == Ok(unistd::getpgrp()))
}
