//! The state that gracestop was started with, which its children get back.

use crate::model::{Signal, SignalSet};
use nix::sys::signal::SigSet;
use rustix::process::{Resource, Rlimit, getrlimit};
use std::{mem, ptr, sync::OnceLock};

pub struct Inherited {
    ignored: SignalSet,
    pub mask: SigSet,
    pub closed: [bool; 3],
    pub descriptors: Rlimit,
}

/// Before `main`, Rust's runtime ignores PIPE and opens /dev/null on closed standard streams.
/// This runs earlier still.
#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static AT_START: extern "C" fn() = {
    extern "C" fn remember() {
        at_start();
        #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
        use_only_built_in_lookups();
    }
    remember
};

/// A static glibc crashes when it loads the host's modules to look a name up.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn use_only_built_in_lookups() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> libc::c_int;
    }
    let lookups = [
        (c"passwd", c"files"),
        (c"group", c"files"),
        (c"initgroups", c"files"),
        (c"hosts", c"files dns"),
    ];
    for (database, services) in lookups {
        // SAFETY: both are C strings, and no other thread exists yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

pub fn at_start() -> &'static Inherited {
    static INHERITED: OnceLock<Inherited> = OnceLock::new();
    INHERITED.get_or_init(|| Inherited {
        ignored: ignored_now(),
        mask: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
        // SAFETY: F_GETFD changes nothing, and any number may be asked about.
        closed: [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } == -1),
        descriptors: getrlimit(Resource::Nofile),
    })
}

/// When gracestop started.
pub fn was_ignored(signal: Signal) -> bool {
    at_start().ignored.has(signal)
}

fn ignored_now() -> SignalSet {
    let is_ignored = |signal: &Signal| {
        // SAFETY: zeroes are a valid `sigaction`, and without a new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal.number(), ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        }
    };
    let ignored = Signal::all_that_can_be_caught().filter(is_ignored);
    SignalSet(ignored.map(|signal| 1 << (signal.number() - 1)).sum())
}
