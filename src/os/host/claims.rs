//! Keeping two restarts of one service apart, with no lock file.
//!
//! Each identity of the service stands for one byte of an inode that every process can open, and a
//! restart holds a shared lock on its bytes. Nobody can keep it from taking such a lock, the kernel
//! drops that however gracestop ends, and no child inherits it. The kernel also names the holder of
//! another lock on the same byte, so one of a user who has no say in the service is passed over.

use crate::{
    model::{Claim, Identity, Pid},
    os::{random, users},
};
use nix::fcntl::{FcntlArg, fcntl};
use std::{
    collections::HashSet,
    fs::{self, File},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::PathBuf,
    time::Duration,
};

/// On Linux, each PID namespace has an inode of its own.
const INODE: &str = if cfg!(target_os = "linux") {
    "/proc/self/ns/pid"
} else {
    "/"
};

/// Two that claim at the same moment see each other. So each lets go, pauses at random, and tries
/// again.
const TRIES: usize = 8;
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

pub struct Claims {
    inode: File,
    /// Two network namespaces may each have a service on one port.
    network: Option<PathBuf>,
    claimed: HashSet<Identity>,
}

impl Claims {
    /// `None` on a system that has no such inode.
    pub fn new() -> Option<Claims> {
        Some(Claims {
            inode: File::open(INODE).ok()?,
            network: fs::read_link("/proc/self/ns/net").ok(),
            claimed: HashSet::new(),
        })
    }

    /// Fails with the PID of a restart that has claimed the service first.
    pub fn add(&mut self, claim: &Claim, user_of: &dyn Fn(Pid) -> Option<u32>) -> Result<(), Pid> {
        let mut new = claim.identities.clone();
        new.retain(|identity| !claim.only_asks && !self.claimed.contains(identity));
        let mut trusted = HashSet::from([0, users::own()]);
        trusted.extend(&claim.users);
        let id = |user: &String| user.parse().ok().or_else(|| users::id(user));
        trusted.extend(claim.chosen_user.iter().filter_map(id));

        let mut tries = 0;
        loop {
            self.set_locks(&new, libc::F_RDLCK as _);
            let Some(rival) = self.rival(&claim.identities, &trusted, user_of) else {
                self.claimed.extend(new);
                return Ok(());
            };
            self.set_locks(&new, libc::F_UNLCK as _);
            tries += 1;
            if tries == TRIES {
                return Err(rival);
            }
            std::thread::sleep(LONGEST_PAUSE.mul_f64(random() as f64 / u64::MAX as f64));
        }
    }

    /// Where the system has no locks, restarts are not kept apart.
    fn set_locks(&self, identities: &[Identity], kind: libc::c_short) {
        for identity in identities {
            let lock = self.lock_on(identity, users::own(), kind);
            let _ = fcntl(&self.inode, FcntlArg::F_SETLK(&lock));
        }
    }

    fn rival(
        &self,
        identities: &[Identity],
        trusted: &HashSet<u32>,
        user_of: &dyn Fn(Pid) -> Option<u32>,
    ) -> Option<Pid> {
        let holder = |identity, user| {
            // The kernel answers with a lock that would be in the way of this one.
            let mut lock = self.lock_on(identity, user, libc::F_WRLCK as _);
            fcntl(&self.inode, FcntlArg::F_GETLK(&mut lock)).ok()?;
            Pid::new(lock.l_pid).filter(|&holder| user_of(holder) == Some(user))
        };
        let of_any_user = |identity| trusted.iter().find_map(|&user| holder(identity, user));
        identities.iter().find_map(of_any_user)
    }

    /// Each user has a byte of their own, since the kernel names only one holder of a byte.
    fn lock_on(&self, identity: &Identity, user: u32, kind: libc::c_short) -> libc::flock {
        let network = match identity {
            Identity::Port(_) => self.network.as_ref(),
            _ => None,
        };
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((identity, user, network));
        libc::flock {
            l_type: kind,
            l_whence: libc::SEEK_SET as _,
            l_start: (hash % libc::off_t::MAX as u64) as _,
            l_len: 1,
            l_pid: 0,
        }
    }
}
