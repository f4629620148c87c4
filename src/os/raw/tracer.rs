//! The tracer's own side: a fork of gracestop that follows a program and its descendants, and shows
//! each `bind` and `connect` of theirs to a function before the kernel sees it.
//!
//! It keeps no list of what it traces, and is ended with KILL: the kernel then lets go of every
//! tracee, with any signal that was on its way. It gets KILL too if gracestop dies.

use super::{
    fork,
    kill::checked,
    tracee::{self, SocketCall, ptrace},
};
use crate::model::Pid;
use libc::c_int;
use rustix::{
    io::Errno,
    net::{self, RecvFlags, SendFlags},
    process::{self, DumpableBehavior, PTracer, Signal},
};
use std::{
    io, mem,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::Command,
    sync::Arc,
};

/// The tracer lets go of its tracees on drop.
pub struct Tracer {
    pid: Pid,
    link: Arc<OwnedFd>,
}

/// What the function that sees a call has to tell gracestop.
pub type TracerNote = [u8; 64];

/// Starts a tracer, which then waits to be given one process.
///
/// # Safety
///
/// `on_call` runs in a fork, and must make system calls alone. It may not allocate, lock or panic.
pub unsafe fn start(on_call: impl Fn(&SocketCall) -> Option<TracerNote>) -> io::Result<Tracer> {
    let parent = process::getpid();
    let work = |link: &OwnedFd| serve(parent, link, &on_call).unwrap_or(());
    // SAFETY: `serve` makes system calls alone, and the caller vouches for `on_call`.
    let (pid, ours) = unsafe { fork::start(work) }?;
    let link = Arc::new(ours);
    Ok(Tracer { pid, link })
}

impl Tracer {
    /// The command will not run its program before it is traced, and fails to start if it cannot be.
    pub fn follow_command(&self, command: &mut Command) {
        let (tracer, link) = (self.pid, Arc::clone(&self.link));
        // SAFETY: the handshake makes system calls alone.
        unsafe { command.pre_exec(move || ask_to_be_traced(tracer, &link)) };
    }

    /// The process is traced from its next program on.
    pub fn follow_process(&self, pid: Pid) -> io::Result<()> {
        seize(pid.get(), &self.link)
    }

    /// The calls that have come since the last call.
    pub fn reports(&self) -> impl Iterator<Item = TracerNote> {
        std::iter::from_fn(|| {
            let mut report: TracerNote = [0; 64];
            let (length, _) = net::recv(&*self.link, &mut report, RecvFlags::DONTWAIT).ok()?;
            (length > 0).then_some(report)
        })
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        fork::end(self.pid, libc::SIGKILL);
    }
}

/// A child calls this between `fork` and `exec`. It returns once the child is traced.
fn ask_to_be_traced(tracer: Pid, link: &OwnedFd) -> io::Result<()> {
    // Under setcap the child is not dumpable. Even so, only a process with all its capabilities may trace
    // it.
    process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    // Without Yama this fails, and is not needed.
    let tracer = process::Pid::from_raw(tracer.get());
    let _ = process::set_ptracer(tracer.map_or(PTracer::None, PTracer::ProcessID));
    let result = seize(process::getpid().as_raw_pid(), link);
    let _ = process::set_ptracer(PTracer::None);
    result
}

/// Has the tracer at the other end of the link seize a process.
fn seize(pid: c_int, link: &OwnedFd) -> io::Result<()> {
    net::send(link, &pid.to_ne_bytes(), SendFlags::NOSIGNAL)?;
    let mut errno = [libc::ESRCH as u8];
    net::recv(link, &mut errno, RecvFlags::empty())?;
    match errno {
        [0] => Ok(()),
        [errno] => Err(io::Error::from_raw_os_error(errno.into())),
    }
}

/// Only a fork that exits afterwards may call this. Whatever forbids tracing forbids this too.
pub fn try_to_be_traced() -> Result<(), Errno> {
    ptrace(libc::PTRACE_TRACEME as _, 0, 0, 0)
}

fn serve(
    parent: process::Pid,
    link: &OwnedFd,
    on_call: &impl Fn(&SocketCall) -> Option<TracerNote>,
) -> Result<(), Errno> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(parent) {
        return Ok(());
    }
    let kept = link.as_raw_fd() as u32;
    // SAFETY: this fork uses no other descriptor of gracestop's, and drops none.
    unsafe {
        libc::syscall(libc::SYS_close_range, 0, kept - 1, 0);
        libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
    }

    let mut command = [0; 4];
    net::recv(link, &mut command, RecvFlags::empty())?;
    let options = libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE;
    let command = c_int::from_ne_bytes(command);
    let seized = ptrace(libc::PTRACE_SEIZE as _, command, 0, options as usize);
    let errno = seized.map_or_else(Errno::raw_os_error, |()| 0);
    net::send(link, &[errno as u8], SendFlags::NOSIGNAL)?;
    let show = |call: &SocketCall| {
        if let Some(report) = on_call(call) {
            let _ = net::send(link, &report, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    };
    loop {
        resume_next(show)?;
    }
}

/// Waits for a tracee to stop, and lets it go on as it would have.
fn resume_next(on_call: impl Fn(&SocketCall)) -> Result<(), Errno> {
    const SYSCALL: c_int = libc::SIGTRAP | 0x80;
    // A stop that has been waited for would lose its signal if the tracer died just then.
    let (thread, code, status) = wait(libc::P_ALL, 0, libc::WSTOPPED | libc::WNOWAIT)?;
    if code != libc::CLD_TRAPPED {
        // Only now may the tracee's parent reap it.
        let _ = wait(libc::P_PID, thread, libc::WNOHANG);
        return Ok(());
    }
    if status >> 8 == libc::PTRACE_EVENT_EXEC {
        // A second thread that runs a program takes the PID of the first. The kernel then refuses
        // every request until the tracer has waited for this stop.
        let _ = wait(libc::P_PID, thread, libc::WSTOPPED | libc::WNOHANG);
    }
    let (request, signal) = match (status >> 8, status & 0xff) {
        (0, SYSCALL) if tracee::examine_call(thread, on_call) => (libc::PTRACE_SYSCALL, 0),
        (0, SYSCALL) => (libc::PTRACE_DETACH, 0),
        (0, signal) => (libc::PTRACE_SYSCALL, signal),
        // Job control has suspended it, and it stays so until CONT.
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => (libc::PTRACE_LISTEN, 0),
        _ => (libc::PTRACE_SYSCALL, 0),
    };
    // The tracee may have been killed meanwhile.
    let _ = ptrace(request as _, thread, 0, signal as usize);
    Ok(())
}

fn wait(kind: libc::idtype_t, id: c_int, options: c_int) -> Result<(c_int, c_int, c_int), Errno> {
    let options = options | libc::WEXITED | libc::__WALL;
    // SAFETY: zeroes are a valid `siginfo_t`, and the kernel fills in those of a child.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        checked(libc::waitid(kind, id as _, &mut info, options).into())?;
        Ok((info.si_pid(), info.si_code, info.si_status()))
    }
}
