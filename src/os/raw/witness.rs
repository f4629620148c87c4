//! The witness's own side: a copy of gracestop that stays in its process group, and reports each
//! signal that it gets. It also outlives a gracestop that is killed, and then asks the command to exit.

use crate::model::Pid;
use rustix::net;
use std::{io, os::fd::OwnedFd};

/// What gracestop tells the witness. The witness sends single bytes back: 0 once it has its name, and then
/// the number of a signal, or 0 as the reply to a question.
#[derive(Clone, Copy)]
pub enum ToWitness {
    /// The commands that have not been reaped. There are two during an overlap.
    Commands([Option<Pid>; 2]),
    /// The witness replies once it has reported every signal that it has had.
    Question,
}

impl ToWitness {
    /// A witness that is gone or stuck is given up on when it does not answer.
    pub fn send(self, link: &OwnedFd) {
        let numbers = match self {
            ToWitness::Commands(pids) => pids.map(|pid| pid.map_or(0, Pid::get)),
            ToWitness::Question => [-1; 2],
        };
        let bytes = numbers.map(i32::to_ne_bytes);
        let _ = net::send(link, bytes.as_flattened(), net::SendFlags::DONTWAIT);
    }
}

pub use system::{end_witness, start_witness};

#[cfg(target_os = "linux")]
mod system {
    use super::*;
    use crate::os::raw::{arguments, fork};
    use nix::sys::{
        signal::SigSet,
        signalfd::{SfdFlags, SignalFd},
    };
    use rustix::{
        event::{PollFd, PollFlags, poll},
        io::Errno,
        net::{RecvFlags, SendFlags, Shutdown},
        process::{self, PidfdFlags, Signal},
    };
    use std::ffi::CStr;

    /// With gracestop's name or arguments, the witness would take `pkill gracestop` for a signal to the
    /// group.
    const NAME: &CStr = c"signal-witness";

    /// Returns its PID and the link to it, once it has its own name.
    pub fn start_witness() -> io::Result<(Pid, OwnedFd)> {
        let arguments_length = arguments::length();
        let work = |link: &OwnedFd| {
            let _ = rustix::thread::set_name(NAME);
            arguments::overwrite(arguments_length, NAME.to_bytes());
            let _ = net::send(link, &[0], SendFlags::empty());
            let _ = serve(link);
        };
        // SAFETY: `work` makes system calls alone.
        let (pid, link) = unsafe { fork::start(work) }?;
        // The wait also ends if the witness dies.
        rustix::io::retry_on_intr(|| net::recv(&link, &mut [0], RecvFlags::empty()))?;
        Ok((pid, link))
    }

    pub fn end_witness(pid: Pid, link: &OwnedFd) {
        ToWitness::Commands([None; 2]).send(link);
        let _ = net::shutdown(link, Shutdown::Both);
        fork::end(pid, libc::SIGCONT);
    }

    fn serve(link: &OwnedFd) -> io::Result<()> {
        let signals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK)?;
        let report = |byte: u8| net::send(link, &[byte], SendFlags::empty());
        let mut commands = [None, None];
        loop {
            let mut sources = [
                PollFd::new(&signals, PollFlags::IN),
                PollFd::new(link, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
            let mut message = [[0; 4]; 2];
            let received = net::recv(link, message.as_flattened_mut(), RecvFlags::DONTWAIT);
            while let Some(signal) = signals.read_signal()? {
                let _ = report(signal.ssi_signo as u8);
            }
            match (received, message.map(i32::from_ne_bytes)) {
                // A reset comes before the messages that are left.
                (Err(Errno::AGAIN | Errno::CONNRESET), _) => {}
                (Err(_) | Ok((0, _)), _) => break,
                (_, [..0, _]) => drop(report(0)),
                (_, pids) => {
                    let pin = |pid| (pid, process::pidfd_open(pid, PidfdFlags::empty()));
                    commands = pids.map(|pid| process::Pid::from_raw(pid).map(pin));
                }
            }
        }
        for command in commands.into_iter().flatten() {
            // One may have exited, and the other still gets its signal.
            let _ = match command {
                (_, Ok(pidfd)) => process::pidfd_send_signal(pidfd, Signal::TERM),
                (_, Err(Errno::SRCH)) => Ok(()),
                // Until this moment the command was gracestop's child, and had not been reaped.
                (pid, Err(_)) => process::kill_process(pid, Signal::TERM),
            };
        }
        Ok(())
    }
}

/// Only Linux has `run`.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    pub fn start_witness() -> io::Result<(Pid, OwnedFd)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn end_witness(_: Pid, _: &OwnedFd) {}
}
