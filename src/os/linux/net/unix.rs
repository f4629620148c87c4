//! The Unix sockets that have a name in the file system, from sock_diag.

use super::diag::{self, Message, states};
use crate::{
    model::{Fact, Fault, Port, Socket},
    os::linux::netlink::{self, at},
};
use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

/// The attributes that are asked for. Each has the bit of its number in the request.
const NAME: u16 = 0;
const VFS: u16 = 1;
const RQLEN: u16 = 4;

/// The size of a `unix_diag_msg`.
const MESSAGE: usize = 16;

struct Named {
    /// The port has the name that the socket was bound to, which may be relative, or out of date.
    socket: Socket,
    /// For a listener, how many connections wait to be accepted.
    backlog: u32,
    /// The inode and the device of its file.
    file: [u32; 2],
}

/// The sockets in these states that have so much in their queue, or more. Of a connection, only the
/// server's side has a name.
pub fn sockets(states: u32, least_backlog: u32) -> Fact<Vec<Socket>> {
    let mut all = list(states)?;
    all.retain(|named| named.backlog >= least_backlog);
    Ok(all.iter().map(|named| named.socket).collect())
}

/// The listeners that a client reaches by this path. A server whose file has been removed or replaced
/// still counts, if it has bound that very path.
pub fn listeners_at(path: &Path) -> Fact<Vec<Socket>> {
    let port = Port::unix(path);
    let file = fs::metadata(path).ok();
    let real = path.canonicalize().unwrap_or(path.into());
    let is_there = |named: &Named| {
        let [inode, device] = named.file;
        let name = named.socket.port.path().unwrap_or(path);
        // On overlayfs and btrfs, `stat` shows another device than the kernel's own.
        let is_the_file = |file: &fs::Metadata| {
            let own_device = libc::major(file.dev()) << 20 | libc::minor(file.dev());
            file.ino() as u32 == inode
                && (own_device == device || name.file_name() == real.file_name())
        };
        file.as_ref()
            .map_or(name == path && path.is_absolute(), is_the_file)
    };
    let found = list(states::LISTEN)?.into_iter().filter(is_there);
    Ok(found.map(|it| Socket { port, ..it.socket }).collect())
}

fn list(states: u32) -> Fact<Vec<Named>> {
    // A `unix_diag_req`.
    let mut request = vec![0; 24];
    request[0] = libc::AF_UNIX as u8;
    request[4..8].copy_from_slice(&states.to_ne_bytes());
    request[12..16].copy_from_slice(&(1u32 << NAME | 1 << VFS | 1 << RQLEN).to_ne_bytes());
    let all = diag::ask(&request, |message| Some(named(message)));
    let all = all.ok_or(Fault::Unsupported("listing Unix sockets"))?;
    Ok(all.into_iter().flatten().collect())
}

fn named(message: Message) -> Option<Named> {
    let attribute = |kind| netlink::value_of(message.0.get(MESSAGE..)?, kind);
    let word = |kind, offset| at(attribute(kind)?, offset).map(u32::from_ne_bytes);
    if i32::from(*message.0.get(1)?) == libc::SOCK_DGRAM {
        return None;
    }
    let name = attribute(NAME)?.split(|&byte| byte == 0).next()?;
    Some(Named {
        file: [word(VFS, 0)?, word(VFS, 4)?],
        backlog: word(RQLEN, 0)?,
        socket: Socket {
            inode: u32::from_ne_bytes(at(message.0, 4)?).into(),
            ..Socket::at(Port::unix(OsStr::from_bytes(name).as_ref()))
        },
    })
}
