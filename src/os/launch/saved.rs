//! A pid file as one release of an overlap has left it, in case the other one changes it.

use super::pidfile;
use crate::{
    model::{Pid, Selector},
    os::system::files,
};
use std::{io, path::PathBuf};

#[derive(Clone)]
pub struct Saved {
    pub path: PathBuf,
    /// The content is `None` if there was no such file.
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

    pub fn names_one_of(&self, pids: &[Pid]) -> bool {
        let text = String::from_utf8_lossy(self.content.as_deref().unwrap_or_default());
        let mut numbers = text.split(|it: char| !it.is_ascii_digit());
        numbers.any(|number| pids.iter().any(|pid| pid.to_string() == number))
    }

    /// A release may have written its file again since, and that stands.
    pub fn restore_if_removed(&self) -> io::Result<()> {
        let content = Saved::read(self.path.clone())?.content.unwrap_or_default();
        if content.is_empty() {
            self.restore()?;
        }
        Ok(())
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
