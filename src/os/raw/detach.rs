//! Starting a child that keeps nothing of gracestop's, or of its caller's.

use super::{inherited::at_start, spawn::spawn_with};
use crate::model::{Ids, Pid, Settings};
use nix::sys::signal::SigSet;
use rustix::process::{Resource, chdir, setrlimit, setsid};
use std::{ffi::CString, fs, io, path::Path, process::Command};

/// What a child takes on before its program runs. For each `None` it keeps gracestop's own.
#[derive(Clone, Default)]
pub struct Setup {
    pub ids: Option<Ids>,
    /// The child enters it with its new rights, since its user may have turned it into a link.
    pub directory: Option<CString>,
    pub settings: Option<Settings>,
}

/// Starts `command` in a session of its own, with the standard streams alone, and with every signal
/// at its default and unblocked.
pub fn spawn_detached(command: &mut Command, setup: Setup) -> io::Result<Pid> {
    let descriptors = open_descriptors()?;
    let prepare = move || {
        for &descriptor in &descriptors {
            // SAFETY: it takes no pointer, and any number may be given.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        detach(&setup)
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
fn detach(setup: &Setup) -> io::Result<()> {
    setsid()?;
    setrlimit(Resource::Nofile, at_start().descriptors)?;
    if let Some(settings) = &setup.settings {
        take_on(settings)?;
    }
    if let Some(ids) = &setup.ids {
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
    if let Some(directory) = &setup.directory {
        // Otherwise a link to /proc/self/cwd would lead into the caller's directory.
        chdir(c"/")?;
        chdir(directory)?;
    }
    drop_capabilities()?;
    reset_signals();
    Ok(SigSet::empty().thread_set_mask()?)
}

/// A priority, a CPU or a score that the caller may not have is no reason to leave the service down.
#[cfg(target_os = "linux")]
fn take_on(settings: &Settings) -> io::Result<()> {
    use rustix::{
        fs::{Mode, OFlags, open},
        process::{setpriority_process, umask},
        thread::{CpuSet, sched_setaffinity},
    };

    let _ = setpriority_process(None, settings.nice);
    let mut cpus = CpuSet::new();
    settings.cpus.iter().for_each(|&cpu| cpus.set(cpu));
    let _ = sched_setaffinity(None, &cpus);
    if let Ok(file) = open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty()) {
        let _ = rustix::io::write(file, &settings.oom_score_adj);
    }

    umask(Mode::from_raw_mode(settings.umask));
    for (resource, limit) in settings.limits.iter().enumerate() {
        let values = [limit.soft, limit.hard];
        // SAFETY: the kernel's `rlimit64` is two `u64`, and the place for the old values may be null.
        if unsafe { libc::syscall(libc::SYS_prlimit64, 0usize, resource, &values, 0usize) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn take_on(_: &Settings) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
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
pub fn load_without_running(program: &Path, setup: Setup) -> io::Result<()> {
    use rustix::process::{self, Signal, WaitOptions};

    let path = CString::new(program.as_os_str().as_encoded_bytes())?;
    let parent = process::getpid();
    let load = move || {
        detach(&setup)?;
        rustix::fs::access(&path, rustix::fs::Access::EXEC_OK)?;
        // The program would run if its tracer died.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // SAFETY: this request ignores its other arguments.
        let is_traced = unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) } == 0;
        if !is_traced || process::getppid() != Some(parent) {
            return Err(io::Error::from_raw_os_error(libc::EPERM));
        }
        // The program's user could read the caller's environment, so it gets none.
        let (args, variables) = ([path.as_ptr(), std::ptr::null()], [std::ptr::null()]);
        // SAFETY: the path is a C string, and both lists end in null.
        unsafe { libc::execve(path.as_ptr(), args.as_ptr(), variables.as_ptr()) };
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
pub fn load_without_running(_: &Path, _: Setup) -> io::Result<()> {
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
        let child = spawn_detached(&mut command, Setup::default()).unwrap();
        let child = nix::unistd::Pid::from_raw(child.get());
        assert_eq!(
            wait::waitpid(child, None),
            Ok(wait::WaitStatus::Exited(child, 0))
        );
    }
}
