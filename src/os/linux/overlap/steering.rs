//! Choosing which of two listeners on one address gets a new connection.
//!
//! They form a group, in which the old one has index 0 and the new one index 1, and a BPF program
//! of the group returns an index. That program outlives gracestop. An index that is out of range
//! counts for nothing, so the last listener that is left gets every client. A new release may have
//! a listener for each of its workers, at the indexes from 1 on.

use super::{cookies, sharing};
use crate::{
    model::{Endpoint, OverlapPlan, Pid, Problem, Protocol, Side, Socket},
    os::{
        Sockets, inode,
        linux::{net::sockets, procs::procfs::Proc},
        probe, raw, users,
    },
};
use libc::sock_filter;
use rustix::{
    fs::{Uid, fchown},
    io::Errno,
    net::{self, sockopt},
    thread::{CapabilitySet, capabilities},
};
use std::{
    ffi::CString,
    fs, io,
    ops::RangeInclusive,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
};

const SO_DETACH_REUSEPORT_BPF: i32 = 68;
const OLD: u32 = 0;
const NEW: u32 = 1;

pub struct Steering {
    listeners: Vec<Listener>,
    /// Only sockets of one user can form a group.
    user: u32,
    /// The release that gets the clients, once the steering has begun.
    side: Option<Side>,
}

/// A listener of the old release.
struct Listener {
    socket: Socket,
    holder: Pid,
    descriptor: i32,
    /// The path of that descriptor in /proc.
    link: CString,
}

impl Steering {
    /// Finds out what can be known without a change to any socket. `user` is that of COMMAND, and is
    /// `None` for a release that starts just as the old one did.
    pub fn new(plan: &OverlapPlan, user: Option<u32>) -> Result<Steering, String> {
        let owner_of_first = || {
            let &(socket, holder) = plan.listeners.first()?;
            let (_, owner) = find_descriptor(holder, socket).ok()?;
            Some(owner)
        };
        let user = user.or_else(owner_of_first).unwrap_or(plan.user);
        let mut steering = Steering {
            listeners: Vec::new(),
            user,
            side: None,
        };
        if plan.listeners.is_empty() {
            require_user(plan.user, user)?;
            return Ok(steering);
        }
        check_tracing(user)?;
        for &(socket, holder) in &plan.listeners {
            let failed = |cause: io::Error| {
                format!("cannot use its listener on {}: {cause}", socket.endpoint())
            };
            let (descriptor, owner) = find_descriptor(holder, socket).map_err(failed)?;
            require_user(owner, user)?;
            let listener = Listener {
                socket,
                holder,
                descriptor,
                link: CString::new(format!("/proc/{holder}/fd/{descriptor}"))
                    .expect("it has no NUL"),
            };
            match steering.bind_beside(socket) {
                Err(Errno::ADDRINUSE) => listener.reach(false)?,
                bound => drop(bound.map_err(|errno| failed(errno.into()))?),
            }
            steering.listeners.push(listener);
        }
        Ok(steering)
    }

    /// The listeners that are being steered.
    pub fn sockets(&self) -> Vec<Socket> {
        if self.side.is_none() {
            return Vec::new();
        }
        self.listeners.iter().map(|it| it.socket).collect()
    }

    /// Whether the old release has closed its listener there. It makes system calls alone.
    pub fn has_closed(&self, endpoint: Endpoint) -> bool {
        let is_open = |it: &Listener| {
            rustix::fs::stat(&it.link).is_ok_and(|file| file.st_ino == it.socket.inode)
        };
        let mut listeners = self.listeners.iter();
        listeners.any(|it| it.socket.serves(endpoint) && !is_open(it))
    }

    /// `None` ends the steering, as far as only one release is left. A failure on one address does
    /// not keep it from the others.
    pub fn steer(&mut self, side: Option<Side>) -> Result<(), String> {
        let is_first = self.side.is_none();
        self.side = side.or(self.side);
        if self.side.is_none() {
            return Ok(());
        }
        let mut result = Ok(());
        for listener in &self.listeners {
            let socket = listener.socket;
            result = result.and(if is_first {
                self.begin(listener)
            } else {
                self.change(socket, side.is_none())
            });
        }
        result
    }

