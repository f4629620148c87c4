//! Last answers: making the next HTTP/1.1 answer on a connection tell its client to close.
//!
//! What always holds:
//!
//! - Only bytes within the head of an answer change, and no length does.
//! - No packet waits for gracestop. The editor, which passes them on, is a process of its own, in a
//!   group of its own, so it goes on while gracestop is busy or suspended.
//! - Nothing is left behind. The table goes with gracestop, and then the editor exits. If the editor
//!   dies, its queue goes with it, and packets pass as if there were no rule.

mod dialogue;
mod diversion;
mod editor;
mod head;
mod mailbox;
mod pace;
mod packet;
mod queue;

use crate::{
    model::{Flow, NoLastAnswers, Sighting},
    os::is_ready,
};
use diversion::Diversion;
use mailbox::{Advice, Mailbox};
use rustix::event::PollFlags;
use std::{
    collections::{BTreeMap, BTreeSet},
    env, io,
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    time::Duration,
};

/// The one argument with which gracestop starts itself as the editor. That gives a caller no power,
/// since the editor can only serve a queue that it is handed.
const AS_EDITOR: &str = "--edit-last-answers";

/// The editor gets this long to start, and this long to end.
const PATIENCE: Duration = Duration::from_secs(2);

/// Does the editor's work if this process was started for that, and otherwise returns `None`.
pub fn run_if_editor() -> Option<io::Result<()>> {
    env::args_os().skip(1).eq([AS_EDITOR]).then(editor::run)
}

pub struct EditorLink {
    diversion: Diversion,
    editor: Child,
    mailbox: Mailbox,
    /// The diverted connections, each with whether the editor has been told that its client waits.
    diverted: BTreeMap<Flow, bool>,
}

impl EditorLink {
    pub fn start() -> Result<EditorLink, NoLastAnswers> {
        let no_queue = |_| {
            let cause = "this kernel has no nfnetlink_queue with either nft_queue or xt_NFQUEUE";
            NoLastAnswers::Failed(cause.into())
        };
        let diversion = Diversion::new().map_err(NoLastAnswers::NoFirewall)?;
        let (number, queue) = queue::open().map_err(|errno| no_queue(errno.to_string()))?;
        diversion.lead_to(number).map_err(no_queue)?;
        let no_editor = |error| format!("gracestop cannot start its second process: {error}");
        let (editor, mailbox) =
            start_editor(queue).map_err(|it| NoLastAnswers::Failed(no_editor(it)))?;
        Ok(EditorLink {
            diversion,
            editor,
            mailbox,
            diverted: BTreeMap::new(),
        })
    }

    /// See `Firewall::give_last_answers`.
    pub fn give(
        &mut self,
        flows: &BTreeMap<Flow, bool>,
    ) -> Result<Vec<(Flow, Sighting)>, NoLastAnswers> {
        for (flow, is_advised) in &mut self.diverted {
            if !*is_advised && flows.get(flow) == Some(&true) {
                self.mailbox.post(&Advice::Waiting(*flow));
                *is_advised = true;
            }
        }
        self.divert_only(flows.keys().copied().collect())
            .map_err(NoLastAnswers::Failed)?;
        let sightings = self.mailbox.exchange();
        if self.mailbox.has_ended {
            return Err(NoLastAnswers::Failed(
                "the second process of gracestop has died".into(),
            ));
        }
        Ok(sightings)
    }

    /// Takes every connection out of the queue, and lets the editor empty that and exit. Only then
    /// does the table go, since the kernel drops what is queued when it does.
    pub fn end(mut self) -> Vec<(Flow, Sighting)> {
        let flows = Vec::from_iter(self.diverted.keys().copied());
        let _ = self.diversion.remove(&flows);
        let _ = self.mailbox.stream.shutdown(Shutdown::Write);
        let mut sightings = Vec::new();
        while !self.mailbox.has_ended {
            if !has_mail_in_time(&self.mailbox) {
                // The editor has not exited, so the PID is still its own.
                let _ = self.editor.kill();
                break;
            }
            sightings.extend(self.mailbox.exchange::<(Flow, Sighting)>());
        }
        let _ = self.editor.wait();
        sightings
    }

    fn divert_only(&mut self, wanted: BTreeSet<Flow>) -> Result<(), String> {
        let present = BTreeSet::from_iter(self.diverted.keys().copied());
        let added = Vec::from_iter(&wanted - &present);
        let removed = Vec::from_iter(&present - &wanted);
        self.diversion.add(&added)?;
        self.diverted
            .extend(added.into_iter().map(|flow| (flow, false)));
        self.diversion.remove(&removed)?;
        for flow in removed {
            self.diverted.remove(&flow);
            self.mailbox.post(&Advice::Forget(flow));
        }
        Ok(())
    }
}

/// Returns once it is ready. It then has the only descriptor of the queue.
fn start_editor(queue: OwnedFd) -> io::Result<(Child, Mailbox)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut mailbox = Mailbox::new(ours)?;
    let editor = Command::new("/proc/self/exe")
        .arg0("gracestop")
        .arg(AS_EDITOR)
        .current_dir("/")
        .process_group(0)
        .stdin(queue)
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .spawn()?;
    if !has_mail_in_time(&mailbox) {
        return Err(io::ErrorKind::TimedOut.into());
    }
    mailbox.exchange::<()>();
    Ok((editor, mailbox))
}

fn has_mail_in_time(mailbox: &Mailbox) -> bool {
    let wait = || is_ready(&mailbox.stream, PollFlags::IN, PATIENCE);
    rustix::io::retry_on_intr(wait) == Ok(true)
}
