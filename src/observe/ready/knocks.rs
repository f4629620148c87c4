//! The connections that show whether the new release accepts. A master listens long before its
//! workers have loaded, and they may never do.

use crate::{
    model::{Fact, Socket},
    os::{Knock, Reader},
};
use std::{collections::HashMap, time::Duration};

const TIME_TO_ACCEPT: Duration = Duration::from_secs(2);

/// This waits for a listener to accept, so it is only for when nothing else is left to do.
pub fn any_accepts(reader: &Reader, listeners: &[Socket]) -> bool {
    let ends = reader.clock() + TIME_TO_ACCEPT;
    let mut knocks = Knocks::default();
    while !listeners.is_empty() && reader.clock() < ends {
        let polled = knocks.poll(reader, listeners);
        if polled.iter().any(|(_, it)| *it == Ok(true)) {
            return true;
        }
        reader.at_once(|system| system.sleep(Duration::from_millis(5)));
    }
    false
}

/// There is at most one connection for each listener, which waits until it is accepted.
#[derive(Default)]
pub struct Knocks(HashMap<Socket, Box<dyn Knock>>);

impl Knocks {
    /// Whether each listener has accepted its connection by now. Those to other listeners are closed.
    pub fn poll(&mut self, reader: &Reader, listeners: &[Socket]) -> Vec<(Socket, Fact<bool>)> {
        let mut earlier = std::mem::take(&mut self.0);
        let mut poll_one = |listener: Socket| {
            let mut knock = match earlier.remove(&listener) {
                Some(knock) => knock,
                None => reader.at_once(|system| system.knock(listener))?,
            };
            let is_accepted = knock.is_accepted()?;
            if !is_accepted {
                self.0.insert(listener, knock);
            }
            Ok(is_accepted)
        };
        listeners.iter().map(|&it| (it, poll_one(it))).collect()
    }
}
