use super::{Sys, failed, raw, threads::with_stall_guard};
use crate::model::{Fact, Fault, Pid, Signal, Stat};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Resource, getrlimit},
};
use std::{
    os::fd::{AsRawFd, OwnedFd},
    sync::LazyLock,
    time::Duration,
};

/// One particular process, and never a later one with its PID. A signal can only be sent to a pin.
pub struct PidRef {
    system: Sys,
    pid: Pid,
    /// Identifies the process where there is no handle.
    start: Duration,
    pub(super) handle: Option<OwnedFd>,
}

impl PidRef {
    /// What is read about `pid` after this is about the pinned process, for as long as that lives.
    pub fn new(system: Sys, pid: Pid) -> Fact<(PidRef, Stat)> {
        let handle = system.handle(pid).filter(leaves_room);
        let stat = system.stat(pid)?;
        if handle.is_none() {
            // Once its tick is over, no successor can have the same start time.
            std::thread::sleep(
                (stat.start + system.tick()).saturating_sub(system.clock()).min(system.tick()),
            );
        }
        Ok((PidRef { system, pid, start: stat.start, handle }, stat))
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn age(&self) -> Duration {
        self.system.clock().saturating_sub(self.start)
    }

    /// Its `Stat` now, or `Fault::Gone`.
    pub fn stat(&self) -> Fact<Stat> {
        let stat = current(self.system, self.pid, self.start);
        match self.handle.as_ref().map(ended).transpose()? {
            Some(true) => Err(Fault::Gone),
            _ => stat,
        }
    }

    /// Whether the PID now belongs to another process.
    pub fn replaced(&self) -> bool {
        self.system.stat(self.pid).is_ok_and(|stat| stat.start != self.start)
    }

    pub fn send(&self, signal: Signal) -> Fact<()> {
        if let Some(handle) = &self.handle {
            return send_through(handle, self.pid, signal);
        }
        // A handle opened before the check is as good as one that was held all along.
        let handle = self.system.handle(self.pid);
        let PidRef { system, pid, start, .. } = *self;
        with_stall_guard(Duration::from_secs(1), move || current(system, pid, start))?;
        match &handle {
            Some(handle) => send_through(handle, pid, signal),
            None => raw::kill(pid, Some(signal)),
        }
    }
}

/// Handles must not use up the descriptors that reading facts needs. A new descriptor has the
/// lowest free number, so its number says how many are in use.
fn leaves_room(handle: &OwnedFd) -> bool {
    const RESERVE: u64 = 32;
    static LIMIT: LazyLock<u64> = LazyLock::new(|| getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX));
    handle.as_raw_fd() as u64 + RESERVE < *LIMIT
}

fn current(system: Sys, pid: Pid, start: Duration) -> Fact<Stat> {
    let stat = system.stat(pid)?;
    if stat.start == start && !stat.gone() { Ok(stat) } else { Err(Fault::Gone) }
}

fn ended(handle: &OwnedFd) -> Fact<bool> {
    let ready = rustix::io::retry_on_intr(|| {
        poll(&mut [PollFd::new(handle, PollFlags::IN)], Some(&Timespec::default()))
    });
    Ok(ready.map_err(|errno| failed(errno, "poll"))? > 0)
}

fn send_through(handle: &OwnedFd, pid: Pid, signal: Signal) -> Fact<()> {
    if ended(handle)? {
        return Err(Fault::Gone);
    }
    match raw::kill_handle(handle, signal) {
        // A seccomp profile may forbid this call alone. `kill` tells that from a real refusal.
        Err(fault) if fault != Fault::Gone && !ended(handle)? => raw::kill(pid, Some(signal)),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::fake::{Fake, FakeProcess};
    use std::{
        os::unix::process::ExitStatusExt,
        process::{Command, Stdio},
        time::Instant,
    };

    #[test]
    fn without_a_handle_only_the_same_start_time_gets_a_signal() {
        let system = crate::os::open().unwrap();
        for (earlier, ended_by) in [(Duration::ZERO, Some(libc::SIGKILL)), (Duration::from_millis(10), None)]
        {
            let mut cat = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
            let (pin, _) = PidRef::new(system, Pid::new(cat.id()).unwrap()).unwrap();
            let sent = PidRef { start: pin.start - earlier, handle: None, ..pin }.send(Signal::KILL);
            assert_eq!((cat.wait().unwrap().signal(), sent.is_ok()), (ended_by, ended_by.is_some()));
        }
    }

    #[test]
    fn without_a_handle_a_newborn_is_pinned_only_once_its_tick_is_over() {
        let mut machine = Fake::new(Pid::INIT, vec![FakeProcess::default()]);
        machine.reused = Some(Pid::INIT);
        let system: Sys = Box::leak(Box::new(machine));
        system.children(Pid::INIT, 1).unwrap();
        let began = Instant::now();
        assert_eq!(PidRef::new(system, Pid::INIT).unwrap().0.age(), Duration::ZERO);
        assert!(began.elapsed() >= system.tick());
    }
}
