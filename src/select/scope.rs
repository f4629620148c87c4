//! What is found out once, and holds for every look that one command takes.

use super::{Query, Selector, User, lineage::Lineage};
use crate::{
    model::{
        Escaped, Fact, Inode, Note, Outcome, Pid, Problem, Process, duration::FOREVER, file_name,
    },
    os::{Procs, Reader},
};
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

#[derive(Clone, Default)]
pub struct Scope {
    pub(super) query: Arc<Query>,
    /// About the query.
    pub(super) warnings: Vec<Note>,
    /// Nearest first.
    pub(super) ancestors: Vec<Pid>,
    /// The file name of gracestop's executable.
    pub(super) own_name: Vec<u8>,
    /// The process groups of the hooks that have run.
    pub(super) hooks: Vec<Pid>,
    /// Set when gracestop's own descendants are the targets: those that it had before it began.
    pub(super) preexisting_children: Option<Arc<[Arc<Process>]>>,
    /// These two are read when first needed.
    pub(super) lists_children: Arc<OnceLock<bool>>,
    pub(super) output_pipes: Arc<OnceLock<HashSet<Inode>>>,
}

impl Scope {
    pub fn for_query(reader: &Reader, mut query: Query) -> Result<Scope, Problem> {
        let mut warnings = Vec::new();
        for selector in &mut query.selectors {
            // A directory service or an automounter may take its time.
            resolve(&reader.with_timeout(FOREVER), selector, &mut warnings)?;
        }
        let caller = reader.one("its ancestors", |procs| {
            Ok((ancestors(procs)?, own_name(procs)?))
        });
        let (ancestors, own_name) =
            caller.map_err(|fault| Problem::unknown("tell what started gracestop", &fault))?;
        Ok(Scope {
            query: Arc::new(query),
            warnings,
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

    pub(super) fn is_preexisting(&self, process: &Process) -> bool {
        let children = self.preexisting_children.as_deref().unwrap_or_default();
        children.iter().any(|child| child.is_same(process))
    }

    /// Spares the process group of a hook from now on.
    pub fn add_hook(&mut self, group: Pid) {
        self.hooks.push(group);
    }
}

/// Checks a selector's values, and puts them in the form in which they are compared.
fn resolve(
    reader: &Reader,
    selector: &mut Selector,
    warnings: &mut Vec<Note>,
) -> Result<(), Problem> {
    match selector {
        Selector::Pattern(pattern) => {
            if let Some(note) = pattern.too_broad() {
                return Err(note.means(Outcome::Refused));
            }
        }
        Selector::Users(users) => {
            for user in users {
                if let User::Name(name) = user {
                    *user = User::Id(user_id(reader, name)?);
                }
            }
        }
        Selector::Dirs(dirs) => {
            for dir in dirs {
                *dir = directory(reader, dir, warnings)?;
            }
        }
        Selector::Pids(_) | Selector::Pidfiles(_) | Selector::Ports(_) | Selector::Names(_) => {}
    }
    Ok(())
}

fn user_id(reader: &Reader, name: &str) -> Result<u32, Problem> {
    let owned = name.to_owned();
    let id = reader.one("the user", move |procs| Ok(procs.user_id(&owned)));
    id.ok().flatten().ok_or_else(|| {
        let message = format!(
            "there is no user named '{}'; give a known name or a number",
            Escaped::of(name)
        );
        Note::new("unknown_user", message).means(Outcome::Error)
    })
}

fn directory(reader: &Reader, dir: &Path, warnings: &mut Vec<Note>) -> Result<PathBuf, Problem> {
    let note = |what: &dyn std::fmt::Display| {
        Note::new("cwd", format!("--cwd {}: {what}", Escaped::of(dir)))
    };
    let owned = dir.to_owned();
    let found = reader.one("the directory", move |procs| procs.directory(&owned));
    let (resolved, exists) = found.map_err(|fault| note(&fault).means(Outcome::Error))?;
    if !exists {
        warnings.push(note(
            &"no such directory; only a process in a deleted one can match",
        ));
    }
    Ok(resolved)
}

/// As far up as can be seen.
fn ancestors(procs: &dyn Procs) -> Fact<Vec<Pid>> {
    let mut ancestors = Vec::new();
    let mut pid = procs.own_pid();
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
