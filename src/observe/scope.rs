//! What is found out once, and holds for every look that one command takes.

use super::{
    births::Moment, lineage::Lineage, managers::Supervision, select::resolve::resolve,
    track::descent::Descent,
};
use crate::{
    model::{
        Fact, Inode, Note, Pid, Problem, Process, Purpose, Query, Selector, Socket,
        duration::FOREVER,
    },
    os::{Procs, Reader},
    programs::kinds::file_name,
};
use std::{
    collections::HashSet,
    sync::{Arc, Mutex, OnceLock},
};

#[derive(Clone, Default)]
pub struct Scope {
    pub query: Arc<Query>,
    /// About the query.
    pub warnings: Vec<Note>,
    pub began: Moment,
    /// Just before the latest step's signal went out, where that can be told exactly.
    pub step_began: Option<Moment>,
    /// Nearest first.
    pub ancestors: Vec<Pid>,
    /// The file name of gracestop's executable.
    pub own_name: Vec<u8>,
    /// The process groups of the hooks that have run.
    pub hooks: Vec<Pid>,
    /// Set when gracestop's own descendants are the targets: those that it had before it began.
    pub preexisting_children: Option<Arc<[Arc<Process>]>>,
    pub witness: Option<Pid>,
    /// These three come from the first search. This one is `None` unless descendants are followed.
    pub descent: Option<Arc<Mutex<Descent>>>,
    pub supervisions: Arc<[Supervision]>,
    /// The sockets on which the targets listened.
    pub listened: Arc<[Socket]>,
    /// These two are read when first needed.
    pub lists_children: Arc<OnceLock<bool>>,
    pub output_pipes: Arc<OnceLock<HashSet<Inode>>>,
}

impl Scope {
    pub fn for_query(reader: &Reader, mut query: Query) -> Result<Scope, Problem> {
        let mut warnings = Vec::new();
        for selector in &mut query.selectors {
            // A directory service or an automounter may take its time.
            resolve(&reader.with_timeout(FOREVER), selector, &mut warnings)?;
        }
        let caller = reader.one("its ancestors", |procs| {
            Ok((
                Moment::now(procs),
                ancestors(procs, procs.own_pid())?,
                own_name(procs)?,
            ))
        });
        let (began, ancestors, own_name) =
            caller.map_err(|fault| Problem::unknown("tell what started gracestop", &fault))?;
        Ok(Scope {
            query: Arc::new(query),
            warnings,
            began,
            ancestors,
            own_name,
            ..Scope::default()
        })
    }

    /// For when the targets are gracestop's own descendants, and it has none yet.
    pub fn below_us(query: Query) -> Scope {
        Scope {
            query: Arc::new(query),
            preexisting_children: Some(Arc::default()),
            ..Scope::default()
        }
    }

    /// Takes note of the descendants that gracestop has now, which are no targets. A shell that
    /// execs gracestop leaves it children of its own, such as `> >(tee log)`.
    pub fn without_present_descendants(self, reader: &Reader) -> Result<Scope, Problem> {
        let unknown =
            |fault| Problem::unknown("list the children that gracestop was given", &fault);
        let lineage = Lineage::new(reader, &self);
        let subtree = lineage
            .subtrees(&[lineage.own_process().map_err(unknown)?], |_| true)
            .remove(0);
        if let Some(fault) = subtree.fault.filter(|fault| fault.is_failure()) {
            return Err(unknown(fault));
        }
        let present = subtree
            .processes
            .into_iter()
            .map(|pinned| pinned.process)
            .collect();
        Ok(Scope {
            preexisting_children: Some(present),
            ..self
        })
    }

    pub fn has_preexisting_children(&self) -> bool {
        self.preexisting_children
            .as_ref()
            .is_some_and(|children| !children.is_empty())
    }

    pub fn is_gracestop(&self, process: &Process) -> bool {
        [&b"gracestop"[..], &self.own_name].contains(&process.program())
    }

    pub fn is_preexisting(&self, process: &Process) -> bool {
        let children = self.preexisting_children.as_deref().unwrap_or_default();
        self.witness == Some(process.pid) || children.iter().any(|child| child.is_same(process))
    }

    /// Whether `wait --pid` names this process. It may then be an ancestor or PID 1.
    pub fn is_awaited(&self, pid: Pid) -> bool {
        let names_it =
            |selector: &Selector| matches!(selector, Selector::Pids(pids) if pids.contains(&pid));
        self.query.purpose == Purpose::Wait && self.query.has(names_it)
    }

    /// Call it just before a step's signal goes out.
    pub fn note_step(&mut self, reader: &Reader) {
        if self.began.is_exact() {
            self.step_began = Some(reader.at_once(Moment::now)).filter(Moment::is_exact);
        }
    }

    /// This child of gracestop's is no target either.
    pub fn set_witness(&mut self, witness: Option<Pid>) {
        self.witness = witness;
    }

    /// Spares the process group of a hook from now on.
    pub fn add_hook(&mut self, group: Pid) {
        self.hooks.push(group);
    }

    /// Spares this one alone. There may be thousands of checks, and their ids will be reused.
    pub fn set_check(&mut self, group: Pid) {
        self.hooks = vec![group];
    }

    /// The new release has all its descendants, whichever of the old one's were stopped.
    pub fn follow_descendants(&mut self) {
        Arc::make_mut(&mut self.query).children = true;
    }

    /// About the query.
    pub fn warnings(&self) -> Vec<Note> {
        self.warnings.clone()
    }
}

/// As far up as can be seen.
pub fn ancestors(procs: &dyn Procs, mut pid: Pid) -> Fact<Vec<Pid>> {
    let mut ancestors = Vec::new();
    loop {
        match procs.stat(pid).map(|stat| stat.parent) {
            Ok(Some(parent)) if !ancestors.contains(&parent) => pid = parent,
            Err(fault) if fault.is_failure() => return Err(fault),
            _ => return Ok(ancestors),
        }
        ancestors.push(pid);
    }
}

fn own_name(procs: &dyn Procs) -> Fact<Vec<u8>> {
    match procs.exe(procs.own_pid()) {
        Ok(path) => Ok(file_name(path.as_os_str().as_encoded_bytes()).to_vec()),
        Err(fault) if fault.is_failure() => Err(fault),
        Err(_) => Ok(Vec::new()),
    }
}
