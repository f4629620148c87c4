//! A pid file as the old release has left it, for a restart that goes back to that release.

use super::pidfile;
use crate::{model::Selector, os::system::files};
use std::{io, path::PathBuf};

#[derive(Clone)]
pub struct Saved {
    pub path: PathBuf,
    /// `None` if there was no such file.
    content: Option<Vec<u8>>,
}

impl Saved {
    pub fn read(path: PathBuf) -> io::Result<Saved> {
        let content = match files::read_small(&path, Selector::PIDFILE_SIZE_LIMIT) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            file => Some(file?.content),
        };
        Ok(Saved { path, content })
    }

    pub fn restore(&self) -> io::Result<()> {
        if Saved::read(self.path.clone())?.content == self.content {
            return Ok(());
        }
        match &self.content {
            Some(content) => pidfile::write(&self.path, content),
            None => pidfile::remove(&self.path),
        }
    }
}
