//! `--ready-log`: looking for a text in what is added to a log. The log is opened by its name each
//! time, since a manager or a start script may replace it.

use super::{account::Account, links};
use crate::os::paths::is_regular;
use rustix::fs::{OFlags, fstat};
use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

/// So many bytes before a position show whether the log has been written anew.
const LANDMARK: u64 = 4096;
const READ_AT_ONCE: u64 = 8 << 20;

#[derive(Clone)]
pub struct LogSearch {
    path: PathBuf,
    /// The search goes on from here.
    position: u64,
    before_position: Vec<u8>,
    is_found: bool,
}

impl LogSearch {
    /// What the log holds now does not count.
    pub fn from_its_end(path: &Path) -> io::Result<LogSearch> {
        let mut search = LogSearch {
            path: path.into(),
            position: 0,
            before_position: Vec::new(),
            is_found: false,
        };
        Account::default().act(move || {
            if let Some(log) = open(&search.path)? {
                search.move_to(&log, log.metadata()?.len())?;
            }
            Ok(search)
        })
    }

    pub fn has_found(&mut self, text: Vec<u8>) -> io::Result<bool> {
        let mut search = self.clone();
        *self = Account::default().act(move || search.go_on(&text).map(|()| search))?;
        Ok(self.is_found)
    }

    fn go_on(&mut self, text: &[u8]) -> io::Result<()> {
        let Some(log) = open(&self.path)?.filter(|_| !self.is_found) else {
            return Ok(());
        };
        if bytes_before(&log, self.position)? != self.before_position {
            self.position = 0;
        }

        let new = read(&log, self.position, READ_AT_ONCE)?;
        self.is_found = memchr::memmem::find(&new, text).is_some();
        // The text may be half written.
        self.move_to(
            &log,
            self.position + new.len().saturating_sub(text.len()) as u64,
        )
    }

    fn move_to(&mut self, log: &File, position: u64) -> io::Result<()> {
        self.position = position;
        self.before_position = bytes_before(log, position)?;
        Ok(())
    }
}

/// `None` while there is no such file.
fn open(path: &Path) -> io::Result<Option<File>> {
    let entry = links::find(path)?;
    let Some(stat) = entry.stat()? else {
        return Ok(None);
    };
    if !is_regular(&stat) || links::may_be_planted(&stat, &fstat(&entry.directory)?) {
        return Err(io::Error::other(
            "it is not a regular file with a single name",
        ));
    }
    entry.open(OFlags::RDONLY).map(Some)
}

fn bytes_before(log: &File, position: u64) -> io::Result<Vec<u8>> {
    let length = position.min(LANDMARK);
    read(log, position - length, length)
}

fn read(log: &File, from: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; most.min(log.metadata()?.len().saturating_sub(from)) as usize];
    let length = log.read_at(&mut bytes, from)?;
    bytes.truncate(length);
    Ok(bytes)
}
