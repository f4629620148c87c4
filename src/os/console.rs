//! The standard streams. Stderr is written by a thread of its own, so that a reader who has
//! stalled never delays a signal.

use crate::{
    model::duration,
    os::{terminal, threads},
};
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

/// At the end, a stream that takes nothing for this long is given up on.
pub const STALL: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(10);
const FRAME: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Volume {
    Quiet,
    Normal,
    Verbose,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Mixed,
    Bad,
}

/// The state of a wait: its text, and what happens at its end.
#[derive(Clone, PartialEq, Eq)]
pub struct Status {
    pub text: String,
    pub countdown: Option<(String, Instant)>,
}

impl Status {
    fn now(&self) -> String {
        let Some((event, at)) = &self.countdown else { return self.text.clone() };
        let left = at.saturating_duration_since(Instant::now()) + Duration::from_millis(500);
        format!("{}; {event} in {}", self.text, duration::show(Duration::from_secs(left.as_secs())))
    }
}

enum Message {
    Line(String),
    Status(Option<Status>),
}

pub struct Console {
    volume: Volume,
    colour: bool,
    live: bool,
    queue: Option<Queue>,
}

struct Queue {
    messages: Sender<Message>,
    /// One receipt for each message that has been dealt with.
    receipts: Receiver<()>,
    unreceipted: usize,
    /// Still holds the writer if no thread could be started for it.
    writer: Arc<Mutex<Option<Writer>>>,
    threaded: bool,
}

impl Console {
    pub fn new(volume: Volume, live: bool) -> Console {
        let terminal =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let colour = terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Console { volume, colour, live: live && terminal, queue: None }
    }

    pub fn is_at(&self, volume: Volume) -> bool {
        self.volume >= volume
    }

    /// A line with a label, such as `warning`.
    pub fn say(&mut self, volume: Volume, tone: Tone, label: &str, text: String) {
        let colour = match tone {
            Tone::Good => AnsiColor::Green,
            Tone::Mixed => AnsiColor::Yellow,
            Tone::Bad => AnsiColor::Red,
        };
        let style = if self.colour { colour.on_default().bold() } else { Style::new() };
        self.tell(volume, format!("{style}{label}{style:#}: {text}"));
    }

    pub fn tell(&mut self, volume: Volume, text: String) {
        self.write(volume, format!("gracestop: {text}\n"));
    }

    pub fn write(&mut self, volume: Volume, lines: String) {
        if self.is_at(volume) {
            self.post(Message::Line(lines));
        }
    }

    pub fn status(&mut self, status: Option<Status>) {
        if self.is_at(Volume::Normal) {
            self.post(Message::Status(status));
        }
    }

    fn post(&mut self, message: Message) {
        let live = self.live;
        let queue = self.queue.get_or_insert_with(|| {
            let ((messages, inbox), (outbox, receipts)) = (mpsc::channel(), mpsc::channel());
            let writer = Arc::new(Mutex::new(Some(Writer { inbox, outbox, live })));
            let shared = Arc::clone(&writer);
            let threaded = threads::detach(move || Writer::run(&shared));
            Queue { messages, receipts, unreceipted: 0, writer, threaded }
        });
        queue.unreceipted += usize::from(queue.messages.send(message).is_ok());
    }

    /// Waits until all is written, or until nothing has been for `patience`.
    pub fn flush(&mut self, patience: Duration) {
        while let Some(queue) = self.queue.as_mut().filter(|queue| queue.threaded && queue.unreceipted > 0)
            && queue.receipts.recv_timeout(patience).is_ok()
        {
            queue.unreceipted -= 1;
        }
    }

    pub fn close(&mut self) {
        self.flush(STALL);
        if let Some(Queue { messages, writer, threaded: false, .. }) = self.queue.take() {
            drop(messages);
            Writer::run(&writer);
        }
    }
}

struct Writer {
    inbox: Receiver<Message>,
    outbox: Sender<()>,
    live: bool,
}

impl Writer {
    fn run(slot: &Mutex<Option<Writer>>) {
        let Some(Writer { inbox, outbox, live }) = slot.lock().ok().and_then(|mut slot| slot.take()) else {
            return;
        };
        terminal::let_this_thread_write();
        let (mut status, mut bar): (Option<Status>, Option<ProgressBar>) = (None, None);
        let period = if live { FRAME } else { HEARTBEAT };
        let mut due = Instant::now() + period;
        loop {
            match inbox.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(message) => {
                    let status_stays = matches!(message, Message::Status(Some(_)));
                    bar.take_if(|_| !status_stays).inspect(ProgressBar::finish_and_clear);
                    match message {
                        Message::Line(lines) => write_stderr(&lines),
                        Message::Status(new) => status = new,
                    }
                    let _ = outbox.send(());
                }
                Err(RecvTimeoutError::Timeout) => {
                    due = Instant::now() + period;
                    match &status {
                        Some(status) if live => {
                            let bar = bar.get_or_insert_with(spinner);
                            bar.set_message(status.now());
                            bar.tick();
                        }
                        Some(status) => write_stderr(&format!("gracestop: {}\n", status.now())),
                        None => {}
                    }
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is valid");
    ProgressBar::new_spinner().with_style(style.tick_chars(r"-\|/ "))
}

/// There is nowhere to report a failure to.
pub fn write_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// A reader that has left wants no more, which is no failure.
pub fn write_stdout(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
