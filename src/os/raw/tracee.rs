//! Reading the system call at which a traced thread has stopped. All of this runs in the tracer, and
//! so makes system calls alone.

use super::{kill::checked, rights::gains_rights};
use crate::{model::Pid, programs::kinds::INTERNAL_THREADS};
use libc::{c_int, c_long};
use rustix::{io::Errno, process};
use std::ffi::CStr;

const PTRACE_GET_SYSCALL_INFO: c_int = 0x420e;

/// The values of `AUDIT_ARCH` for the 32-bit programs that a 64-bit kernel may run.
const I386: u32 = 0x4000_0003;
const ARM: u32 = 0x4000_0028;
/// i386 also has this one call for all that concerns sockets.
const SOCKETCALL: c_long = 102;

/// A thread that is about to bind or connect a socket.
pub struct SocketCall {
    pub kind: CallKind,
    pub thread: Pid,
    pub descriptor: c_int,
    /// A `sockaddr`, and some bytes after it.
    pub address: [u8; 112],
    pointer: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Bind,
    Connect,
    /// The tracee is about to run a program that is not traced. There is no socket and no address.
    Escape,
}

/// The start of a `ptrace_syscall_info`.
#[repr(C)]
#[derive(Default)]
struct Info {
    op: u8,
    arch: u32,
    pointers: [u64; 2],
    number: u64,
    arguments: [u64; 2],
}

impl SocketCall {
    fn new(kind: CallKind, thread: Pid, [descriptor, pointer]: [u64; 2]) -> SocketCall {
        SocketCall {
            kind,
            thread,
            descriptor: descriptor as c_int,
            address: peek(thread, pointer),
            pointer,
        }
    }

    /// Turns the port into 0, on which nothing can listen, so that the connection is refused.
    pub fn refuse(&self) {
        let mut word: [u8; size_of::<usize>()] = peek(self.thread, self.pointer);
        word[2..4].fill(0);
        let (request, word) = (libc::PTRACE_POKEDATA as _, usize::from_ne_bytes(word));
        let _ = ptrace(request, self.thread.get(), self.pointer as usize, word);
    }
}

/// Whether the thread is worth tracing any further.
pub fn examine_call(thread: c_int, on_call: impl Fn(&SocketCall)) -> bool {
    const ENTRY: u8 = 1;
    let mut info = Info::default();
    let buffer = &raw mut info as usize;
    let _ = ptrace(PTRACE_GET_SYSCALL_INFO, thread, size_of::<Info>(), buffer);
    let (ENTRY, Some(thread)) = (info.op, Pid::new(thread)) else {
        return true;
    };

    if let Some((kind, arguments)) = socket_call(thread, &info) {
        on_call(&SocketCall::new(kind, thread, arguments));
    }
    let [first, second] = info.arguments;
    match info.number as c_long {
        _ if is_foreign(info.arch) => true,
        libc::SYS_prctl if first as c_int == libc::PR_SET_NAME => {
            let name: [u8; 16] = peek(thread, second);
            let mut internal = INTERNAL_THREADS.iter();
            !internal.any(|start| name.starts_with(start.as_bytes()))
        }
        // A program such as sudo would gain no rights under a tracer that has none.
        libc::SYS_execve if !process::geteuid().is_root() => {
            let path: [u8; 256] = peek(thread, first);
            let escapes = CStr::from_bytes_until_nul(&path).is_ok_and(gains_rights);
            if escapes {
                on_call(&SocketCall::new(CallKind::Escape, thread, [0, 0]));
            }
            !escapes
        }
        _ => true,
    }
}

fn is_foreign(arch: u32) -> bool {
    cfg!(target_pointer_width = "64") && [I386, ARM].contains(&arch)
}

/// Returns the kind of call, its descriptor, and the pointer to its address.
fn socket_call(thread: Pid, info: &Info) -> Option<(CallKind, [u64; 2])> {
    let mut call = (info.number as c_long, info.arguments);
    let [bind, connect] = match info.arch {
        I386 if call.0 == SOCKETCALL => {
            let argument = |index: u64| u32::from_ne_bytes(peek(thread, call.1[1] + 4 * index));
            call = (call.1[0] as c_long, [0, 1].map(|it| argument(it).into()));
            [2, 3]
        }
        I386 => [361, 362],
        ARM => [282, 283],
        _ => [libc::SYS_bind, libc::SYS_connect],
    };
    match call {
        (number, arguments) if number == bind => Some((CallKind::Bind, arguments)),
        (number, arguments) if number == connect => Some((CallKind::Connect, arguments)),
        _ => None,
    }
}

fn peek<const N: usize>(thread: Pid, pointer: u64) -> [u8; N] {
    let mut bytes = [0; N];
    // A shorter value may lie at the end of its page, so no word reaches across two.
    let mut word = [0; size_of::<usize>()];
    for (index, byte) in bytes.iter_mut().enumerate() {
        let from = (pointer as usize).wrapping_add(index);
        let offset = from % word.len();
        if index == 0 || offset == 0 {
            word.fill(0);
            let (request, into) = (libc::PTRACE_PEEKDATA as _, word.as_mut_ptr() as usize);
            let _ = ptrace(request, thread.get(), from - offset, into);
        }
        *byte = word[offset];
    }
    bytes
}

pub(super) fn ptrace(
    request: c_int,
    thread: c_int,
    address: usize,
    data: usize,
) -> Result<(), Errno> {
    // SAFETY: the two requests that write are made in this file, with a buffer of the right size as `data`.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, address, data) } as _)
}
