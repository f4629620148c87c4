use super::system::{System, procs::Handle};
use crate::model::{Exit, Fact, Fault, Pid, Stat, unless_gone};
use std::time::Duration;

/// One particular process, and never a later one with its PID.
pub struct PidRef {
    pid: Pid,
    /// Identifies the process where there is no handle.
    start: Duration,
    handle: Option<Box<dyn Handle>>,
}

impl PidRef {
    /// What is read about `pid` after this is about the same process, for as long as that lives.
    pub fn new(system: &dyn System, pid: Pid) -> Fact<(PidRef, Stat)> {
        let handle = system.handle(pid).filter(|handle| handle.may_be_kept());
        let stat = system.stat(pid)?;
        if handle.is_none() {
            // Once the process's tick is over, no successor can have the same start time.
            let left = (stat.start + system.tick()).saturating_sub(system.clock());
            system.sleep(left.min(system.tick()));
        }
        let start = stat.start;
        Ok((PidRef { pid, start, handle }, stat))
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn handle(&self) -> Option<&dyn Handle> {
        self.handle.as_deref()
    }

    /// The process's `Stat` now, or `Fault::Gone`.
    pub fn stat(&self, system: &dyn System) -> Fact<Stat> {
        let stat = system.stat(self.pid);
        if self.handle().map(Handle::has_ended).transpose()? == Some(true) {
            return Err(Fault::Gone);
        }
        let stat = stat?;
        if stat.start != self.start || stat.gone() {
            return Err(Fault::Gone);
        }
        Ok(stat)
    }

    /// How the process has ended. A zombie shows that until it is reaped, and a handle only afterwards, so
    /// `None` means that it is worth asking again.
    pub fn exit(&self, system: &dyn System) -> Fact<Option<Exit>> {
        let from_handle = || self.handle().map_or(Err(Fault::Gone), Handle::exit);
        if let Ok(Some(exit)) = from_handle() {
            return Ok(Some(exit));
        }
        match system.exit_of_zombie(self.pid, self.start) {
            Ok(exit) => Ok(Some(exit)),
            Err(_) => from_handle(),
        }
    }

    /// Whether the PID now belongs to another process.
    pub fn is_replaced(&self, system: &dyn System) -> Fact<bool> {
        if self.handle().map(Handle::has_ended).transpose()? == Some(false) {
            return Ok(false);
        }
        Ok(unless_gone(system.stat(self.pid))?.is_some_and(|stat| stat.start != self.start))
    }

    /// A short-lived reference for sending a signal, checked to be to the same process.
    /// A handle that is opened before the check is as good as one that was held all along.
    pub fn checked(&self, system: &dyn System) -> Fact<PidRef> {
        let checked = PidRef {
            pid: self.pid,
            start: self.start,
            handle: system.handle(self.pid),
        };
        checked.stat(system)?;
        Ok(checked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::{
        fake::{Fake, FakeProcess, Machine},
        system::procs::Procs,
    };
    use std::process::{Command, Stdio};

    #[test]
    fn without_a_handle_only_the_same_start_time_passes_the_check() {
        let system = crate::os::open().unwrap();
        let mut cat = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let (pinned, _) = PidRef::new(&*system, Pid::new(cat.id()).unwrap()).unwrap();
        let check = |start| {
            PidRef {
                pid: pinned.pid,
                start,
                handle: None,
            }
            .checked(&*system)
            .map(drop)
        };
        assert_eq!(check(pinned.start), Ok(()));
        assert_eq!(
            check(pinned.start - Duration::from_millis(10)),
            Err(Fault::Gone)
        );
        cat.wait().unwrap();
    }

    #[test]
    fn without_a_handle_a_newborn_is_pinned_only_once_its_tick_is_over() {
        let newborn = FakeProcess {
            start: Machine::UPTIME,
            ..FakeProcess::new(0, "init")
        };
        let fake = Fake::new(Machine {
            has_handles: false,
            ..Machine::new(1, [newborn])
        });
        PidRef::new(&fake, Pid::INIT).unwrap();
        assert!(fake.clock() >= Machine::UPTIME + fake.tick());
    }
}
