//! The formats of the files in a process's /proc directory.

use crate::model::{Fault, Layout, Limit, Masks, Pid, SignalSet, Stat, Status, Unit};
use std::{str::FromStr, time::Duration};

const PF_EXITING: u32 = 0x4;
const PF_FORKNOEXEC: u32 = 0x40;
const PF_KTHREAD: u32 = 0x20_0000;
const PF_RANDOMIZE: u32 = 0x40_0000;

pub fn malformed(file: &str) -> Fault {
    Fault::Failed(format!("its {file} has an unknown format"))
}

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

pub fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

pub fn decimal<T: FromStr>(word: &[u8]) -> Option<T> {
    std::str::from_utf8(word).ok()?.parse().ok()
}

pub fn hex(word: &[u8]) -> Option<u64> {
    u64::from_str_radix(std::str::from_utf8(word).ok()?, 16).ok()
}

pub fn pids(list: &[u8]) -> impl Iterator<Item = Pid> {
    words(list).filter_map(decimal)
}

pub fn stat(record: &[u8], tick: Duration) -> Option<Stat> {
    // The name may hold parentheses, spaces and newlines; nothing after it does.
    let open = memchr::memchr(b'(', record)?;
    let close = memchr::memrchr(b')', record)?;
    let fields: Vec<&[u8]> = words(&record[close + 1..]).take(26).collect();
    // Numbered as in proc(5).
    let field = |number: usize| fields.get(number - 3).copied();
    let time = |number| {
        Some(Duration::from_micros(
            decimal::<u64>(field(number)?)?.checked_mul(tick.as_micros() as u64)?,
        ))
    };
    let flags: u32 = decimal(field(9)?)?;
    let layout = || {
        let code = decimal(field(26)?)?;
        // The field reads 0 for a user who may not trace the process.
        let stack = decimal(field(28)?).filter(|&stack| stack != 0)?;
        (flags & PF_RANDOMIZE != 0).then_some(Layout { code, stack })
    };
    Some(Stat {
        comm: record.get(open + 1..close)?.to_vec(),
        state: field(3)?[0].into(),
        parent: decimal(field(4)?),
        group: decimal(field(5)?),
        session: decimal(field(6)?),
        controls_terminal: Some(field(6)?) == words(record).next() && field(7)? != b"0",
        threads: decimal(field(20)?)?,
        start: time(22)?,
        cpu: time(14)? + time(15)?,
        kernel_thread: flags & PF_KTHREAD != 0,
        exiting: flags & PF_EXITING != 0,
        is_fork: flags & PF_FORKNOEXEC != 0,
        layout: layout(),
    })
}

/// Field 52 of `stat`. It reads 0 for a user who may not trace the process.
pub fn wait_status(record: &[u8]) -> Option<i32> {
    let after_name = &record[memchr::memrchr(b')', record)? + 1..];
    decimal(words(after_name).nth(52 - 3)?)
}

/// `contained` is asked only if the record does not say.
pub fn status(record: &[u8], contained: impl FnOnce() -> bool) -> Option<Status> {
    // The kernel escapes a newline in the name, so no key can be forged.
    let value = |key: &str| {
        lines(&record[memchr::memmem::find(record, key.as_bytes())? + key.len()..]).next()
    };
    let word = |key, index| words(value(key)?).nth(index);
    let set = |key| hex(word(key, 0)?).map(SignalSet);
    let masks = || {
        Some(Masks {
            caught: set("\nSigCgt:")?,
            ignored: set("\nSigIgn:")?,
            blocked: set("\nSigBlk:")?,
        })
    };
    let process = decimal(word("\nTgid:", 0)?).or(decimal(word("\nPid:", 0)?))?;
    let inner_pid = value("\nNSpid:").and_then(|pids| decimal(words(pids).last()?));
    Some(Status {
        process,
        inner_pid: inner_pid.unwrap_or(process),
        uid: decimal(word("\nUid:", 1)?)?,
        gid: decimal(word("\nGid:", 1)?)?,
        contained: match value("\nNSpid:") {
            Some(pids) => words(pids).count() > 1,
            // gVisor shows no masks, and gives each process's namespace a number of its own.
            None => masks().is_some() && contained(),
        },
        masks: masks(),
    })
}

/// A line holds "Max", a name of several words, the soft and the hard limit, and a unit.
pub fn limits(record: &[u8]) -> Vec<Limit> {
    let value = |word: &[u8]| match word {
        b"unlimited" => Some(u64::MAX),
        digits => decimal(digits),
    };
    let limit = |line: &[u8]| {
        let words = Vec::from_iter(words(line.strip_prefix(b"Max ")?));
        let (name, values) = words.split_at(words.iter().position(|word| value(word).is_some())?);
        Some(Limit {
            name: String::from_utf8_lossy(&name.join(&b' ')).into(),
            soft: value(values.first()?)?,
            hard: value(values.get(1)?)?,
        })
    };
    lines(record).filter_map(limit).collect()
}

/// The memory that `smaps_rollup` gives, in bytes.
pub fn memory(record: &[u8]) -> u64 {
    let kilobytes = |line: &[u8]| {
        let value = line
            .strip_prefix(b"Pss_Anon:")
            .or(line.strip_prefix(b"Pss_Shmem:"))?;
        decimal::<u64>(words(value).next()?)
    };
    lines(record).filter_map(kilobytes).sum::<u64>() * 1024
}

/// Whether the topmost mount on /proc has `hidepid`. The kernel lists the option only when it is
/// on.
pub fn has_hidepid(mountinfo: &[u8]) -> bool {
    let mount = lines(mountinfo).rfind(|line| words(line).nth(4) == Some(b"/proc"));
    mount.is_some_and(|mount| memchr::memmem::find(mount, b"hidepid=").is_some())
}

