//! The jars that a JVM has open, and what they show.

use super::{procfs::Proc, records};
use crate::{
    model::{Fact, Fault, Jars, Pid},
    os::read_at,
};
use std::{
    ffi::OsStr,
    fs::{self, File, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::PathBuf,
    time::{Duration, SystemTime},
};

/// Other programs borrow Spring Boot's loader, and so only this library shows the framework.
const SPRING_BOOT: &[u8] = b"spring-boot-autoconfigure";

/// `now` is on the clock of the processes' start times.
pub fn read(proc: &Proc, pid: Pid, tick: Duration, now: Duration) -> Fact<Jars> {
    let mut jars = Vec::new();
    proc.descriptors_in_full(pid.into(), |number, link| {
        let path = link.strip_suffix(b" (deleted)").unwrap_or(link);
        if path.ends_with(b".jar") || path.ends_with(b".war") {
            jars.push((
                format!("/proc/{pid}/fd/{number}"),
                PathBuf::from(OsStr::from_bytes(path)),
            ));
        }
    })?;

    let age = now.saturating_sub(start_of_jvm(proc, pid, tick)? + tick);
    let started = SystemTime::now() - age;
    let is_rewritten =
        |link| fs::metadata(link).is_ok_and(|jar| was_rewritten_since(&jar, started));
    let rewritten = jars.iter().find(|(link, _)| is_rewritten(link));
    let has_spring_boot = |bytes: &[u8]| memchr::memmem::find(bytes, SPRING_BOOT).is_some();
    let is_open = jars
        .iter()
        .any(|(_, path)| has_spring_boot(path.as_os_str().as_bytes()));
    let is_inside = |(link, _): &(String, _)| end_of(link).is_ok_and(|it| has_spring_boot(&it));
    Ok(Jars {
        rewritten: rewritten.map(|(_, path)| path.clone()),
        is_spring_boot: is_open || jars.first().is_some_and(is_inside),
    })
}

/// A jar ends in the list of its entries, where the libraries come last.
fn end_of(jar: &str) -> io::Result<Vec<u8>> {
    const LENGTH: u64 = 128 << 10;
    let metadata = fs::metadata(jar)?;
    // Opening a FIFO would block.
    if !metadata.is_file() {
        return Ok(Vec::new());
    }
    read_at(
        &File::open(jar)?,
        metadata.len().saturating_sub(LENGTH),
        LENGTH,
    )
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
