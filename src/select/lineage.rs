//! Who is whose child.

use super::{Process, Scope};
use crate::{
    model::{Fact, Fault, Pid},
    os::{Sys, threads::filter_map},
};
use std::{collections::HashMap, sync::OnceLock};

/// Finds children from the kernel's lists or, where it keeps none, from one scan of all processes.
pub struct Lineage {
    system: Sys,
    scanned: OnceLock<Fact<HashMap<Pid, Vec<Pid>>>>,
}

impl Lineage {
    pub fn new(system: Sys) -> Lineage {
        Lineage { system, scanned: OnceLock::new() }
    }

    pub fn children(&self, parent: &Process) -> Fact<Vec<Pid>> {
        let children = match self.system.children(parent.pid(), parent.stat.threads) {
            Err(Fault::Unsupported(_)) => {
                let scanned = self.scanned.get_or_init(|| self.scan()).as_ref().map_err(Fault::clone)?;
                scanned.get(&parent.pid()).cloned().unwrap_or_default()
            }
            children => children?,
        };
        if !children.is_empty() && parent.pin.replaced() { Err(Fault::Gone) } else { Ok(children) }
    }

    fn scan(&self) -> Fact<HashMap<Pid, Vec<Pid>>> {
        let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
        for (pid, stat) in filter_map(&self.system.pids()?, |&pid| {
            Some((pid, self.system.stat(pid).map(|stat| stat.parent)))
        }) {
            match stat {
                Ok(Some(parent)) => children.entry(parent).or_default().push(pid),
                Err(fault @ Fault::Failed(_)) => return Err(fault),
                _ => {}
            }
        }
        Ok(children)
    }
}

/// Every descendant that gracestop has now.
pub fn descendants(system: Sys) -> Vec<Process> {
    let lineage = Lineage::new(system);
    let (mut found, mut next) = (Vec::new(), vec![system.own_pid()]);
    while let Some(pid) = next.pop() {
        if let Ok(process) = Process::inspect(system, pid, false) {
            next.extend(lineage.children(&process).unwrap_or_default());
            found.extend(Some(process).filter(|_| pid != system.own_pid()));
        }
    }
    found
}

/// Whether gracestop has a child that is not a stranger. In doubt, it has.
pub fn has_descendants(scope: &Scope) -> bool {
    let (system, preexisting_children) =
        (scope.system, scope.preexisting_children.as_deref().unwrap_or_default());
    let children = || Lineage::new(system).children(&Process::inspect(system, system.own_pid(), false)?);
    let is_stranger = |child: &Pid| {
        preexisting_children.iter().any(|stranger| stranger.pid() == *child && !stranger.pin.replaced())
    };
    preexisting_children.is_empty() || !children().is_ok_and(|children| children.iter().all(is_stranger))
}
