//! Whether a child of gracestop can have exactly the rights of a process: no more, and no fewer.

use super::snapshot::Snapshot;
use crate::{
    model::{Escaped, Ids},
    os::users,
};
use rustix::thread::{CapabilitySet, capabilities};
use std::collections::BTreeSet;

/// A child inherits each of these lines of `status`, so they must be the same for gracestop. Landlock
/// shows only in that it needs no_new_privs.
const INHERITED: [(&str, &str); 4] = [
    ("Seccomp", "seccomp filter"),
    ("Seccomp_filters", "seccomp filter"),
    ("NoNewPrivs", "setting of no_new_privs"),
    ("CapBnd", "bounding set of capabilities"),
];

/// Returns the ids that the successor of `old` has to take, or `None` if gracestop has them.
pub fn ids_for_successor(old: &Snapshot, own: &Snapshot) -> Result<Option<Ids>, String> {
    if let Some(what) = other_confinement(old, own) {
        return Err(format!("it has another {what} than gracestop"));
    }
    let mut limits = old.cgroup_limits.iter();
    if let Some(limit) = limits.find(|it| !own.cgroup_limits.contains(it)) {
        let limit = Escaped::of(limit);
        return Err(format!("a new release would escape the limit of {limit}"));
    }
    let ids = ids_of(old).filter(|ids| was_started_with(old, ids));
    let ids = ids.ok_or(
        "it gained rights at its start, as a setuid program does, or has changed its user since",
    )?;
    if !has_usual_capabilities(old, &ids) {
        return Err("its capabilities are not those that its user would give it".into());
    }
    check_limits(old, own)?;

    if ids_of(own).is_some_and(|own| are_alike(&own, &ids)) {
        Ok(None)
    } else if users::own() == 0 {
        Ok(Some(ids))
    } else {
        Err("its groups are not the caller's, and only root could give it those".into())
    }
}

fn other_confinement(old: &Snapshot, own: &Snapshot) -> Option<String> {
    for (name, namespace) in &old.namespaces {
        if *namespace != own.namespaces[name] {
            return Some(format!("namespace ({name})"));
        }
    }
    if old.root != own.root {
        return Some("root directory".into());
    }
    if old.security_label != own.security_label {
        return Some("security label".into());
    }
    let mut inherited = INHERITED.into_iter();
    let (_, what) = inherited.find(|(key, _)| old.rights[key] != own.rights[key])?;
    Some(what.into())
}

/// `None` unless the real, effective, saved and file system ids are all the same.
fn ids_of(process: &Snapshot) -> Option<Ids> {
    let numbers = |key| {
        let words = process.rights[key].split_whitespace();
        Option::<Vec<u32>>::from_iter(words.map(|word| word.parse().ok()))
    };
    let only = |key| {
        let all = numbers(key)?;
        let first = *all.first()?;
        all.iter().all(|&id| id == first).then_some(first)
    };
    Some(Ids {
        user: only("Uid")?,
        group: only("Gid")?,
        groups: numbers("Groups")?,
    })
}

/// The environment of a setuid program is its caller's choice. That of a program which has given up
/// root may be a secret from its new user, and the program may need root to start.
fn was_started_with(process: &Snapshot, ids: &Ids) -> bool {
    // These are AT_UID, AT_EUID, AT_GID, AT_EGID and AT_SECURE.
    let expected = [
        (11, ids.user),
        (12, ids.user),
        (13, ids.group),
        (14, ids.group),
        (23, 0),
    ];
    // Each entry is a key and a value, of 64 bits each or, in a 32-bit program, of 32.
    let has_all = |width: usize| {
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |all, &it| all << 8 | u64::from(it));
        let entries = process.auxiliary_vector.chunks_exact(2 * width);
        let entries =
            Vec::from_iter(entries.map(|it| (number(&it[..width]), number(&it[width..]))));
        expected
            .iter()
            .all(|&(key, value)| entries.contains(&(key, value.into())))
    };
    has_all(8) || has_all(4)
}

/// A new program of root's gets the whole bounding set, and one of any other user gets none.
fn has_usual_capabilities(process: &Snapshot, ids: &Ids) -> bool {
    let set = |key| u64::from_str_radix(&process.rights[key], 16).ok();
    let usual = if ids.user == 0 {
        set("CapBnd")
    } else {
        Some(0)
    };
    set("CapPrm") == usual && set("CapEff") == usual
}

fn check_limits(old: &Snapshot, own: &Snapshot) -> Result<(), String> {
    let may_raise =
        capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::SYS_RESOURCE));
    let mut limits = old.settings.limits.iter().zip(&own.settings.limits);
    match limits.find(|(old, own)| old.hard > own.hard) {
        Some((limit, _)) if !may_raise => Err(format!(
            "its hard limit on {} is above the caller's, who may not raise that",
            limit.name
        )),
        _ => Ok(()),
    }
}

/// It makes no difference whether a process's own group is among its further ones.
fn are_alike(one: &Ids, other: &Ids) -> bool {
    let groups = |ids: &Ids| BTreeSet::from_iter(ids.groups.iter().copied().chain([ids.group]));
    (one.user, one.group, groups(one)) == (other.user, other.group, groups(other))
}
