//! How much memory a new process could get.

use super::records::{decimal, lines};
use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt, path::Path};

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
