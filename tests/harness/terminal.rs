//! A real pseudo-terminal, 80 columns wide.

use super::{World, until};
use std::{
    fs::File,
    io::{Read, Write},
    os::{
        fd::{FromRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::{Child, ExitStatus},
    ptr::null_mut,
};

pub struct Terminal {
    master: File,
    child: Child,
    screen: Vec<u8>,
    /// How much of `screen` has been expected already.
    seen: usize,
}

impl World {
    /// Runs `line` as the leader of a session on a new terminal.
    pub fn terminal(&self, line: &str) -> Terminal {
        let mut master = 0;
        let mut slave = 0;
        let size = libc::winsize {
            ws_row: 24,
            ws_col: 80,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let mut command = self.command(line);
        unsafe {
            assert_eq!(
                libc::openpty(&mut master, &mut slave, null_mut(), null_mut(), &size),
                0
            );
            libc::fcntl(master, libc::F_SETFL, libc::O_NONBLOCK);
            let slave = OwnedFd::from_raw_fd(slave);
            command
                .stdin(slave.try_clone().unwrap())
                .stdout(slave.try_clone().unwrap())
                .stderr(slave);
            command
                .env("TERM", "xterm")
                .env("PS1", "prompt> ")
                .pre_exec(|| {
                    libc::setsid();
                    libc::ioctl(0, libc::TIOCSCTTY, 0);
                    Ok(())
                });
            Terminal {
                master: File::from_raw_fd(master),
                child: command.spawn().unwrap(),
                screen: Vec::new(),
                seen: 0,
            }
        }
    }
}

impl Terminal {
    pub fn keys(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    pub fn screen(&mut self) -> String {
        let _ = self.master.read_to_end(&mut self.screen);
        String::from_utf8_lossy(&self.screen).into_owned()
    }

    /// Waits for `text` to appear after what was last expected.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        let seen = self.seen;
        self.seen += until(&format!("{text:?} on the terminal"), || {
            self.screen()[seen..].find(text)
        }) + text.len();
    }

    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        until("the terminal's program", || self.child.try_wait().unwrap())
    }
}
