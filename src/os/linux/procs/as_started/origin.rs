//! What the name and the parent of a process tell of its start.

use crate::{
    model::Process,
    os::linux::procs::procfs::Proc,
    programs::kinds::{LAUNCHERS, is_among},
};
use std::{ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf};

pub struct Origin {
    pub kernel_name: Vec<u8>,
    pub has_daemonised: bool,
    /// sudo passes no PWD on, but stays where it was run.
    pub directory_of_launcher: Option<PathBuf>,
}

impl Origin {
    pub fn of(proc: &Proc, process: &Process) -> Origin {
        let launcher = process.stat.parent.filter(|&parent| {
            let name = proc.read(parent.into(), "comm").unwrap_or_default();
            is_among(LAUNCHERS, name.trim_ascii_end())
        });
        let directory = launcher.and_then(|it| proc.link(it.into(), "cwd").ok());
        Origin {
            kernel_name: process.stat.comm.clone(),
            has_daemonised: process.stat.is_fork,
            directory_of_launcher: directory.map(|it| OsString::from_vec(it).into()),
        }
    }
}
