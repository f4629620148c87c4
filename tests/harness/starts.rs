//! All that a process has from its start, for comparing it with its successor.

use super::status_of;
use std::{collections::BTreeSet, fs};

pub fn start_of(pid: i32) -> Vec<String> {
    let read = |name| fs::read(format!("/proc/{pid}/{name}")).unwrap();
    let environment = read("environ");
    let variables = environment.split(|&byte| byte == 0);
    let variables = BTreeSet::from_iter(variables.map(|it| it.escape_ascii().to_string()));
    let mut facts = Vec::from_iter(variables);
    for name in ["cmdline", "comm", "limits", "oom_score_adj"] {
        facts.push(read(name).escape_ascii().to_string());
    }
    for name in ["exe", "cwd", "fd/1", "fd/2"] {
        facts.push(format!(
            "{:?}",
            fs::read_link(format!("/proc/{pid}/{name}")).unwrap()
        ));
    }
    for key in [
        "Uid:",
        "Gid:",
        "Groups:",
        "Umask:",
        "CapPrm:",
        "Cpus_allowed:",
    ] {
        facts.push(status_of(pid, key));
    }
    let nice = super::stat(pid).unwrap().swap_remove(16);
    facts.push(nice);
    facts
}
