//! Reading `TCP_QUICKACK` of another process's sockets. That takes a duplicate of each, and the
//! right to trace the process.

use crate::{
    model::{Fact, Fault, Pid},
    os::{Descriptor, fault},
};
use rustix::{
    fs::fstat,
    net::sockopt::tcp_quickack,
    process::{
        PidfdFlags, PidfdGetfdFlags, {self},
    },
    thread::{SecureComputingMode, secure_computing_mode},
};

pub fn read(pid: Pid, sockets: &[Descriptor]) -> Fact<Vec<Option<bool>>> {
    // systemd's usual filter answers `pidfd_getfd` by killing the caller.
    if secure_computing_mode() != Ok(SecureComputingMode::Disabled) {
        return Err(Fault::Hidden);
    }
    let pid = process::Pid::from_raw(pid.get()).ok_or(Fault::Gone)?;
    let pidfd = process::pidfd_open(pid, PidfdFlags::empty());
    let pidfd = pidfd.map_err(|errno| fault(errno, "pidfd_open"))?;
    // A duplicate keeps a connection open, so each is closed at once.
    let read_one = |socket: &Descriptor| {
        let copy = process::pidfd_getfd(&pidfd, socket.number, PidfdGetfdFlags::empty()).ok()?;
        let is_same = fstat(&copy).ok()?.st_ino == socket.inode;
        tcp_quickack(&copy).ok().filter(|_| is_same)
    };
    Ok(sockets.iter().map(read_one).collect())
}
