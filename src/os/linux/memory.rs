//! How much memory a new process could get.

use super::records::{decimal, lines};
use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt, path::Path};

/// In bytes. `cgroups` is gracestop's own `cgroup` file.
pub fn available(cgroups: &[u8]) -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    if system.total_memory() == 0 {
        // /proc may be mounted without the files about the whole system.
        return u64::MAX;
    }
    // What a cgroup has in the file cache can be had back.
    let of_container = system
        .cgroup_limits()
        .map(|it| it.total_memory.saturating_sub(it.rss));

    // sysinfo knows only the topmost cgroup that can be seen, which leaves out a slice of systemd's.
    let own = lines(cgroups).find_map(|line| line.strip_prefix(b"0::/"));
    let own = Path::new(OsStr::from_bytes(own.unwrap_or_default()));
    let of_slices = own.ancestors().filter_map(left_in);
    of_slices
        .chain(of_container)
        .fold(system.available_memory(), u64::min)
}

fn left_in(cgroup: &Path) -> Option<u64> {
    let read = |name| fs::read(Path::new("/sys/fs/cgroup").join(cgroup).join(name)).ok();
    let limit: u64 = decimal(read("memory.max")?.trim_ascii())?;
    let used =
        lines(&read("memory.stat")?).find_map(|line| decimal(line.strip_prefix(b"anon ")?))?;
    Some(limit.saturating_sub(used))
}
