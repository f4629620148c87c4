//! How much memory a new process could get, and which limits its cgroups set.

use super::records::{decimal, lines};
use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// Returns the available memory in bytes. `cgroups` is the `cgroup` file of its parent. What cannot be read
/// sets no limit.
pub fn available(cgroups: &[u8]) -> u64 {
    let of_host = number_in(Path::new("/proc/meminfo"), "MemAvailable:").map(|kib| kib * 1024);
    let root = Path::new("/sys/fs/cgroup");
    let of_v1_container = left_in(
        &root.join("memory"),
        "memory.limit_in_bytes",
        ["total_rss ", "total_shmem "],
    );

    let own = lines(cgroups).find_map(|line| line.strip_prefix(b"0::/"));
    let own = Path::new(OsStr::from_bytes(own.unwrap_or_default()));
    let of_v2 = own
        .ancestors()
        .filter_map(|cgroup| left_in(&root.join(cgroup), "memory.max", ["anon ", "shmem "]));

    let limits = of_v2.chain(of_v1_container).chain(of_host);
    limits.min().unwrap_or(u64::MAX)
}

/// The files that limit the memory or the CPU time of the process with this `cgroup` file.
pub fn limits_in_force(cgroups: &[u8]) -> Vec<PathBuf> {
    // Version 1 writes "no limit" as -1, or as a huge number.
    const NO_LIMIT: u64 = 1 << 60;
    const FILES: [&str; 5] = [
        "memory.max",
        "memory.high",
        "cpu.max",
        "memory.limit_in_bytes",
        "cpu.cfs_quota_us",
    ];
    let mut limits = Vec::new();
    for line in lines(cgroups) {
        let mut fields = line.splitn(3, |&byte| byte == b':').map(OsStr::from_bytes);
        let (Some(controllers), Some(own)) = (fields.nth(1), fields.next()) else {
            continue;
        };
        let root = Path::new("/sys/fs/cgroup").join(controllers);
        for cgroup in Path::new(own)
            .ancestors()
            .flat_map(|it| it.strip_prefix("/"))
        {
            limits.extend(FILES.map(|name| root.join(cgroup).join(name)));
        }
    }
    limits.retain(|file| number_in(file, "").is_some_and(|limit| limit < NO_LIMIT));
    limits
}

/// What a cgroup has in the file cache can be had back, so that does not count as used. Shared memory
/// cannot, and ZGC keeps the whole heap there.
fn left_in(cgroup: &Path, limit_file: &str, used_keys: [&str; 2]) -> Option<u64> {
    let limit = number_in(&cgroup.join(limit_file), "")?;
    let used = used_keys.map(|key| number_in(&cgroup.join("memory.stat"), key));
    Some(limit.saturating_sub(used.into_iter().flatten().sum()))
}

/// The first word after `key`, on the first line that starts with that.
fn number_in(file: &Path, key: &str) -> Option<u64> {
    let text = fs::read(file).ok()?;
    let rest = lines(&text).find_map(|line| line.strip_prefix(key.as_bytes()))?;
    decimal(rest.trim_ascii().split(|&byte| byte == b' ').next()?)
}
