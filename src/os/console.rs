//! The standard streams. Stderr is written by a thread of its own, so that a reader who has
//! stalled never delays a signal.

use super::{start_thread, terminal};
use crate::model::duration;
use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    time::{Duration, Instant},
};

/// At the end, a stream that takes nothing for this long is given up on.
pub const STALL: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(10);
const FRAME: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[2K";
/// Without wrapping, the terminal itself cuts a line that is too long.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// The state of a wait: its text, and what happens at its end.
#[derive(Clone, PartialEq, Eq)]
pub struct StatusLine {
    pub text: String,
    pub countdown: Option<(String, Instant)>,
}

impl StatusLine {
    fn line(&self) -> String {
        let Some((event, at)) = &self.countdown else {
            return self.text.clone();
        };
        let left = at.saturating_duration_since(Instant::now()) + Duration::from_millis(500);
        format!(
            "{}; {event} in {}",
            self.text,
            duration::show(Duration::from_secs(left.as_secs()))
        )
    }
}

enum Item {
    Lines(String),
    Status(Option<StatusLine>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StatusStyle {
    /// The status is one line on a terminal, which is redrawn.
    Live,
    /// A new line now and then.
    Heartbeat,
}

pub struct Console {
    style: StatusStyle,
    status: Option<StatusLine>,
    /// Started by the first message.
    writer: Option<Writer>,
    /// On a machine that has no thread to spare, the lines wait here until a flush.
    unsent: String,
}

struct Writer {
    messages: Sender<Item>,
    /// The writer sends a receipt for each item that it has dealt with.
    receipts: Receiver<()>,
    receipts_due: usize,
}

impl Console {
    pub fn new(style: StatusStyle) -> Console {
        Console {
            style,
            status: None,
            writer: None,
            unsent: String::new(),
        }
    }

    pub fn redraws(&self) -> bool {
        self.style == StatusStyle::Live
    }

    pub fn write(&mut self, lines: String) {
        if !lines.is_empty() {
            self.post(Item::Lines(lines));
        }
    }

    pub fn set_status(&mut self, status: Option<StatusLine>) {
        if status != self.status {
            self.status.clone_from(&status);
            self.post(Item::Status(status));
        }
    }

    fn post(&mut self, message: Item) {
        let style = self.style;
        let writer = self.writer.get_or_insert_with(|| {
            let (messages, inbox) = mpsc::channel();
            let (outbox, receipts) = mpsc::channel();
            start_thread(move || write_messages(&inbox, &outbox, style));
            Writer {
                messages,
                receipts,
                receipts_due: 0,
            }
        });
        match writer.messages.send(message).map_err(|unsent| unsent.0) {
            Ok(()) => writer.receipts_due += 1,
            Err(Item::Lines(lines)) => self.unsent += &lines,
            Err(Item::Status(_)) => {}
        }
    }

    /// Waits until all is written, or until nothing has been for `timeout`.
    pub fn flush(&mut self, timeout: Duration) {
        let Some(writer) = &mut self.writer else {
            return;
        };
        while writer.receipts_due > 0 && writer.receipts.recv_timeout(timeout).is_ok() {
            writer.receipts_due -= 1;
        }
    }

    /// Flushes for the last time. No signal is left to delay, so without a thread the caller does the
    /// writing.
    pub fn close(&mut self) {
        self.flush(STALL);
        if !self.unsent.is_empty() {
            terminal::block_write_signals();
            write_stderr(&std::mem::take(&mut self.unsent));
        }
    }
}

fn write_messages(inbox: &Receiver<Item>, receipts: &Sender<()>, style: StatusStyle) {
    let period = match style {
        StatusStyle::Live => FRAME,
        StatusStyle::Heartbeat => HEARTBEAT,
    };
    let mut due = Instant::now() + period;
    let mut status: Option<StatusLine> = None;
    let mut has_live_line = false;
    let mut spinner = ['-', '\\', '|', '/'];
    loop {
        match inbox.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Ok(message) => {
                let line_stays = matches!(message, Item::Status(Some(_)));
                if has_live_line && !line_stays {
                    has_live_line = false;
                    write_stderr(CLEAR_LINE);
                }
                match message {
                    Item::Lines(lines) => write_stderr(&lines),
                    Item::Status(new) => status = new,
                }
                let _ = receipts.send(());
            }
            Err(RecvTimeoutError::Timeout) => {
                due = Instant::now() + period;
                match (&status, style) {
                    (Some(status), StatusStyle::Live) => {
                        has_live_line = true;
                        spinner.rotate_left(1);
                        let line = format!("{} {}", spinner[0], status.line());
                        write_stderr(&[CLEAR_LINE, WRAP_OFF, &line, WRAP_ON].concat());
                    }
                    (Some(status), StatusStyle::Heartbeat) => {
                        write_stderr(&format!("gracestop: {}\n", status.line()))
                    }
                    (None, _) => {}
                }
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// There is nowhere to report a failure to.
pub fn write_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Asks on the terminal that is stdin, wherever stderr goes.
pub fn write_question(text: &str) {
    let terminal = io::stdin().as_fd().try_clone_to_owned().map(File::from);
    if terminal
        .and_then(|mut terminal| terminal.write_all(text.as_bytes()))
        .is_err()
    {
        write_stderr(text);
    }
}

pub fn write_stdout(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    ignore_closed_pipe(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// A reader that has left wants no more, which is no failure.
pub fn ignore_closed_pipe(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes as `write_stdout` does, but gives up on a reader who has stalled.
pub fn write_stdout_unless_stalled(text: String) {
    let (sender, written) = mpsc::channel();
    start_thread(move || drop(sender.send(write_stdout(text.as_bytes()))));
    let _ = written.recv_timeout(STALL);
}
