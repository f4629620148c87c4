//! Using another process's connections for a moment. That takes a duplicate of each, and the
//! right to trace the process.

use crate::{
    model::{Fact, Fault, Inode, Pid},
    os::{
        inode,
        linux::{
            overlap::sharing::duplicate_socket,
            procs::{
                procfs::{Dir, Proc},
                records,
            },
        },
    },
};
use rustix::{
    net::{Shutdown, shutdown, sockopt::tcp_quickack},
    thread::{SecureComputingMode, secure_computing_mode},
};
use std::{collections::HashSet, os::fd::OwnedFd};

pub fn read_quickack(proc: &Proc, pid: Pid, among: &HashSet<Inode>) -> Fact<Vec<(Inode, bool)>> {
    with_each(proc, pid, among, |socket| tcp_quickack(socket))
}

/// The server can still read from them, and closes them when their clients do.
pub fn hang_up(pid: Pid, among: &HashSet<Inode>) {
    if let Ok(proc) = Proc::open() {
        let _ = with_each(&proc, pid, among, |socket| {
            shutdown(socket, Shutdown::Write)
        });
    }
}

/// A socket for which `work` fails is left out.
fn with_each<T>(
    proc: &Proc,
    pid: Pid,
    among: &HashSet<Inode>,
    work: fn(&OwnedFd) -> rustix::io::Result<T>,
) -> Fact<Vec<(Inode, T)>> {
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
    let use_one = |number: &str, link: &[u8]| {
        let socket = inode("socket", link).filter(|socket| among.contains(socket))?;
        let copy = duplicate_socket(pid, number.parse().ok()?, socket).ok()?;
        Some((socket, work(&copy).ok()?))
    };
    let mut results = Vec::new();
    proc.descriptors_in_full(pid.into(), |number, link| {
        results.extend(use_one(number, link))
    })?;
    Ok(results)
}
