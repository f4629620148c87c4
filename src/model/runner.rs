//! What a `restart` and the `run` above its service say to each other.
//!
//! A `run` lives for months, so the two may be different versions of gracestop. Messages and keys may be
//! added, since each side passes over what it does not know, but none may change its meaning.

use super::{Exit, Mark, Pid, Process, Side, Signal};
use serde::{Deserialize, Serialize};
use std::{ffi::CStr, sync::Arc};

/// A `run` takes this name once its command has exited. It may need long to stop what that has left,
/// and must not pass for a live release meanwhile.
pub const ENDED_RUNNER: &CStr = c"gracestop:ended";

/// The `gracestop run` whose command is the old release.
#[derive(Debug)]
pub struct Runner {
    pub process: Arc<Process>,
    pub greeting: Greeting,
}

/// A PID in a message is that of the runner's own namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The runner begins with this, once it has one release and no other caller.
    Greeting(Greeting),
    /// The runner's new child is about to run the command. It sends this itself, so that the kernel names it.
    Held,
    Started,
    /// The command could not be run, for this reason.
    NotStarted(String),
    /// The command of the new release has ended.
    Exited(Exit),
    /// The runner has been told to stop, and stops both releases.
    Stopping,

    /// `restart` asks for the command to be started once more.
    Start,
    /// The held child may go on, since it is traced if it has to be.
    Go,
    /// This release has the clients from now on.
    Serve(Side),
    /// These processes of the other release have had this signal, so there is no way back to that.
    Signalled(Signal, Vec<Pid>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Greeting {
    pub command: Pid,
    /// The file name of the command's program.
    pub name: String,
    /// The runner's children that belong to no release.
    pub others: Vec<Pid>,
    /// The old release is to get this mark, by which its later orphans are told from those of the new one.
    pub mark: Mark,
    /// The runner's own way to stop its command, as `--schedule` takes it.
    pub schedule: String,
    pub signal_all: bool,
    /// Whether the runner has a hook or `--stop-cmd`. Its caller must not run those, since it may have more rights.
    pub has_scripts: bool,
    pub has_absolute_chdir: bool,
}

impl Process {
    /// `None` unless this is a `run` that has outlived its command.
    pub fn end_of_its_command(&self) -> Option<String> {
        let has_ended = self.stat.comm == ENDED_RUNNER.to_bytes();
        has_ended.then(|| format!("the command of gracestop run ({}) has exited", self.pid))
    }
}

/// A runner that was started before an upgrade sends these very bytes.
#[test]
fn the_messages_keep_their_form() {
    let texts = [
        r#"{"greeting":{"command":7,"name":"java","others":[6],"mark":4611686018427387905,"schedule":"TERM/30s/KILL/5s","signal_all":false,"has_scripts":false,"has_absolute_chdir":true}}"#,
        r#""held""#,
        r#""started""#,
        r#"{"not_started":"why"}"#,
        r#"{"exited":{"code":1}}"#,
        r#"{"exited":{"signal":"KILL"}}"#,
        r#""stopping""#,
        r#""start""#,
        r#""go""#,
        r#"{"serve":"new"}"#,
        r#"{"signalled":["TERM",[7,8]]}"#,
    ];
    let read = |text: &str| serde_json::from_str::<Message>(text);
    for text in texts {
        assert_eq!(serde_json::to_string(&read(text).unwrap()).unwrap(), text);
    }
    assert!(read(&texts[0].replace("\"name\"", "\"later\":1,\"name\"")).is_ok());
    assert!(read(r#"{"signalled":["TERM",[-1]]}"#).is_err());
}