    fn change(&self, old: Socket, is_for_good: bool) -> Result<(), String> {
        let Some(indexes) = self.indexes(old, is_for_good) else {
            // There may be no program left, or no listener.
            let _ = self.set_program(old, None);
            return Ok(());
        };
        let attached = self.set_program(old, Some(indexes));
        attached.map_err(|errno| explain(old, errno))
    }

    /// The indexes of the listeners beside `old` that are to get the clients. `None` leaves that to the
    /// kernel.
    fn indexes(&self, old: Socket, is_for_good: bool) -> Option<RangeInclusive<u32>> {
        let listed = sockets::list(Sockets::Listeners(Protocol::Tcp), Some(old.port.number));
        let mut group = listed.unwrap_or(vec![old; 2]);
        group.retain(|it| it.can_share_with(&old));
        let last = group.len().max(2) as u32 - 1;
        let has_both = group.contains(&old) && group.len() > 1;
        match self.side? {
            _ if is_for_good && !has_both => None,
            Side::Old => Some(OLD..=OLD),
            // That index is out of range once the old listener closes, and then nothing steers.
            Side::New if is_for_good => Some(last..=last),
            Side::New => Some(NEW..=last),
        }
    }

    fn begin(&self, listener: &Listener) -> Result<(), String> {
        let socket = listener.socket;
        let has_no_group = self.bind_beside(socket).is_err();
        let may_have_cookies = has_no_group && cookies::have_been_sent();
        if has_no_group {
            listener.reach(true)?;
        }
        // A socket that is bound to a device forms no group with ours. Then the program is gone with
        // our socket, and there is none to take off.
        let prove = || {
            self.set_program(socket, Some(OLD..=OLD))?;
            let program = program(OLD..=OLD);
            let member = self.join(socket)?;
            raw::linux::set_option(&member, libc::SOL_SOCKET, SO_DETACH_REUSEPORT_BPF, 0)?;
            raw::linux::attach_reuseport_program(&member, &program)
        };
        prove().map_err(|errno| explain(socket, errno))?;
        if may_have_cookies {
            let member = self
                .bind_beside(socket)
                .map_err(|errno| explain(socket, errno))?;
            // Steering works without it, and a firewall may keep this host from its own port.
            let _ = cookies::keep_valid(member, socket);
        }
        Ok(())
    }

    fn set_program(
        &self,
        socket: Socket,
        indexes: Option<RangeInclusive<u32>>,
    ) -> rustix::io::Result<()> {
        let program = indexes.map(program);
        let member = self.join(socket)?;
        match program {
            Some(program) => raw::linux::attach_reuseport_program(&member, &program),
            None => raw::linux::set_option(&member, libc::SOL_SOCKET, SO_DETACH_REUSEPORT_BPF, 0),
        }
    }

    /// A listener of gracestop's own, for a moment. The releases' own would not do: the old one has
    /// no group at first, and one of MPTCP takes no program.
    fn join(&self, socket: Socket) -> rustix::io::Result<OwnedFd> {
        let member = self.bind_beside(socket)?;
        // With this option the socket drops the first packet of any client that it is given, who then sends
        // that again.
        raw::linux::set_option(&member, libc::IPPROTO_IP, libc::IP_MINTTL, 255)?;
        if socket.is_v6 {
            raw::linux::set_option(&member, libc::IPPROTO_IPV6, libc::IPV6_MINHOPCOUNT, 255)?;
        }
        net::listen(&member, 0)?;
        Ok(member)
    }

    fn bind_beside(&self, socket: Socket) -> rustix::io::Result<OwnedFd> {
        let address = socket.bound_address();
        let own = probe::tcp_socket(address)?;
        if self.user != users::own() {
            fchown(&own, Some(Uid::from_raw(self.user)), None)?;
        }
        if socket.is_v6 {
            sockopt::set_ipv6_v6only(&own, socket.v6_only)?;
        }
        sharing::share(&own)?;
        net::bind(&own, &address)?;
        Ok(own)
    }
}

