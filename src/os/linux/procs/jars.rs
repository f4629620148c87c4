//! The jars that a JVM has open, and whether one has been written to since it started.

use super::{procfs::Proc, records};
use crate::model::{Fact, Fault, Pid};
use std::{
    ffi::OsStr,
    fs::{self, Metadata},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::PathBuf,
    time::{Duration, SystemTime},
};

/// `now` is on the clock of the processes' start times.
pub fn first_rewritten(
    proc: &Proc,
    pid: Pid,
    tick: Duration,
    now: Duration,
) -> Fact<Option<PathBuf>> {
    let mut jars = Vec::new();
    proc.descriptors_in_full(pid.into(), |number, link| {
        let path = link.strip_suffix(b" (deleted)").unwrap_or(link);
        if path.ends_with(b".jar") || path.ends_with(b".war") {
            jars.push((number.to_owned(), PathBuf::from(OsStr::from_bytes(path))));
        }
    })?;

    let age = now.saturating_sub(start_of_jvm(proc, pid, tick)? + tick);
    let started = SystemTime::now() - age;
    let is_rewritten = |number: &str| {
        let open_file = fs::metadata(format!("/proc/{pid}/fd/{number}"));
        open_file.is_ok_and(|jar| was_rewritten_since(&jar, started))
    };
    let rewritten = jars.into_iter().find(|(number, _)| is_rewritten(number));
    Ok(rewritten.map(|(_, path)| path))
}

/// A start script may copy the jar and then exec the JVM, so the start of the process is too early.
/// The JVM starts its first threads before it loads a class.
fn start_of_jvm(proc: &Proc, pid: Pid, tick: Duration) -> Fact<Duration> {
    let threads = proc.threads(pid)?.into_iter().skip(1);
    let mut records = threads.filter_map(|thread| proc.read(thread, "stat").ok());
    let oldest = records.find_map(|record| records::stat(&record, tick));
    Ok(oldest.ok_or(Fault::NotRead)?.start)
}

/// The time of the last change alone would count a `chmod`, and that of the last write alone would
/// count a file that is dated in the future. A jar that is younger than the JVM is one that it has
/// unpacked itself.
fn was_rewritten_since(jar: &Metadata, started: SystemTime) -> bool {
    let changed =
        SystemTime::UNIX_EPOCH + Duration::new(jar.ctime() as u64, jar.ctime_nsec() as u32);
    let is_new = jar.created().is_ok_and(|created| created > started);
    !is_new && changed > started && jar.modified().is_ok_and(|written| written > started)
}