/// The lines of a `cgroup` file that decide how traffic is shaped, on version 1.
pub fn network_classes(cgroups: &[u8]) -> Vec<Vec<u8>> {
    let is_network = |line: &&[u8]| {
        let controllers = line.split(|&byte| byte == b':').nth(1);
        controllers.is_some_and(|names| memchr::memmem::find(names, b"net_").is_some())
    };
    lines(cgroups).filter(is_network).map(Vec::from).collect()
}

/// The innermost service in a `cgroup` file. A user's own systemd is not one to stop.
pub fn unit(cgroups: &[u8]) -> Option<Unit> {
    let is_service = |part: &&[u8]| part.ends_with(b".service") && !part.starts_with(b"user@");
    let user = |part: &[u8]| decimal(part.strip_prefix(b"user@")?.strip_suffix(b".service")?);
    lines(cgroups).rev().find_map(|line| {
        let mut parts = line.split(|&byte| byte == b'/');
        let name = parts.rfind(is_service)?.to_vec();
        let user = parts.find_map(user);
        Some(Unit { name, user })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const TICK: Duration = Duration::from_millis(10);

    #[test]
    fn names_the_innermost_service() {
        let shop = |user| {
            Some(Unit {
                name: "shop.service".into(),
                user,
            })
        };
        assert_eq!(unit(b"0::/system.slice/shop.service\n"), shop(None));
        assert_eq!(
            unit(b"0::/user.slice/user@1000.service/app.slice/shop.service\n"),
            shop(Some(1000))
        );
        assert_eq!(
            unit(b"0::/user.slice/user@1000.service/app.slice/terminal.scope\n"),
            None
        );
    }

    #[test]
    fn finds_the_network_classes() {
        let cgroups = b"5:cpu:/net_x\n4:net_cls,net_prio:/slow\n0::/net_y\n";
        assert_eq!(network_classes(cgroups), [b"4:net_cls,net_prio:/slow"]);
    }

    #[test]
    fn only_addresses_that_are_random_and_visible_are_an_image() {
        let layout = |flags: u32, stack: u64| {
            let record = format!(
                "7 (x) S 1 7 7 0 -1 {flags} 0 0 0 0 0 0 0 0 20 0 1 0 5 0 0 0 11 12 {stack} 0"
            );
            stat(record.as_bytes(), TICK).unwrap().layout
        };
        assert_eq!(
            layout(PF_RANDOMIZE, 13),
            Some(Layout {
                code: 11,
                stack: 13
            })
        );
        assert_eq!(layout(PF_RANDOMIZE, 0), None);
        assert_eq!(layout(PF_FORKNOEXEC, 13), None);
    }

    const OLD_STATUS: [&str; 8] = [
        "Name:\tx",
        "Tgid:\t7",
        "Pid:\t8",
        "Uid:\t1\t2\t3\t4",
        "Gid:\t5\t6\t7\t8",
        "SigBlk:\t00",
        "SigIgn:\t01",
        "SigCgt:\t4000",
    ];

    #[test]
    fn a_status_that_lacks_a_line_is_not_guessed_at() {
        for (index, missing) in OLD_STATUS.iter().enumerate().skip(1) {
            let mut lines = OLD_STATUS.to_vec();
            lines.remove(index);
            let masks = status(lines.join("\n").as_bytes(), || false).map(|status| status.masks);
            assert_eq!(
                masks,
                missing.starts_with("Sig").then_some(None),
                "{missing}"
            );
        }
    }

    #[test]
    fn an_old_kernels_status_has_no_namespaces() {
        let status = status(OLD_STATUS.join("\n").as_bytes(), || true).unwrap();
        assert_eq!(status.process.get(), 7);
        assert_eq!(status.uid, 2);
        assert!(status.contained);
        assert!(status.masks.unwrap().caught.has(crate::model::Signal::TERM));
    }

    proptest! {
        #![proptest_config(crate::model::seeded(512))]

        #[test]
        fn any_name_round_trips(
            comm in prop::collection::vec(prop_oneof![Just(b')'), Just(b' '), any::<u8>()], 0..16),
            parent in 0..5_000_000u32,
            start: u32,
        ) {
            let rest =
                format!(") S {parent} 9 9 0 -1 4194304 0 0 0 0 3 4 0 0 20 0 2 0 {start} 0 0\n");
            let stat = stat(&[b"12 (", &comm[..], rest.as_bytes()].concat(), TICK).unwrap();
            prop_assert_eq!(stat.comm, comm);
            prop_assert_eq!(stat.parent, Pid::new(parent));
            prop_assert_eq!(stat.start, TICK * start);
            prop_assert_eq!(stat.state, 'S');
            prop_assert_eq!(stat.threads, 2);
            prop_assert_eq!(stat.cpu, TICK * 7);
        }

        #[test]
        fn a_stat_record_fails_only_for_a_field_that_is_needed(
            number in 4..25usize,
            junk in "[a-z+.]{1,3}|[0-9]{21}",
        ) {
            let mut fields = vec!["1"; 22];
            let record = |fields: &[&str]| format!("12 (shop) S {}\n", fields.join(" "));
            let is_read = |fields: &[&str]| stat(record(fields).as_bytes(), TICK).is_some();
            // The first of `fields` is number 4, and the last that is needed is number 22.
            prop_assert_eq!(is_read(&fields[..number - 3]), number >= 22);

            let junk = format!("9{junk}");
            fields[number - 4] = &junk;
            prop_assert_eq!(is_read(&fields), ![9, 14, 15, 20, 22].contains(&number));
        }
    }
}
