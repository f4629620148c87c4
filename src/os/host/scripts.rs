//! The hooks and checks that run, with the tracers that lead their connections.

use crate::{
    model::{Callee, Pid, Script, ScriptRole},
    os::{
        back_end::{Escort, Steering},
        child::{self, Captured},
    },
};
use std::io;

#[derive(Default)]
pub struct Scripts {
    /// The next three fields are about the latest check.
    output: Option<Captured>,
    escort: Option<Escort>,
    callees: Vec<Callee>,
    /// These tracers stay, since a hook may leave a command running in the background.
    escorts_of_hooks: Vec<Escort>,
}

impl Scripts {
    /// `None` if it has no passage, or cannot be traced. It has not run then.
    pub fn start_escorted(&mut self, script: &Script, steering: Option<&Steering>) -> Option<Pid> {
        let passage = script.passage.as_ref()?;
        let (mut shell, output) = child::shell_for(script).ok()?;
        let escort = Escort::start(&mut shell, passage, steering).ok()?;
        let pid = child::start_shell(shell).ok()?;
        self.output = output;
        match script.role {
            ScriptRole::Check => self.escort = Some(escort),
            ScriptRole::Hook => self.escorts_of_hooks.push(escort),
        }
        Some(pid)
    }

    pub fn start_plain(&mut self, script: &Script) -> io::Result<Pid> {
        let (shell, output) = child::shell_for(script)?;
        let pid = child::start_shell(shell)?;
        self.output = output;
        self.escort = None;
        if script.role == ScriptRole::Check && script.passage.is_some() {
            // What the check connects to cannot be seen.
            self.callees.push(Callee::Other);
        }
        Ok(pid)
    }

    /// Takes in what the latest check has written, and returns what it has connected to since the last call.
    pub fn read(&mut self) -> Vec<Callee> {
        if let Some(output) = &mut self.output {
            output.read();
        }
        self.callees
            .extend(self.escort.iter().flat_map(Escort::callees));
        std::mem::take(&mut self.callees)
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        self.output.take().map_or(Vec::new(), |output| output.end)
    }
}
