//! `--ready-log`: looking for a text in what is added to a log. The log is opened by its name each
//! time, since a manager or a start script may replace it.

use super::{account::Account, links};
use crate::os::{paths::is_regular, read_at};
use rustix::fs::{OFlags, fstat};
use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

/// This many bytes before a position show whether the log has been written anew.
const LANDMARK: u64 = 4096;
const READ_AT_ONCE: u64 = 8 << 20;

#[derive(Clone, Default)]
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
            ..LogSearch::default()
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
        let Some(log) = open(&self.path)? else {
            return Ok(());
        };
        if self.is_found {
            return Ok(());
        }
        if bytes_before(&log, self.position)? != self.before_position {
            self.position = 0;
        }

        let new = read_at(&log, self.position, READ_AT_ONCE)?;
        self.is_found = memchr::memmem::find(&new, text).is_some();
        // The text may be half written.
        let searched = new.len().saturating_sub(text.len());
        self.move_to(&log, self.position + searched as u64)
    }

    fn move_to(&mut self, log: &File, position: u64) -> io::Result<()> {
        self.position = position;
        self.before_position = bytes_before(log, position)?;
        Ok(())
    }
}

/// Returns `None` while there is no such file.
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
    read_at(log, position - length, length)
}
