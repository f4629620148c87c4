//! The one place that sleeps: on gracestop's own signals, the targets' exits, work in the
//! background, a typed line, and a deadline.

use crate::{
    model::{Fact, Signal},
    os::{
        failed, pipe,
        raw::{self, Caught},
    },
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, ioctl_fionbio},
};
use std::{
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

pub struct Events {
    /// The reading end of the pipe that signal handlers and `raw::wake` write to.
    wake_pipe: File,
    pub exits: exits::Exits,
    work_done: Arc<AtomicUsize>,
}

impl Events {
    /// Turns `signals` into events.
    pub fn new(signals: &[Signal]) -> io::Result<Events> {
        let (reading, writing) = pipe()?;
        ioctl_fionbio(&writing, true)?;
        let exits = exits::Exits::new()?;
        raw::catch(signals, writing);
        Ok(Events {
            wake_pipe: reading,
            exits,
            work_done: Arc::default(),
        })
    }

    /// What another thread calls when it has finished a piece of work.
    pub fn work_reporter(&self) -> impl FnOnce() + Send + use<> {
        let work_done = Arc::clone(&self.work_done);
        move || {
            work_done.fetch_add(1, Ordering::SeqCst);
            raw::wake();
        }
    }

    /// Sleeps until there may be something to take, or one of the `others` is readable. True if there is input
    /// on stdin.
    pub fn sleep(
        &self,
        timeout: Duration,
        others: [Option<BorrowedFd<'_>>; 2],
        for_input: bool,
    ) -> Fact<bool> {
        let stdin = io::stdin();
        let input = for_input.then(|| stdin.as_fd());
        let sources = [
            Some(self.wake_pipe.as_fd()),
            self.exits.descriptor(),
            others[0],
            others[1],
            input,
        ];
        let present = sources.iter().flatten();
        let mut sources = Vec::from_iter(present.map(|it| PollFd::new(it, PollFlags::IN)));

        // `take_signals` may have emptied the pipe of the byte that announced this work.
        let has_work = self.work_done.load(Ordering::SeqCst) > 0;
        let timeout = if has_work { Duration::ZERO } else { timeout };
        // The kernel may oversleep by a thousandth of the timeout, and macOS takes no long ones.
        let timeout = timeout.min(Duration::from_secs(86_400)).mul_f64(0.998);
        match poll(&mut sources, Timespec::try_from(timeout).ok().as_ref()) {
            Ok(_) => Ok(for_input && sources.last().is_some_and(|it| !it.revents().is_empty())),
            Err(Errno::INTR) => Ok(false),
            Err(errno) => Err(failed(errno, "poll")),
        }
    }

    pub fn take_work_done(&self) -> usize {
        self.work_done.swap(0, Ordering::SeqCst)
    }

    /// CHLD is left out: it only serves to end a sleep.
    pub fn take_signals(&mut self) -> Vec<Caught> {
        let mut bytes = Vec::new();
        // The read ends in "would block" once the pipe is empty.
        let _ = self.wake_pipe.read_to_end(&mut bytes);
        let caught = bytes.chunks_exact(Caught::SIZE).filter_map(Caught::read);
        caught
            .chain(raw::take_overflow())
            .filter(|caught| caught.signal != Signal::CHLD)
            .collect()
    }
}

/// epoll gathers the handles into one descriptor, so that an exit costs the same however many
/// targets are left.
#[cfg(target_os = "linux")]
mod exits {
    use crate::model::TargetId;
    use rustix::{
        buffer::spare_capacity,
        event::{Timespec, epoll},
    };
    use std::{
        io,
        os::fd::{AsFd, BorrowedFd, OwnedFd},
    };

    pub struct Exits {
        epoll: OwnedFd,
        /// Each handle is added under its id plus this. An event with a lower number is from before `clear`.
        base: u64,
    }

    impl Exits {
        pub fn new() -> io::Result<Exits> {
            let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            Ok(Exits { epoll, base: 0 })
        }

        pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
            Some(self.epoll.as_fd())
        }

        /// Whether `take` will give `id` once this handle turns readable.
        pub fn add(&self, handle: BorrowedFd<'_>, id: TargetId) -> bool {
            let once = epoll::EventFlags::IN | epoll::EventFlags::ONESHOT;
            let number = epoll::EventData::new_u64(self.base + id as u64);
            epoll::add(&self.epoll, handle, number, once).is_ok()
        }

        pub fn clear(&mut self) {
            self.base += 1 << 32;
        }

        pub fn take(&self) -> io::Result<Vec<TargetId>> {
            let mut ready = Vec::with_capacity(1024);
            let at_once = Timespec::default();
            epoll::wait(&self.epoll, spare_capacity(&mut ready), Some(&at_once))?;
            let id_of = |event: &epoll::Event| event.data.u64().checked_sub(self.base);
            Ok(ready
                .iter()
                .filter_map(id_of)
                .map(|id| id as TargetId)
                .collect())
        }
    }
}

/// Elsewhere there are no handles.
#[cfg(not(target_os = "linux"))]
mod exits {
    use crate::model::TargetId;
    use std::{io, os::fd::BorrowedFd};

    pub struct Exits;

    impl Exits {
        pub fn new() -> io::Result<Exits> {
            Ok(Exits)
        }

        pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
            None
        }

        pub fn add(&self, _: BorrowedFd<'_>, _: TargetId) -> bool {
            false
        }

        pub fn clear(&mut self) {}

        pub fn take(&self) -> io::Result<Vec<TargetId>> {
            Ok(Vec::new())
        }
    }
}
