//! Sending a signal by PID.

use crate::{
    model::{Fact, Pid, Signal},
    os::fault,
};
use rustix::io::Errno;

/// `None` only asks whether a signal could be sent.
pub fn kill(pid: Pid, signal: Option<Signal>) -> Fact<()> {
    // SAFETY: it takes no pointer.
    let result = unsafe { libc::kill(pid.get(), signal.map_or(0, Signal::number)) };
    checked(result.into()).map_err(|errno| fault(errno, "kill"))
}

/// Checks the result of a call that returns -1 and sets `errno`.
pub fn checked(result: i64) -> Result<(), Errno> {
    match result {
        -1 => Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw())),
        _ => Ok(()),
    }
}
