//! The one place that sleeps: on gracestop's own signals, the targets' exits and a deadline.

use super::{PidRef, failed, raw};
use crate::model::{Fact, Signal};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, ioctl_fionbio},
};
use std::{
    io::{self, PipeReader, Read},
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

pub enum Wake {
    Signal {
        signal: Signal,
        from_process: bool,
    },
    /// The process that `watch` was given with this key is gone.
    Exit(usize),
    Input,
}

pub struct Events {
    mailbox: PipeReader,
    exits: exits::Exits,
}

impl Events {
    /// Turns `signals` into events.
    pub fn new(signals: &[Signal]) -> Fact<Events> {
        let open = || {
            let (mailbox, slot) = io::pipe()?;
            ioctl_fionbio(&mailbox, true)?;
            ioctl_fionbio(&slot, true)?;
            raw::catch(signals, slot.into());
            io::Result::Ok(Events { mailbox, exits: exits::Exits::new()? })
        };
        open().map_err(|error| failed(error, "opening descriptors"))
    }

    /// Whether the exit of this process will be an event. If not, it has to be polled.
    pub fn watch(&self, pin: &PidRef, key: usize) -> bool {
        pin.handle.as_ref().is_some_and(|handle| self.exits.add(handle, key))
    }

    /// Sleeps until something happens, or for `timeout`. May wake early with nothing.
    pub fn wait(&mut self, timeout: Duration, input: Option<BorrowedFd<'_>>) -> Fact<Vec<Wake>> {
        let sources = input.into_iter().chain([self.mailbox.as_fd()]).chain(self.exits.fd());
        let mut sources: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        // The kernel may oversleep by a thousandth of the timeout, and macOS takes no long ones.
        let timeout = Timespec::try_from(timeout.min(Duration::from_secs(86_400)).mul_f64(0.998)).ok();
        if let Some(errno) = poll(&mut sources, timeout.as_ref()).err().filter(|&errno| errno != Errno::INTR)
        {
            return Err(failed(errno, "poll"));
        }
        let typed = input.is_some() && !sources[0].revents().is_empty();
        let mut wakes = self.signals();
        wakes.extend(self.exits.take().into_iter().map(Wake::Exit).chain(typed.then_some(Wake::Input)));
        Ok(wakes)
    }

    /// Lets signals act as they did at start, and returns those that came before.
    pub fn release(&mut self) -> Vec<Wake> {
        raw::restore(|signal| signal != libc::SIGPIPE);
        self.signals()
    }

    fn signals(&mut self) -> Vec<Wake> {
        let mut bytes = Vec::new();
        // It ends in "would block" once the mailbox is empty.
        let _ = self.mailbox.read_to_end(&mut bytes);
        let wake = |byte: u8| Wake::Signal {
            signal: Signal::reported((byte & !raw::FROM_PROCESS).into()),
            from_process: byte & raw::FROM_PROCESS != 0,
        };
        bytes.into_iter().map(wake).collect()
    }
}

/// epoll gathers the handles into one descriptor, so that an exit costs the same however many
/// targets are left.
#[cfg(target_os = "linux")]
mod exits {
    use rustix::{buffer::spare_capacity, event::Timespec, event::epoll};
    use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

    pub struct Exits(OwnedFd);

    impl Exits {
        pub fn new() -> std::io::Result<Exits> {
            Ok(Exits(epoll::create(epoll::CreateFlags::CLOEXEC)?))
        }

        pub fn fd(&self) -> Option<BorrowedFd<'_>> {
            Some(self.0.as_fd())
        }

        pub fn add(&self, handle: &OwnedFd, key: usize) -> bool {
            let once = epoll::EventFlags::IN | epoll::EventFlags::ONESHOT;
            epoll::add(&self.0, handle, epoll::EventData::new_u64(key as u64), once).is_ok()
        }

        pub fn take(&self) -> Vec<usize> {
            let mut ready = Vec::with_capacity(1024);
            let _ = epoll::wait(&self.0, spare_capacity(&mut ready), Some(&Timespec::default()));
            ready.iter().map(|event: &epoll::Event| event.data.u64() as usize).collect()
        }
    }
}

/// Elsewhere there are no handles.
#[cfg(not(target_os = "linux"))]
mod exits {
    use std::os::fd::{BorrowedFd, OwnedFd};

    pub struct Exits;

    impl Exits {
        pub fn new() -> std::io::Result<Exits> {
            Ok(Exits)
        }

        pub fn fd(&self) -> Option<BorrowedFd<'_>> {
            None
        }

        pub fn add(&self, _: &OwnedFd, _: usize) -> bool {
            false
        }

        pub fn take(&self) -> Vec<usize> {
            Vec::new()
        }
    }
}
