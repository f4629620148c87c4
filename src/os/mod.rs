//! Every system call, behind two traits: `System` reads, and `Control` acts and waits.

mod child;
pub mod console;
mod control;
#[cfg(test)]
pub mod fake;
mod host;
mod http;
mod launch;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod linux;
mod paths;
mod pid_ref;
mod plumbing;
#[cfg(any(not(target_os = "linux"), feature = "portable"))]
mod portable;
mod probe;
#[cfg(any(target_os = "macos", test))]
mod procargs;
mod raw;
mod reader;
mod stall_guard;
mod system;
pub mod terminal;
pub mod users;
mod witness;

pub use control::{ChildChange, Control, Wake};
pub use host::Host;
pub use pid_ref::PidRef;
pub(in crate::os) use plumbing::{
    TAIL_SIZE, failed, fault, is_ready, null_input, pipe, read_at, start_thread, with_mask,
};
pub use plumbing::{inode, lock, random};
pub use raw::{die_of, hide_arguments_of_restart};
pub use reader::{About, Reader};
pub use system::{
    System,
    files::{FileKind, SmallFile},
    net::{Closings, Knock, Sockets},
};

#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub(in crate::os) use linux as back_end;
#[cfg(any(not(target_os = "linux"), feature = "portable"))]
pub(in crate::os) use portable as back_end;

pub use back_end::{open, run_if_editor};
