//! The line between a `restart` and the `run` above its service.
//!
//! `run` keeps both ends of a socket pair, its *door*, which has no name that another user could find or
//! take first. A caller fetches the outer end with `pidfd_getfd`, which takes the right to trace `run`,
//! and sends one end of a fresh pair through it. That pair is the line, and it closes however the caller ends.

use super::{overlap::sharing, procs::procfs::Proc};
use crate::{
    model::{Code, Escaped, Message, Note, Pid},
    os::{Wake, control::LineToRunner, inode, is_ready},
};
use rustix::{
    cmsg_space,
    event::PollFlags,
    io::{Errno, retry_on_intr},
    net::{
        self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags,
        SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType, sockopt,
    },
};
use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

/// This lies unread at the outer end. A caller only peeks at it, so a `run` with no door is sent nothing.
const SIGN: &[u8] = b"gracestop run";
const LONGEST_MESSAGE: usize = 8192;
/// How long each side waits for the other while a release starts.
const TIME_TO_REPLY: Duration = Duration::from_secs(5);
const AT_ONCE: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

#[derive(Default)]
pub struct Line {
    /// The inner and the outer end.
    door: Option<(OwnedFd, OwnedFd)>,
    takes_a_call: bool,
    open: Option<OwnedFd>,
}

/// One message, and what the kernel has sent along.
#[derive(Default)]
struct Packet {
    bytes: Vec<u8>,
    sender: Option<Pid>,
    descriptor: Option<OwnedFd>,
}

impl Line {
    /// A `run` that has no door only cannot overlap.
    pub fn make_door(&mut self) {
        let Ok((inner, outer)) = socket_pair() else {
            return;
        };
        let _ = net::send(&inner, SIGN, AT_ONCE);
        self.door = Some((inner, outer));
        self.takes_a_call = true;
    }

    /// The descriptor turns readable when `take_wakes` has news.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match (&self.open, &self.door) {
            (Some(line), _) => Some(line.as_fd()),
            (None, Some((inner, _))) if self.takes_a_call => Some(inner.as_fd()),
            _ => None,
        }
    }

    pub fn take_wakes(&mut self) -> Vec<Wake> {
        let mut wakes = Vec::new();
        while let Some(packet) = self.descriptor().map(receive) {
            match packet {
                Err(Errno::AGAIN) => break,
                Ok(packet) if self.open.is_some() => wakes.extend(packet.message().map(Wake::Said)),
                Ok(call) => {
                    self.open = call.descriptor;
                    self.takes_a_call = self.open.is_none();
                    wakes.extend(self.open.is_some().then_some(Wake::Rang));
                }
                Err(_) if self.open.take().is_some() => wakes.push(Wake::HungUp),
                Err(_) => self.door = None,
            }
        }
        wakes
    }

    /// Returns what the runner's child does before it runs the command. That makes system calls alone.
    pub fn hold(&self) -> io::Result<impl Fn() -> io::Result<()> + use<>> {
        let line = self.open.as_ref().ok_or(Errno::PIPE)?.try_clone()?;
        let [held, go] = [Message::Held, Message::Go].map(|it| bytes_of(&it));
        Ok(move || {
            net::send(&line, &held, AT_ONCE)?;
            is_ready(&line, PollFlags::IN, TIME_TO_REPLY)?;
            let mut reply = [0; 16];
            let (length, _) = net::recv(&line, &mut reply, RecvFlags::DONTWAIT)?;
            if reply[..length] != go {
                return Err(Errno::CANCELED.into());
            }
            Ok(())
        })
    }

    /// Has the runner start its command once more. `prepare` gets the new process before that runs it.
    pub fn ask_for_start(
        &mut self,
        prepare: impl FnOnce(Pid) -> io::Result<()>,
    ) -> Result<Pid, Note> {
        let held = self.ask(Message::Start, Message::Held)?;
        let pid = held
            .sender
            .ok_or_else(|| no_start("its child cannot be seen"))?;
        prepare(pid).map_err(|error| no_start(format!("its child cannot be traced: {error}")))?;
        self.ask(Message::Go, Message::Started)?;
        Ok(pid)
    }

    fn ask(&mut self, request: Message, wanted: Message) -> Result<Packet, Note> {
        self.say(&request);
        let line = self
            .open
            .as_ref()
            .ok_or_else(|| no_start("it has exited"))?;
        let _ = retry_on_intr(|| is_ready(line, PollFlags::IN, TIME_TO_REPLY));
        let packet = receive(line.as_fd()).map_err(|_| no_start("it has not replied"))?;
        match packet.message() {
            Some(reply) if reply == wanted => Ok(packet),
            Some(Message::NotStarted(cause)) => {
                Err(Note::new(Code::NotReady, Escaped::of(&cause).to_string()))
            }
            _ => Err(no_start("it is stopping")),
        }
    }
}

