//! What every read needs: the reader, who gracestop is, and how far the command has come.

use super::{
    births::Moment,
    lineage::{Lineage, ancestors},
    pinned::{Pinned, inspect},
};
use crate::{
    model::{
        Exit, Fault, Greeting, Inode, Managed, Pid, Problem, Process, Purpose, Query, Selector,
        TargetId, if_known,
    },
    os::Reader,
    programs::kinds::file_name,
};
use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

/// How long one read may be blocked before a search goes on without it.
pub const READ_TIMEOUT: Duration = Duration::from_secs(1);
/// How long one read may be blocked while a deadline is running. The next look tries again.
pub const LOOK_READ_TIMEOUT: Duration = Duration::from_millis(250);

/// A context lasts for one read.
pub struct Context<'a> {
    pub reader: &'a Reader,
    pub scope: &'a Scope,
    pub situation: &'a Situation,
    pub lineage: Lineage<'a>,
}

/// What is found out once, and holds for the whole command.
#[derive(Clone, Default)]
pub struct Scope {
    pub query: Arc<Query>,
    /// The service that the query names, if a manager knows it.
    pub managed: Option<Arc<Managed>>,
    pub began: Moment,
    /// gracestop's ancestors, nearest first.
    pub ancestors: Vec<Pid>,
    /// The file name of gracestop's executable.
    own_name: Vec<u8>,
    /// The descendants that `run` had before its command. A shell that execs gracestop leaves it
    /// children of its own, such as `> >(tee log)`.
    pub inherited_children: Vec<Arc<Process>>,
    /// The next two fields are read when they are first needed.
    lists_children: OnceLock<bool>,
    pub output_pipes: OnceLock<HashSet<Inode>>,
}

/// What the runtime has done by the time that it asks for a read.
#[derive(Clone, Default)]
pub struct Situation {
    /// The live targets.
    pub targets: BTreeMap<TargetId, Pinned>,
    /// The id that the next target gets.
    pub next_id: TargetId,
    /// The targets that are gone, until their statuses have been read. Each comes with its status if
    /// gracestop has reaped it, since older kernels give that only once.
    pub departed: Vec<(TargetId, Pinned, Option<Exit>)>,
    /// The process groups of the hooks that have run, or that of the latest check.
    pub scripts: Vec<Pid>,
    pub witness: Option<Pid>,
    /// The moment just before the latest step's signal went out, where that can be told exactly.
    pub step_began: Option<Moment>,
    /// The COMMAND of a restart, and the moment just before it was started.
    pub launched: Option<(Pid, Moment)>,
    /// The moment just before a manager was asked to stop or restart the targets.
    pub manager_asked: Option<Moment>,
    /// Whether the read is about the new release of COMMAND. Its processes may even be the targets.
    pub is_about_release: bool,
    /// The `run` that has started the releases, unless that is gracestop itself.
    pub runner: Option<Pinned>,
    /// What tells one release below a `run` from the other. It is `None` if the read is about both.
    pub greeting: Option<Greeting>,
}

impl<'a> Context<'a> {
    pub fn new(reader: &'a Reader, scope: &'a Scope, situation: &'a Situation) -> Context<'a> {
        Context {
            reader,
            scope,
            situation,
            lineage: Lineage::new(reader, &scope.lists_children),
        }
    }

    pub fn targets(&self) -> Vec<Pinned> {
        self.situation.targets.values().cloned().collect()
    }

    /// Puts the id of each target before what has been read about it.
    pub fn by_target<T>(&self, facts: Vec<T>) -> Vec<(TargetId, T)> {
        self.situation.targets.keys().copied().zip(facts).collect()
    }

    /// The new release has all its descendants, whichever of the old one's were stopped.
    pub fn follows_children(&self) -> bool {
        self.scope.query.children || self.situation.is_about_release
    }

    pub fn all_pids(&self) -> Result<Vec<Pid>, Problem> {
        self.reader.pids().map_err(not_listed)
    }

    /// The working directories of those that can be read.
    pub fn directories_of(&self, pids: &[Pid]) -> Vec<PathBuf> {
        let all = self
            .reader
            .each("its directory", pids, |system, &pid| system.cwd(pid));
        all.into_iter().flatten().collect()
    }

    /// The processes that live and can be read, with their arguments. They serve for hints and names.
    pub fn readable(&self, pids: &[Pid]) -> Vec<Pinned> {
        let inspected = inspect(self.reader, pids, true).into_iter();
        inspected.flatten().flatten().collect()
    }
}

pub fn not_listed(fault: Fault) -> Problem {
    Problem::unknown("list the processes", &fault)
}

impl Scope {
    /// The scope of `run`, which reads nothing before it starts its command.
    pub fn unread(query: Query) -> Scope {
        Scope {
            query: Arc::new(query),
            ..Scope::default()
        }
    }

    pub fn read(reader: &Reader, query: Query) -> Result<Scope, Problem> {
        let unread = Scope::unread(query);
        let scope = reader.one("its ancestors", move |system| {
            let own = system.own_pid();
            let exe = if_known(system.exe(own))?.unwrap_or_default();
            Ok(Scope {
                began: Moment::now(system),
                ancestors: ancestors(system, own)?,
                own_name: file_name(exe.as_os_str().as_encoded_bytes()).to_vec(),
                ..unread.clone()
            })
        });
        scope.map_err(|fault| Problem::unknown("tell what started gracestop", &fault))
    }

    pub fn is_gracestop(&self, process: &Process) -> bool {
        [&b"gracestop"[..], &self.own_name].contains(&process.program())
    }

    /// Whether this is a `gracestop run`, other than one that gracestop itself is below.
    pub fn is_runner(&self, process: &Process) -> bool {
        let command = process.command.as_ref().ok();
        let verb = command.and_then(|it| it.args().nth(1));
        self.is_gracestop(process) && verb == Some(b"run") && !self.ancestors.contains(&process.pid)
    }

    /// Whether a process above a target only serves to start that. A user's shell does not, and
    /// nor does a script that has called gracestop.
    pub fn is_start_script(&self, process: &Process) -> bool {
        process.is_wrapper()
            && !process.is_interactive_shell()
            && !self.ancestors.contains(&process.pid)
    }

    /// The managed service takes the place of all selectors.
    pub fn select_only_the_service(&mut self) {
        if let Some(service) = &self.managed {
            let selectors = vec![Selector::Service(service.service_name())];
            Arc::make_mut(&mut self.query).selectors = selectors;
        }
    }

    /// Whether `wait --pid` names this process. It may then be an ancestor or PID 1.
    pub fn is_awaited(&self, pid: Pid) -> bool {
        let names_it =
            |selector: &Selector| matches!(selector, Selector::Pids(pids) if pids.contains(&pid));
        self.query.purpose == Purpose::Wait && self.query.has(names_it)
    }
}
