use crate::{
    model::{Exit, Fact, Fault, Pid, Signal},
    os::{failed, is_ready, raw, system::procs::Handle},
};
use rustix::{
    event::PollFlags,
    process::{self, PidfdFlags, Resource},
};
use std::{
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    sync::LazyLock,
    time::Duration,
};

/// How many descriptors are kept free for reading facts.
const RESERVE: u64 = 32;

pub struct Pidfd {
    descriptor: OwnedFd,
    pid: Pid,
}

impl Pidfd {
    /// `None` before Linux 5.3, or where a sandbox forbids it.
    pub fn open(pid: Pid) -> Option<Pidfd> {
        let descriptor =
            process::pidfd_open(process::Pid::from_raw(pid.get())?, PidfdFlags::empty()).ok()?;
        Some(Pidfd { descriptor, pid })
    }
}

impl Handle for Pidfd {
    fn has_ended(&self) -> Fact<bool> {
        let ask = || is_ready(&self.descriptor, PollFlags::IN, Duration::ZERO);
        rustix::io::retry_on_intr(ask).map_err(|errno| failed(errno, "poll"))
    }

    fn signal(&self, signal: Signal) -> Fact<()> {
        // The kernel lets a signal to a zombie succeed.
        if self.has_ended()? {
            return Err(Fault::Gone);
        }
        match raw::linux::pidfd_send_signal(&self.descriptor, signal) {
            // A seccomp profile may forbid this call alone. `kill` tells that from a real refusal.
            Err(fault) if fault != Fault::Gone && !self.has_ended()? => {
                raw::kill(self.pid, Some(signal))
            }
            result => result,
        }
    }

    fn exit(&self) -> Fact<Option<Exit>> {
        Ok(raw::linux::status_of_pidfd(&self.descriptor)?.map(Exit::from_wait_status))
    }

    fn may_be_kept(&self) -> bool {
        static LIMIT: LazyLock<u64> = LazyLock::new(|| {
            process::getrlimit(Resource::Nofile)
                .current
                .unwrap_or(u64::MAX)
        });
        // A new descriptor has the lowest free number, so its number says how many are in use.
        self.descriptor.as_raw_fd() as u64 + RESERVE < *LIMIT
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.descriptor.as_fd())
    }
}