impl LineToRunner for Line {
    fn call(&mut self, runner: Pid) -> Result<(), String> {
        self.open = None;
        let forbidden = |cause: io::Error| {
            format!(
                "may be asked only by whoever may trace it, which is root with CAP_SYS_PTRACE, or its own user unless Yama forbids that ({cause})"
            )
        };
        let Some(door) = find_door(runner).map_err(forbidden)? else {
            return Err("is too old to be asked, until its manager starts it anew".into());
        };
        let line = send_new_line(&door).map_err(|errno| format!("cannot be asked: {errno}"))?;
        self.open = Some(line);
        Ok(())
    }

    fn say(&mut self, message: &Message) {
        if let Some(line) = &self.open {
            // If the other side has gone, the next wait shows that.
            let _ = net::send(line, &bytes_of(message), AT_ONCE);
        }
    }

    fn take_next_call(&mut self) {
        self.takes_a_call = true;
    }
}

impl Packet {
    fn message(&self) -> Option<Message> {
        serde_json::from_slice(&self.bytes).ok()
    }
}

fn bytes_of(message: &Message) -> Vec<u8> {
    serde_json::to_vec(message).expect("it holds only strings and numbers")
}

fn no_start(cause: impl std::fmt::Display) -> Note {
    let message = format!("gracestop run has not started the new release, since {cause}");
    Note::new(Code::Command, message)
}

fn socket_pair() -> Result<(OwnedFd, OwnedFd), Errno> {
    let flags = SocketFlags::CLOEXEC;
    net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)
}

/// Returns a duplicate of the outer end, or `None` if the process has no door.
fn find_door(runner: Pid) -> io::Result<Option<OwnedFd>> {
    // A seccomp filter may answer the first duplicate by killing the caller.
    sharing::try_to_trace()?;
    let mut sockets = Vec::new();
    let proc = Proc::open().map_err(io::Error::other)?;
    let visit = |number: &str, link: &[u8]| {
        sockets.extend(number.parse().ok().zip(inode("socket", link)));
    };
    proc.descriptors_in_full(runner.into(), visit)
        .map_err(io::Error::other)?;
    for (number, inode) in sockets {
        match sharing::duplicate_socket(runner, number, inode) {
            Ok(socket) if has_the_sign(&socket) => return Ok(Some(socket)),
            // Another caller's line may have closed since.
            Ok(_) | Err(Errno::BADF) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(None)
}

fn has_the_sign(socket: &OwnedFd) -> bool {
    let mut sign = [0; SIGN.len()];
    sockopt::socket_type(socket) == Ok(SocketType::SEQPACKET)
        && net::recv(socket, &mut sign, RecvFlags::PEEK | RecvFlags::DONTWAIT).is_ok()
        && sign == SIGN
}

/// Returns the caller's end.
fn send_new_line(door: &OwnedFd) -> Result<OwnedFd, Errno> {
    let (ours, theirs) = socket_pair()?;
    sockopt::set_socket_passcred(&ours, true)?;
    let descriptors = [theirs.as_fd()];
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut extras = SendAncillaryBuffer::new(&mut space);
    extras.push(SendAncillaryMessage::ScmRights(&descriptors));
    net::sendmsg(door, &[IoSlice::new(b"call")], &mut extras, AT_ONCE)?;
    Ok(ours)
}

/// Fails with `AGAIN` if nothing has come, and otherwise only once the other end has closed.
fn receive(socket: BorrowedFd) -> Result<Packet, Errno> {
    let mut bytes = [0; LONGEST_MESSAGE];
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1), ScmCredentials(1))];
    let mut extras = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let length = match net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut bytes)],
        &mut extras,
        flags,
    ) {
        // A reset comes before the messages that are left.
        Err(Errno::CONNRESET) => return receive(socket),
        Ok(received) if received.bytes == 0 => return Err(Errno::PIPE),
        received => received?.bytes,
    };
    let mut packet = Packet {
        bytes: bytes[..length].to_vec(),
        ..Packet::default()
    };
    for extra in extras.drain() {
        match extra {
            RecvAncillaryMessage::ScmRights(descriptors) => packet.descriptor = descriptors.last(),
            RecvAncillaryMessage::ScmCredentials(it) => {
                packet.sender = Pid::new(it.pid.as_raw_pid())
            }
            _ => {}
        }
    }
    Ok(packet)
}
