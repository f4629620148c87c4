//! The witness's own side: a copy of gracestop that stays in its process group, and reports each
//! signal that it gets. It also outlives a gracestop that is killed, and then asks the command to exit.

use crate::model::Pid;
use rustix::{net, process};
use std::{io, os::fd::OwnedFd};

/// What gracestop tells the witness. The witness sends single bytes back: 0 once it has its name, and then
/// the number of a signal, or 0 as the reply to a question.
#[derive(Clone, Copy)]
pub enum ToWitness {
    Command(process::Pid),
    /// The command has been reaped, or is to be left alone.
    NoCommand,
    /// The witness replies once it has reported every signal that it has had.
    Question,
}

impl ToWitness {
    /// A witness that is gone or stuck is given up on when it does not answer.
    pub fn send(self, link: &OwnedFd) {
        let number = match self {
            ToWitness::Command(pid) => pid.as_raw_nonzero().get(),
            ToWitness::NoCommand => 0,
            ToWitness::Question => -1,
        };
        let _ = net::send(link, &number.to_ne_bytes(), net::SendFlags::DONTWAIT);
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
        process::{PidfdFlags, Signal},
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
        ToWitness::NoCommand.send(link);
        let _ = net::shutdown(link, Shutdown::Both);
        fork::end(pid, libc::SIGCONT);
    }

    fn serve(link: &OwnedFd) -> io::Result<()> {
        let signals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK)?;
        let report = |byte: u8| net::send(link, &[byte], SendFlags::empty());
        let mut command = None;
        loop {
            let mut sources = [
                PollFd::new(&signals, PollFlags::IN),
                PollFd::new(link, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
            let mut message = [0; 4];
            let received = net::recv(link, &mut message, RecvFlags::DONTWAIT);
            while let Some(signal) = signals.read_signal()? {
                let _ = report(signal.ssi_signo as u8);
            }
            match (received, i32::from_ne_bytes(message)) {
                // A reset comes before the messages that are left.
                (Err(Errno::AGAIN | Errno::CONNRESET), _) => {}
                (Err(_) | Ok((0, _)), _) => break,
                (_, ..0) => drop(report(0)),
                (_, pid) => {
                    let pin = |pid| (pid, process::pidfd_open(pid, PidfdFlags::empty()));
                    command = process::Pid::from_raw(pid).map(pin);
                }
            }
        }
        match command {
            Some((_, Ok(pidfd))) => process::pidfd_send_signal(pidfd, Signal::TERM)?,
            None | Some((_, Err(Errno::SRCH))) => {}
            // Until this moment the command was gracestop's child, and had not been reaped.
            Some((pid, Err(_))) => process::kill_process(pid, Signal::TERM)?,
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
