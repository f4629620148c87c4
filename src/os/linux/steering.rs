//! Choosing which of two listeners on one address gets a new connection.
//!
//! They form a group, in which the old one has index 0 and the new one index 1, and a BPF program
//! of the group returns an index. That program outlives gracestop. An index that is out of range
//! counts for nothing, so the last listener that is left gets every client.

use super::{cookies, procfs::Proc, sharing};
use crate::{
    model::{OverlapPlan, Pid, Side, Socket},
    os::{inode, probe, raw, users},
};
use libc::sock_filter;
use rustix::{
    fs::{Uid, fchown},
    io::Errno,
    net::{self, sockopt},
    thread::{CapabilitySet, capabilities},
};
use std::{
    fs, io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
};

const SO_DETACH_REUSEPORT_BPF: i32 = 68;

pub struct Steering {
    listeners: Vec<Listener>,
    /// Only sockets of one user can form a group.
    user: u32,
    has_begun: bool,
}

/// One of the old release.
struct Listener {
    socket: Socket,
    holder: Pid,
    descriptor: i32,
}

impl Steering {
    /// Finds out what can be known without a change to any socket. `user` is that of COMMAND.
    pub fn new(plan: &OverlapPlan, user: u32) -> Result<Steering, String> {
        let mut steering = Steering {
            listeners: Vec::new(),
            user,
            has_begun: false,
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
            };
            match steering.bind_beside(socket) {
                Err(Errno::ADDRINUSE) => listener.with_copy(|_| Ok(()))?,
                bound => drop(bound.map_err(|errno| failed(errno.into()))?),
            }
            steering.listeners.push(listener);
        }
        Ok(steering)
    }

    /// Those that are being steered.
    pub fn sockets(&self) -> Vec<Socket> {
        let steered = self.listeners.iter().filter(|_| self.has_begun);
        steered.map(|it| it.socket).collect()
    }

    /// `None` takes the programs off. A failure on one address does not keep it from the others.
    pub fn steer(&mut self, side: Option<Side>) -> Result<(), String> {
        if side.is_none() && !self.has_begun {
            return Ok(());
        }
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let mut result = Ok(());
        for listener in &self.listeners {
            result = result.and(match is_first {
                true => self.begin(listener),
                false => self
                    .set_program(listener.socket, side)
                    .map_err(|errno| explain(listener.socket, errno)),
            });
        }
        result
    }

    fn begin(&self, listener: &Listener) -> Result<(), String> {
        let socket = listener.socket;
        let has_no_group = self.bind_beside(socket).is_err();
        let may_have_cookies = has_no_group && cookies::have_been_sent();
        if has_no_group {
            listener.with_copy(|copy| sockopt::set_socket_reuseport(copy, true))?;
        }
        // A socket that is bound to a device forms no group with ours. Then the program is gone with
        // our socket, and there is none to take off.
        let prove = || {
            self.set_program(socket, Some(Side::Old))?;
            let program = program(Side::Old);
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

    fn set_program(&self, socket: Socket, side: Option<Side>) -> rustix::io::Result<()> {
        let program = side.map(program);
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
        // So it drops the first packet of any client that it is given, who then sends that again.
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
    fn with_copy(&self, work: impl Fn(&OwnedFd) -> rustix::io::Result<()>) -> Result<(), String> {
        let Listener {
            socket,
            holder,
            descriptor,
        } = *self;
        let result = raw::linux::try_in_fork(|| {
            work(&sharing::duplicate_socket(
                holder,
                descriptor,
                socket.inode,
            )?)
        });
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

/// gracestop's own checks always go to the new release.
fn program(side: Side) -> [sock_filter; 9] {
    use libc::{BPF_ABS, BPF_ALU, BPF_B, BPF_JA, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_RSH};
    const OLD: u32 = 0;
    const NEW: u32 = 1;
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
        jump(BPF_JMP | BPF_JEQ, probe::TTL.into(), 0, 1),
        plain(BPF_RET, NEW),
        plain(BPF_RET, if side == Side::New { NEW } else { OLD }),
    ]
}

/// Its number in the holder, and the user that the socket belongs to.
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
    let tried = raw::linux::try_in_fork(|| {
        let own = Pid::new(std::process::id()).ok_or(Errno::SRCH)?;
        sharing::duplicate(own, libc::STDERR_FILENO)?;
        raw::tracer::try_to_be_traced()
    });
    tried.map_err(|errno| {
        format!("tracing is forbidden here, or Linux is older than 5.6: ptrace or pidfd_getfd says {errno}")
    })
}

fn explain(socket: Socket, errno: Errno) -> String {
    let cause = match errno {
        Errno::ADDRINUSE => {
            "its connections keep the port to themselves, since it sets no SO_REUSEADDR".into()
        }
        Errno::NOENT => "it is bound to a device".into(),
        _ => errno.to_string(),
    };
    format!(
        "the listener on {} cannot be steered: {cause}",
        socket.endpoint()
    )
}
