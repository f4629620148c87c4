//! The messages between gracestop and its editor, as lines of JSON. No call waits for the other
//! side, which may be suspended.

use crate::model::Flow;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    io::{self, ErrorKind, Read, Write},
    os::unix::net::UnixStream,
};

/// What gracestop tells the editor about a connection. The editor sends back sightings.
#[derive(Serialize, Deserialize)]
pub enum Advice {
    /// The connection's client waits for an answer, as a reading has shown since its packets began to be
    /// queued.
    Waiting(Flow),
    /// The connection's packets are no longer queued.
    Forget(Flow),
}

pub struct Mailbox {
    pub stream: UnixStream,
    /// Whether the other side has sent all that it will.
    pub has_ended: bool,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
}

impl Mailbox {
    pub fn new(stream: UnixStream) -> io::Result<Mailbox> {
        stream.set_nonblocking(true)?;
        Ok(Mailbox {
            stream,
            has_ended: false,
            incoming: Vec::new(),
            outgoing: Vec::new(),
        })
    }

    /// The message leaves with the next exchange.
    pub fn post(&mut self, message: &impl Serialize) {
        serde_json::to_writer(&mut self.outgoing, message).expect("a message is plain data");
        self.outgoing.push(b'\n');
    }

    pub fn has_unsent(&self) -> bool {
        !self.outgoing.is_empty()
    }

    /// Sends as much as fits, and returns the whole messages that have come.
    pub fn exchange<T: DeserializeOwned>(&mut self) -> Vec<T> {
        if self.has_unsent() {
            // What fails here shows as the end of the stream below.
            let sent = self.stream.write(&self.outgoing).unwrap_or(0);
            self.outgoing.drain(..sent);
        }
        let read = self.stream.read_to_end(&mut self.incoming);
        self.has_ended = !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);

        let whole = memchr::memrchr(b'\n', &self.incoming).map_or(0, |last| last + 1);
        let lines = Vec::from_iter(self.incoming.drain(..whole));
        let messages = serde_json::Deserializer::from_slice(&lines).into_iter();
        messages.map_while(Result::ok).collect()
    }
}
