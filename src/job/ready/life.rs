//! Whether the candidate has exited. COMMAND may be a start script that exits first, and the
//! candidate a daemon that no look has shown yet.

use crate::model::{Exit, Member, Pid, Process, ServiceLook};
use std::sync::Arc;

/// One look can miss a daemon in the middle of its forks.
const EMPTY_LOOKS: usize = 2;

#[derive(Default)]
pub struct Life {
    /// `None` for `wait`, and under a manager.
    pub command: Option<Pid>,
    /// Messages call COMMAND by this name, which has its PID.
    pub name_of_command: String,
    pub command_exit: Option<Exit>,
    /// A runner exits with its command, so below one that may not be a script which exits first.
    pub has_a_runner: bool,
    pub has_lost_its_runner: bool,
    /// The topmost process, as last seen.
    pub head: Option<Arc<Process>>,
    pub has_listened: bool,
    /// Something of the candidate has been seen, so that it has exited once nothing is left.
    pub was_seen: bool,
    empty_looks: usize,
}

impl Life {
    pub fn has_exited(&self) -> bool {
        self.was_seen && self.empty_looks >= EMPTY_LOOKS
    }

    /// `None` while the candidate may still become ready.
    pub fn how_it_has_ended(&self) -> Option<String> {
        let name = &self.name_of_command;
        let is_a_failure = |exit: &Exit| *exit != Exit::Code(0) || self.has_a_runner;
        if let Some(exit) = self.command_exit.filter(is_a_failure) {
            return Some(format!("{name} {exit}"));
        }
        if self.has_lost_its_runner {
            return Some("gracestop run has exited".into());
        }
        if !self.has_exited() {
            let command = self.head.as_ref().filter(|it| Some(it.pid) == self.command);
            return command?.end_of_its_command();
        }
        Some(match &self.head {
            Some(head) if Some(head.pid) != self.command => format!("{head} has exited"),
            _ if self.command.is_some() => format!("all that {name} started has exited"),
            _ => "no process matches, and a PID has no successor".into(),
        })
    }

    /// `follows_command` if the look began after COMMAND had exited. Returns whether it takes
    /// another look to be sure that the candidate has exited.
    pub fn note_look(&mut self, look: &ServiceLook, follows_command: bool) -> bool {
        self.has_listened |= !look.listeners.is_empty() || look.open_ports().next().is_some();
        let mut members = look.members.iter();
        self.was_seen |= members.any(|member| self.is_candidate(member, follows_command));
        if let Some(head) = self.head_of(look) {
            self.head = Some(Arc::clone(&head.process));
            self.empty_looks = 0;
            return false;
        }
        let is_empty = look.doubt.is_none();
        self.empty_looks += usize::from(is_empty);
        is_empty && self.was_seen
    }

    /// A daemon may fail before any look has shown it.
    pub fn note_orphan(&mut self) {
        self.was_seen |= self.command_exit.is_some();
        self.empty_looks = 0;
    }

    /// What a start script runs on its way is not yet the candidate.
    fn is_candidate(&self, member: &Member, follows_command: bool) -> bool {
        let Some(command) = self.command else {
            return true;
        };
        let process = &member.process;
        let is_a_step = process.is_shell_or_launcher() || process.is_bystander();
        let is_work = follows_command || member.matched && !is_a_step;
        self.has_listened || process.pid != command && is_work
    }

    /// Of several roots, COMMAND counts, then one with a match at or below it, and then the oldest.
    fn head_of<'a>(&self, look: &'a ServiceLook) -> Option<&'a Member> {
        look.roots().min_by_key(|root| {
            let is_command = Some(root.root) == self.command;
            let mut members = look.members.iter();
            let has_match = members.any(|member| member.matched && member.root == root.root);
            (!is_command, !has_match, root.process.stat.start, root.root)
        })
    }
}
