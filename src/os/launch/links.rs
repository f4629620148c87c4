//! Which links are followed to a file that gracestop writes.

use crate::{
    model::Escaped,
    os::{
        paths::{Entry, Link},
        users,
    },
};
use rustix::fs::{Mode, Stat};
use std::{io, path::Path};

/// Where `path` leads, unless another user may have chosen that.
pub fn find(path: &Path) -> io::Result<Entry> {
    Entry::find(path, |link| {
        if may_follow(&link, users::own()) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "{} is a symbolic link of user {}, and is not followed; give the path that it should \
             lead to",
            Escaped::of(link.name),
            users::Names::default().of(link.owner),
        )))
    })
}

/// Root follows only its own links. For other users this is the kernel's `protected_symlinks`.
fn may_follow(link: &Link, user: u32) -> bool {
    let is_like_tmp = mode_of(&link.directory).contains(Mode::SVTX | Mode::WOTH);
    [0, user].contains(&link.owner) || user != 0 && !is_like_tmp
}

/// Whether another user may have given the file this name, as a hard link to a file of root's.
pub fn may_be_planted(file: &Stat, directory: &Stat) -> bool {
    let is_shared = directory.st_uid != 0 || mode_of(directory).intersects(Mode::WGRP | Mode::WOTH);
    users::own() == 0 && file.st_nlink > 1 && is_shared
}

fn mode_of(stat: &Stat) -> Mode {
    Mode::from_raw_mode(stat.st_mode)
}
