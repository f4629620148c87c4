//! A shell command of the user's: a hook, `--stop-cmd` or a check.

use crate::model::{Exit, Pid, Port, Side, Socket};
use std::{ffi::OsString, io};

#[derive(Clone, Debug)]
pub struct Script {
    pub text: OsString,
    pub role: ScriptRole,
    /// The value of `GRACESTOP_PIDS`.
    pub pids: Vec<Pid>,
    /// The passage is `None` if its connections are like those of any client.
    pub passage: Option<Passage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScriptRole {
    /// A hook writes to gracestop's stderr.
    Hook,
    /// What a check writes is kept, and shown only if it is the last to fail.
    Check,
}

/// The way by which a script's connections pass the gate and the steering, and reach one release alone.
#[derive(Clone, Debug)]
pub struct Passage {
    pub side: Side,
    /// The addresses of the service.
    pub places: Vec<Socket>,
    /// Only the other release listens on these, so a connection to one of them is refused.
    pub barred: Vec<Socket>,
}

/// What a check has connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// The check has connected to one of the places of its passage.
    Service,
    /// The usual port of a database or a broker, on any host.
    Database,
    /// Another port of this host, which may be that of a proxy.
    ThisHost(Port),
    /// Anything else, and whatever could not be seen.
    Other,
}

/// How a script or a client has failed, in words that complete its name. `None` if it has not.
pub fn failure_of(exit: io::Result<Exit>) -> Option<String> {
    match exit {
        Ok(Exit::Code(0)) => None,
        Ok(exit) => Some(exit.to_string()),
        Err(error) => Some(format!("could not start: {error}")),
    }
}
