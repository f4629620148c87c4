//! Who is whose child.

use super::pinned::{Pinned, STATE, inspect};
use crate::{
    model::{Fact, Fault, Pid, Process, if_known, remembered},
    os::{Reader, System},
};
use std::{
    cell::OnceCell,
    collections::HashMap,
    sync::{Arc, OnceLock},
};

const CHILDREN: &str = "its list of children";

/// Finds children from the kernel's lists or, where it keeps none, from one scan of all processes.
pub struct Lineage<'a> {
    reader: &'a Reader,
    /// Whether the kernel keeps lists, once that is known.
    lists_children: &'a OnceLock<bool>,
    source: OnceCell<Fact<Source>>,
}

#[derive(Clone)]
enum Source {
    Kernel,
    Scan(Arc<HashMap<Pid, Vec<Pid>>>),
}

/// The live processes below one, and why there may be more.
#[derive(Default)]
pub struct Subtree {
    pub processes: Vec<Pinned>,
    pub fault: Option<Fault>,
}

impl<'a> Lineage<'a> {
    pub fn new(reader: &'a Reader, lists_children: &'a OnceLock<bool>) -> Lineage<'a> {
        Lineage {
            reader,
            lists_children,
            source: OnceCell::new(),
        }
    }

    pub fn own_process(&self) -> Fact<Pinned> {
        inspect(self.reader, &[self.reader.own_pid()], false)
            .remove(0)?
            .ok_or(Fault::Gone)
    }

    /// Lists each parent's children. A parent that is gone has none.
    pub fn children(&self, parents: &[Pinned]) -> Vec<Fact<Vec<Pid>>> {
        if parents.is_empty() {
            return Vec::new();
        }
        let source = match self.source.get_or_init(|| self.find_source()) {
            Ok(source) => source.clone(),
            Err(fault) => return vec![Err(fault.clone()); parents.len()],
        };
        self.reader.each(CHILDREN, parents, move |system, parent| {
            let children = match &source {
                Source::Kernel => system.children(parent.pid, parent.stat.threads),
                Source::Scan(by_parent) => {
                    Ok(by_parent.get(&parent.pid).cloned().unwrap_or_default())
                }
            };
            match children {
                Ok(children) if !children.is_empty() && parent.pid_ref.is_replaced(system)? => {
                    Ok(Vec::new())
                }
                Err(Fault::Gone) => Ok(Vec::new()),
                children => children,
            }
        })
    }

    /// The children of all these parents, as far as they can be listed.
    pub fn all_children(&self, parents: &[Pinned]) -> Vec<Pid> {
        let lists = self.children(parents).into_iter();
        lists.flatten().flatten().collect()
    }

    /// What is below each of `tops`, going further down only through the processes that `passes`.
    pub fn subtrees(&self, tops: &[Pinned], passes: impl Fn(&Process) -> bool) -> Vec<Subtree> {
        let mut subtrees: Vec<Subtree> = tops.iter().map(|_| Subtree::default()).collect();
        // Each process goes with the index of its top.
        let mut generation: Vec<(usize, Pinned)> = tops.iter().cloned().enumerate().collect();
        while !generation.is_empty() {
            let (parent_tops, parents): (Vec<usize>, Vec<Pinned>) = generation.drain(..).unzip();
            let mut listed = Vec::new();
            for (top, children) in parent_tops.into_iter().zip(self.children(&parents)) {
                match children {
                    Ok(children) => listed.extend(children.into_iter().map(|child| (top, child))),
                    Err(fault) => subtrees[top].note(fault),
                }
            }
            let pids: Vec<Pid> = listed.iter().map(|&(_, child)| child).collect();
            for (&(top, _), inspected) in listed.iter().zip(inspect(self.reader, &pids, false)) {
                match inspected {
                    Ok(Some(child)) => {
                        if passes(&child) {
                            generation.push((top, child.clone()));
                        }
                        subtrees[top].processes.push(child);
                    }
                    Ok(None) => {}
                    Err(fault) => subtrees[top].note(fault),
                }
            }
        }
        subtrees
    }

    pub fn subtree(&self, top: &Pinned, passes: impl Fn(&Process) -> bool) -> Subtree {
        self.subtrees(std::slice::from_ref(top), passes).remove(0)
    }

    fn find_source(&self) -> Fact<Source> {
        let topic = "gracestop's own list of children";
        let ask = || self.reader.one(topic, |system| system.lists_children());
        if *remembered(self.lists_children, ask)? {
            return Ok(Source::Kernel);
        }
        let pids = self.reader.pids()?;
        let parent_of = |system: &dyn System, &pid: &Pid| Ok(system.stat(pid)?.parent);
        let parents = self.reader.each(STATE, &pids, parent_of);
        let mut by_parent: HashMap<Pid, Vec<Pid>> = HashMap::new();
        for (pid, parent) in pids.into_iter().zip(parents) {
            if let Some(parent) = if_known(parent)?.flatten() {
                by_parent.entry(parent).or_default().push(pid);
            }
        }
        Ok(Source::Scan(Arc::new(by_parent)))
    }
}

impl Subtree {
    /// A failure outweighs a process that is merely hidden.
    fn note(&mut self, fault: Fault) {
        if self.fault.is_none() || fault.is_failure() {
            self.fault = Some(fault);
        }
    }
}

/// The ancestors come nearest first, and go as far up as can be seen.
pub fn ancestors(system: &dyn System, mut pid: Pid) -> Fact<Vec<Pid>> {
    let mut ancestors = Vec::new();
    while let Some(parent) = if_known(system.stat(pid))?.and_then(|stat| stat.parent) {
        if ancestors.contains(&parent) {
            break;
        }
        ancestors.push(parent);
        pid = parent;
    }
    Ok(ancestors)
}

/// Keeps the processes that still live, and that are neither one of `tops` nor below one.
pub fn outside(reader: &Reader, processes: &[Pinned], tops: Vec<Pid>) -> Vec<Pinned> {
    reader.filter("its ancestors", processes, move |system, pid| {
        let mut line = ancestors(system, pid)?;
        line.push(pid);
        Ok(!line.iter().any(|it| tops.contains(it)) && !system.stat(pid)?.gone())
    })
}
