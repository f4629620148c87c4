//! The editor: the process that gives each queued packet its verdict. Its stdin is the queue, and its
//! stdout is the mailbox. It ends when gracestop does, and never waits for it.

use super::{
    dialogue::Dialogue,
    mailbox::{Advice, Mailbox},
    pace::Pace,
    packet::Packet,
    queue::{LONGEST_MESSAGE, Queued},
};
use crate::model::{Flow, Sighting};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, retry_on_intr},
};
use std::{
    collections::HashMap,
    io::{self, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    time::Instant,
};

/// Clients wait for this process, so it goes before other work where it may.
const NICENESS: i32 = -10;

/// On a busy host the queue may never be empty, and the mailbox needs its turn.
const PACKETS_AT_ONCE: usize = 256;

struct Editor<'a> {
    queue: BorrowedFd<'a>,
    mailbox: Mailbox,
    dialogues: HashMap<Flow, Dialogue>,
    /// Some packets have passed unseen, so the next one of a connection need not be its first.
    has_overflowed: bool,
    pace: Pace,
    buffer: Vec<u8>,
}

pub fn run() -> io::Result<()> {
    let _ = rustix::thread::set_name(c"last-answers");
    let _ = rustix::process::setpriority_process(None, NICENESS);
    let stdin = io::stdin();
    let mut stream = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    // An empty line tells gracestop that packets may come.
    stream.write_all(b"\n")?;
    let mut editor = Editor {
        queue: stdin.as_fd(),
        mailbox: Mailbox::new(stream)?,
        dialogues: HashMap::new(),
        has_overflowed: false,
        pace: Pace::default(),
        buffer: vec![0; LONGEST_MESSAGE],
    };

    while !editor.mailbox.has_ended {
        editor.sleep()?;
        editor.pass_packets()?;
        editor.take_advice();
    }
    // A packet that is left in the queue is dropped, which costs its client 200 ms.
    while !editor.pass_packets()? {}
    editor.take_advice();
    Ok(())
}

impl Editor<'_> {
    fn sleep(&self) -> io::Result<()> {
        let mut mail = PollFlags::IN;
        mail.set(PollFlags::OUT, self.mailbox.has_unsent());
        let mut sources = [
            PollFd::new(&self.queue, PollFlags::IN),
            PollFd::new(&self.mailbox.stream, mail),
        ];
        retry_on_intr(|| poll(&mut sources, None))?;
        Ok(())
    }

    fn take_advice(&mut self) {
        for advice in self.mailbox.exchange() {
            match advice {
                Advice::Waiting(_) if self.has_overflowed => {}
                Advice::Waiting(flow) => {
                    let dialogue = self.dialogues.entry(flow).or_default();
                    dialogue.note_waiting();
                    self.mailbox
                        .post(&(flow, Sighting::UnderWay(dialogue.is_under_way())));
                }
                Advice::Forget(flow) => drop(self.dialogues.remove(&flow)),
            }
        }
    }

    /// Returns whether the queue is empty.
    fn pass_packets(&mut self) -> io::Result<bool> {
        for _ in 0..PACKETS_AT_ONCE {
            match Queued::receive(self.queue, &mut self.buffer) {
                Ok(Some(mut queued)) => {
                    let is_changed = self.edit(&mut queued);
                    queued.accept(self.queue, is_changed)?;
                }
                Ok(None) => {}
                Err(Errno::AGAIN) => return Ok(true),
                Err(Errno::NOBUFS) => {
                    self.has_overflowed = true;
                    self.dialogues.values_mut().for_each(Dialogue::note_gap);
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(false)
    }

    /// Returns whether it has changed the packet.
    fn edit(&mut self, queued: &mut Queued) -> bool {
        let Some(mut packet) = Packet::parse(&mut queued.bytes) else {
            return false;
        };
        let (server, client) = if queued.is_outgoing {
            (packet.source, packet.destination)
        } else {
            (packet.destination, packet.source)
        };
        let flow = Flow { server, client };
        if packet.opens_connection {
            self.dialogues.remove(&flow);
            return false;
        }

        let dialogue = self.dialogues.entry(flow).or_default();
        let was_under_way = dialogue.is_under_way();
        let sighting = if queued.is_outgoing {
            let now = Instant::now();
            let may_tell = self.pace.allows_another(now);
            let sighting = dialogue.note_from_server(packet.sequence, packet.data(), may_tell);
            if sighting == Some(Sighting::Told) {
                self.pace.note_one(now);
            }
            if packet.closes_connection {
                dialogue.note_close();
            }
            sighting
        } else {
            dialogue.note_from_client(packet.acknowledged, packet.data())
        };
        if let Some(sighting) = sighting {
            self.mailbox.post(&(flow, sighting));
        }
        if dialogue.is_under_way() != was_under_way {
            self.mailbox
                .post(&(flow, Sighting::UnderWay(!was_under_way)));
        }
        let is_changed =
            queued.is_outgoing && dialogue.apply_change(packet.sequence, packet.data());
        if is_changed {
            packet.mend(queued.is_cut_short);
        }
        is_changed
    }
}
