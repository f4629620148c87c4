//! Reading `TCP_QUICKACK` of another process's sockets. That takes a duplicate of each, and the
//! right to trace the process.

use super::{
    procfs::{Dir, Proc},
    records,
    sharing::duplicate_socket,
};
use crate::{
    model::{Fact, Fault, Inode, Pid},
    os::inode,
};
use rustix::{
    net::sockopt::tcp_quickack,
    thread::{SecureComputingMode, secure_computing_mode},
};
use std::collections::HashSet;

pub fn read(proc: &Proc, pid: Pid, among: &HashSet<Inode>) -> Fact<Vec<(Inode, bool)>> {
    // systemd's usual filter answers `pidfd_getfd` by killing the caller.
    if secure_computing_mode() != Ok(SecureComputingMode::Disabled) {
        return Err(Fault::Hidden);
    }
    // A socket takes on the traffic class of whoever duplicates it.
    let classes = |dir: Dir| Ok(records::network_classes(&proc.read(dir, "cgroup")?));
    if classes(pid.into())? != classes(proc.own_pid().ok_or(Fault::Hidden)?.into())? {
        return Err(Fault::Hidden);
    }

    // A duplicate keeps a connection open, so each is closed at once.
    let read_one = |number: &str, link: &[u8]| {
        let socket = inode("socket", link).filter(|socket| among.contains(socket))?;
        let copy = duplicate_socket(pid, number.parse().ok()?, socket).ok()?;
        Some((socket, tcp_quickack(&copy).ok()?))
    };
    let mut answers = Vec::new();
    proc.descriptors_in_full(pid.into(), |number, link| {
        answers.extend(read_one(number, link))
    })?;
    Ok(answers)
}