impl Listener {
    /// Fails if the socket is out of gracestop's reach. `shares` gives it SO_REUSEPORT.
    fn reach(&self, shares: bool) -> Result<(), String> {
        let socket = self.socket;
        let work = || {
            let copy = sharing::duplicate_socket(self.holder, self.descriptor, socket.inode)?;
            if shares {
                sockopt::set_socket_reuseport(&copy, true)?;
            }
            Ok(())
        };
        // SAFETY: it makes system calls alone.
        #[allow(unsafe_code)]
        let result = unsafe { raw::linux::try_in_fork(work) };
        result.map_err(|errno| match errno {
            Errno::PERM => {
                "tracing the old release is forbidden here, as by Yama's ptrace_scope; that takes \
                            root with CAP_SYS_PTRACE, or a server that sets SO_REUSEPORT itself"
                    .into()
            }
            _ => explain(socket, errno),
        })
    }
}

/// Checks and hooks go to the release that their time to live names, and clients to one of `indexes`.
fn program(indexes: RangeInclusive<u32>) -> [sock_filter; 14] {
    use libc::{
        BPF_A, BPF_ABS, BPF_ADD, BPF_ALU, BPF_B, BPF_JA, BPF_JEQ, BPF_JMP, BPF_LD, BPF_MOD,
        BPF_RET, BPF_RSH,
    };
    let random = (libc::SKF_AD_OFF + libc::SKF_AD_RANDOM) as u32;
    let jump = |code: u32, k, jt, jf| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let plain = |code, k| jump(code, k, 0, 0);
    let load_from_ip_header = |offset| {
        plain(
            BPF_LD | BPF_B | BPF_ABS,
            (libc::SKF_NET_OFF + offset) as u32,
        )
    };
    [
        load_from_ip_header(0),
        plain(BPF_ALU | BPF_RSH, 4),
        // The time to live of version 4, or else the hop limit of version 6.
        jump(BPF_JMP | BPF_JEQ, 4, 0, 2),
        load_from_ip_header(8),
        plain(BPF_JMP | BPF_JA, 1),
        load_from_ip_header(7),
        jump(BPF_JMP | BPF_JEQ, probe::ttl_for(Side::Old).into(), 0, 1),
        plain(BPF_RET, OLD),
        jump(BPF_JMP | BPF_JEQ, probe::ttl_for(Side::New).into(), 0, 1),
        plain(BPF_RET, NEW),
        plain(BPF_LD | BPF_ABS, random),
        plain(BPF_ALU | BPF_MOD, indexes.end() - indexes.start() + 1),
        plain(BPF_ALU | BPF_ADD, *indexes.start()),
        plain(BPF_RET | BPF_A, 0),
    ]
}

/// Returns the socket's number in its holder, and the user that the socket belongs to.
fn find_descriptor(holder: Pid, socket: Socket) -> io::Result<(i32, u32)> {
    let mut found = None;
    let proc = Proc::open().map_err(io::Error::other)?;
    let visit = |number: &str, link: &[u8]| {
        if inode("socket", link) == Some(socket.inode) {
            found = number.parse().ok();
        }
    };
    proc.descriptors_in_full(holder.into(), visit)
        .map_err(io::Error::other)?;
    let number = found.ok_or_else(|| io::Error::other("it has been closed"))?;
    Ok((
        number,
        fs::metadata(format!("/proc/{holder}/fd/{number}"))?.uid(),
    ))
}

fn require_user(old: u32, new: u32) -> Result<(), String> {
    if old == new {
        return Ok(());
    }
    let names = users::Names::default();
    Err(format!(
        "the user would change from {} to {}",
        names.of(old),
        names.of(new)
    ))
}

fn check_tracing(user: u32) -> Result<(), String> {
    let may_trace_others =
        capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_PTRACE));
    if user != users::own() && !may_trace_others {
        return Err("tracing another user's process takes CAP_SYS_PTRACE".into());
    }
    sharing::try_to_trace().map_err(|errno| {
        format!("tracing is forbidden here, or Linux is older than 5.6: ptrace or pidfd_getfd says {errno}")
    })
}

fn explain(socket: Socket, errno: Errno) -> String {
    let cause = match errno {
        Errno::ADDRINUSE => Problem::NO_REUSE.into(),
        Errno::NOENT => "it is bound to a device".into(),
        _ => errno.to_string(),
    };
    format!(
        "the listener on {} cannot be steered: {cause}",
        socket.endpoint()
    )
}
