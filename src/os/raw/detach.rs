//! Starting a child that keeps nothing of gracestop's, or of its caller's.

use super::{inherited::at_start, spawn::spawn_with};
use crate::model::Pid;
use nix::sys::signal::SigSet;
use rustix::process::{Resource, setrlimit, setsid};
use std::{fs, io, path::Path, process::Command};

#[derive(Clone)]
pub struct Ids {
    pub user: u32,
    pub group: u32,
    pub groups: Vec<u32>,
}

/// Starts `command` in a session of its own, with the standard streams alone, and with every signal
/// at its default and unblocked.
pub fn spawn_detached(command: &mut Command, ids: Option<Ids>) -> io::Result<Pid> {
    let descriptors = open_descriptors()?;
    let prepare = move || {
        for &descriptor in &descriptors {
            // SAFETY: it takes no pointer, and any number may be given.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        detach(ids.as_ref())
    };
    // SAFETY: `prepare` makes system calls alone.
    unsafe { spawn_with(command, prepare) }
}

/// Lists every descriptor but the standard streams. Any of the caller's may be a lock, or a pipe that it
/// waits on.
fn open_descriptors() -> io::Result<Vec<i32>> {
    let is_linux = cfg!(target_os = "linux");
    let entries = fs::read_dir(if is_linux { "/proc/self/fd" } else { "/dev/fd" })?;
    let mut numbers = Vec::new();
    for entry in entries {
        numbers.extend(entry?.file_name().to_string_lossy().parse::<i32>());
    }
    numbers.retain(|&number| number > 2);
    Ok(numbers)
}

/// A child calls this between `fork` and `exec`.
fn detach(ids: Option<&Ids>) -> io::Result<()> {
    setsid()?;
    setrlimit(Resource::Nofile, at_start().descriptors)?;
    if let Some(ids) = ids {
        // SAFETY: the list outlives the call, which is given its length.
        let has_failed = unsafe {
            libc::setgroups(ids.groups.len() as _, ids.groups.as_ptr()) != 0
                || libc::setgid(ids.group) != 0
                || libc::setuid(ids.user) != 0
        };
        if has_failed {
            return Err(io::Error::last_os_error());
        }
        leave_keyring();
    }
    drop_capabilities()?;
    reset_signals();
    Ok(SigSet::empty().thread_set_mask()?)
}

/// Whoever has the session's keyring may use the caller's keys, such as Kerberos tickets.
#[cfg(target_os = "linux")]
fn leave_keyring() {
    // SAFETY: a null name asks for a new keyring. Where the call is forbidden, so is using a key.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0usize) };
}

/// The ambient capabilities go with the inheritable ones.
#[cfg(target_os = "linux")]
fn drop_capabilities() -> io::Result<()> {
    use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
    let mut sets = capabilities(None)?;
    if !sets.inheritable.is_empty() {
        sets.inheritable = CapabilitySet::empty();
        set_capabilities(None, sets)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn leave_keyring() {}

#[cfg(not(target_os = "linux"))]
fn drop_capabilities() -> io::Result<()> {
    Ok(())
}

/// Ignoring a signal discards one that is pending. That has come for the caller's process group, as
/// a hang-up does, before the child had left it.
const DISPOSITIONS: [libc::sighandler_t; 2] = [libc::SIG_IGN, libc::SIG_DFL];

/// The C library would refuse two of them, which it keeps for its own use.
#[cfg(target_os = "linux")]
fn reset_signals() {
    for signal in 1..=64 {
        for action in DISPOSITIONS.map(|handler| [handler, 0, 0, 0, 0]) {
            // SAFETY: the kernel's `sigaction` starts with the handler, and its mask has 8 bytes.
            unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &action, 0usize, 8usize) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn reset_signals() {
    for signal in 1..32 {
        for handler in DISPOSITIONS {
            // SAFETY: neither is a function.
            unsafe { super::catching::set_disposition(signal, handler, 0) };
        }
    }
}

/// A traced child stops before the first instruction of a new program, and is killed there.
/// EPERM means that it could not be traced.
#[cfg(target_os = "linux")]
pub fn load_without_running(program: &Path, ids: Option<Ids>) -> io::Result<()> {
    use rustix::process::{self, Signal, WaitOptions};
    use std::ffi::CString;

    let path = CString::new(program.as_os_str().as_encoded_bytes())?;
    let parent = process::getpid();
    let load = move || {
        detach(ids.as_ref())?;
        rustix::fs::access(&path, rustix::fs::Access::EXEC_OK)?;
        // The program would run if its tracer died.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // SAFETY: this request ignores its other arguments.
        let is_traced = unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) } == 0;
        if !is_traced || process::getppid() != Some(parent) {
            return Err(io::Error::from_raw_os_error(libc::EPERM));
        }
        // SAFETY: the path is a C string, and the list ends in null.
        unsafe { libc::execv(path.as_ptr(), [path.as_ptr(), std::ptr::null()].as_ptr()) };
        Err(io::Error::last_os_error())
    };
    let mut command = Command::new(program);
    // SAFETY: `load` makes system calls alone.
    let child = unsafe { spawn_with(&mut command, load) }?;

    let child = process::Pid::from_raw(child.get()).expect("a child has a PID");
    process::kill_process(child, Signal::KILL)?;
    let wait = || rustix::io::retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
    while wait()?.is_some_and(|(_, status)| status.stopped()) {}
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn load_without_running(_: &Path, _: Option<Ids>) -> io::Result<()> {
    Err(io::Error::from_raw_os_error(libc::EPERM))
}

#[cfg(test)]
mod tests {
    use super::*;
    use nix::sys::{signal, wait};
    use std::os::unix::process::CommandExt;

    #[test]
    fn a_hang_up_that_comes_before_the_child_has_left_does_not_end_it() {
        let hang_up = || Ok(signal::raise(signal::SIGHUP)?);
        let mut command = Command::new("true");
        // SAFETY: it is one system call.
        unsafe { command.pre_exec(hang_up) };
        let child = spawn_detached(&mut command, None).unwrap();
        let child = nix::unistd::Pid::from_raw(child.get());
        assert_eq!(
            wait::waitpid(child, None),
            Ok(wait::WaitStatus::Exited(child, 0))
        );
    }
}
