//! The tracer's own side: a fork of gracestop that follows the new release, and shows each `bind` of
//! it to a function before the kernel sees it.
//!
//! It keeps no list of what it traces, and is ended with KILL: the kernel then lets go of every
//! tracee, with any signal that was on its way. It gets KILL too if gracestop dies.

use super::kill::checked;
use crate::{model::Pid, os::with_mask, programs::kinds::INTERNAL_THREADS};
use libc::c_int;
use nix::sys::signal::SigSet;
use rustix::{
    io::Errno,
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType},
    process::{self, PTracer, Signal},
};
use std::{
    io, mem,
    os::fd::{AsRawFd, OwnedFd},
};

const PTRACE_GET_SYSCALL_INFO: c_int = 0x420e;

/// A thread that is about to bind a socket.
pub struct Bind<'a> {
    pub thread: Pid,
    pub descriptor: c_int,
    /// A `sockaddr`, and perhaps some bytes after it.
    pub address: &'a [u8],
}

/// Returns its PID, and the link to it. `on_bind` must make system calls alone, and may write to the
/// other end of that link.
pub fn start(on_bind: impl Fn(Bind, &OwnedFd)) -> io::Result<(Pid, OwnedFd)> {
    let (ours, theirs) = net::socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let parent = process::getpid();
    with_mask(SigSet::all(), || {
        // SAFETY: this is a fork, whose child makes system calls alone. It sends no signal when it
        // exits, so `wait` does not count it among gracestop's children.
        let pid = unsafe { libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) };
        if pid == 0 {
            let _ = serve(parent, &theirs, &on_bind);
            // SAFETY: it takes no pointer.
            unsafe { libc::_exit(0) };
        }
        Ok((Pid::new(pid).ok_or_else(io::Error::last_os_error)?, ours))
    })
}

pub fn end(tracer: Pid) {
    // SAFETY: the status may be null. The tracer has not been reaped, so the PID is its own.
    unsafe {
        libc::kill(tracer.get(), libc::SIGKILL);
        libc::waitpid(tracer.get(), std::ptr::null_mut(), libc::__WALL);
    }
}

/// For a child, between `fork` and `exec`. Returns once it is traced.
pub fn ask_to_be_traced(tracer: Pid, link: &OwnedFd) -> io::Result<()> {
    // Without Yama this fails, and is not needed.
    let tracer = process::Pid::from_raw(tracer.get());
    let _ = process::set_ptracer(tracer.map_or(PTracer::None, PTracer::ProcessID));
    let own = process::getpid().as_raw_nonzero().get();
    net::send(link, &own.to_ne_bytes(), SendFlags::NOSIGNAL)?;
    let mut errno = [libc::ESRCH as u8];
    net::recv(link, &mut errno, RecvFlags::empty())?;
    let _ = process::set_ptracer(PTracer::None);
    match errno {
        [0] => Ok(()),
        [errno] => Err(io::Error::from_raw_os_error(errno.into())),
    }
}

/// For a fork that exits afterwards. Whatever forbids tracing forbids this too.
pub fn try_to_be_traced() -> Result<(), Errno> {
    ptrace(libc::PTRACE_TRACEME as _, 0, 0, 0)
}

fn serve(
    parent: process::Pid,
    link: &OwnedFd,
    on_bind: &impl Fn(Bind, &OwnedFd),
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
    let seized = ptrace(
        libc::PTRACE_SEIZE as _,
        c_int::from_ne_bytes(command),
        0,
        options as usize,
    );
    let errno = seized.map_or_else(Errno::raw_os_error, |()| 0);
    net::send(link, &[errno as u8], SendFlags::NOSIGNAL)?;
    loop {
        resume_next(|bind| on_bind(bind, link))?;
    }
}

/// Waits for a tracee to stop, and lets it go on as it would have.
fn resume_next(on_bind: impl Fn(Bind)) -> Result<(), Errno> {
    const SYSCALL: c_int = libc::SIGTRAP | 0x80;
    // A stop that has been waited for would lose its signal if the tracer died just then.
    let (thread, code, status) = wait(libc::P_ALL, 0, libc::WSTOPPED | libc::WNOWAIT)?;
    if code != libc::CLD_TRAPPED {
        // Only now may its parent reap it.
        let _ = wait(libc::P_PID, thread, libc::WNOHANG);
        return Ok(());
    }
    let (request, signal) = match (status >> 8, status & 0xff) {
        (0, SYSCALL) if examine_call(thread, on_bind) => (libc::PTRACE_SYSCALL, 0),
        (0, SYSCALL) => (libc::PTRACE_DETACH, 0),
        (0, signal) => (libc::PTRACE_SYSCALL, signal),
        // Job control has suspended it, and it stays so until CONT.
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => (libc::PTRACE_LISTEN, 0),
        _ => (libc::PTRACE_SYSCALL, 0),
    };
    // It may have been killed meanwhile.
    let _ = ptrace(request as _, thread, 0, signal as usize);
    Ok(())
}

fn wait(kind: libc::idtype_t, id: c_int, options: c_int) -> Result<(c_int, c_int, c_int), Errno> {
    // SAFETY: zeroes are a valid `siginfo_t`, and the kernel fills in those of a child.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        checked(
            libc::waitid(
                kind,
                id as _,
                &mut info,
                options | libc::WEXITED | libc::__WALL,
            )
            .into(),
        )?;
        Ok((info.si_pid(), info.si_code, info.si_status()))
    }
}

/// Whether the thread is worth tracing any further.
fn examine_call(thread: c_int, on_bind: impl Fn(Bind)) -> bool {
    const ENTRY: u8 = 1;
    // The start of a `ptrace_syscall_info`.
    #[repr(C)]
    #[derive(Default)]
    struct Call {
        op: u8,
        arch_and_pointers: [u8; 23],
        number: u64,
        arguments: [u64; 2],
    }
    let mut call = Call::default();
    let _ = ptrace(
        PTRACE_GET_SYSCALL_INFO,
        thread,
        size_of::<Call>(),
        &raw mut call as usize,
    );
    let [first, pointer] = call.arguments;
    match (call.op, call.number as libc::c_long, Pid::new(thread)) {
        (ENTRY, libc::SYS_bind, Some(pid)) => on_bind(Bind {
            thread: pid,
            descriptor: first as c_int,
            address: &peek(thread, pointer),
        }),
        (ENTRY, libc::SYS_prctl, _) if first as c_int == libc::PR_SET_NAME => {
            let name = peek(thread, pointer);
            return !INTERNAL_THREADS
                .iter()
                .any(|start| name.starts_with(start.as_bytes()));
        }
        _ => {}
    }
    true
}

/// Enough for the address of a TCP socket, or the name of a thread.
fn peek(thread: c_int, pointer: u64) -> [u8; 32] {
    let mut bytes = [0; 32];
    for (index, word) in bytes.chunks_mut(size_of::<usize>()).enumerate() {
        let from = (pointer as usize).wrapping_add(index * word.len());
        // A shorter value may lie at the end of its page.
        let _ = ptrace(
            libc::PTRACE_PEEKDATA as _,
            thread,
            from,
            word.as_mut_ptr() as usize,
        );
    }
    bytes
}

fn ptrace(request: c_int, thread: c_int, address: usize, data: usize) -> Result<(), Errno> {
    // SAFETY: the two requests here that write are given a buffer of the right size as `data`.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, address, data) } as _)
}
