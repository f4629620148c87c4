//! Who is left alone although the selectors hold, and why. A question that a failed read leaves
//! open stays open, so that no process is signalled on a guess.

use super::{
    context::Context,
    pinned::{ARGUMENTS, Pinned, inspect, outputs_of},
};
use crate::{
    model::{
        Containers, Fact, Fault, Inode, Pid, Process, Query, Role, Selector, SpareReason, if_known,
        remembered,
    },
    os::{Reader, System},
    programs::kinds::file_name,
};
use std::{
    cell::{OnceCell, RefCell},
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// Answers for the length of one look, and reads only what the questions need.
pub struct SpareRules<'a> {
    context: &'a Context<'a>,
    own_process: OnceCell<Fact<Pinned>>,
    /// The shells above gracestop, nearest first.
    calling_shells: OnceCell<Fact<Vec<Arc<Process>>>>,
    /// For each shell or launcher that was asked about, whether a gracestop runs below it.
    peers: RefCell<HashMap<Pid, Fact<bool>>>,
    output_pipes: OnceCell<Fact<HashSet<Inode>>>,
}

impl<'a> SpareRules<'a> {
    pub fn new(context: &'a Context<'a>) -> SpareRules<'a> {
        SpareRules {
            context,
            own_process: OnceCell::new(),
            calling_shells: OnceCell::new(),
            peers: RefCell::default(),
            output_pipes: OnceCell::new(),
        }
    }

    /// The reasons that nothing overrides.
    pub fn untouchable(&self, process: &Process) -> Fact<Option<SpareReason>> {
        let scripts = &self.context.situation.scripts;
        let is_hook = process.stat.group.is_some_and(|it| scripts.contains(&it));
        Ok(if process.pid == self.context.reader.own_pid() || is_hook {
            Some(SpareReason::Own)
        } else if self.context.scope.is_awaited(process.pid) {
            None
        } else if self.context.scope.ancestors.contains(&process.pid) {
            Some(SpareReason::Ancestor)
        } else if self.reads_our_output(process)? {
            Some(SpareReason::Own)
        } else if process.pid == Pid::INIT {
            Some(SpareReason::Init)
        } else {
            None
        })
    }

    /// Whether the process is a child of gracestop's that the command of `run` has not started.
    pub fn predates_command(&self, process: &Process) -> bool {
        let mut inherited = self.context.scope.inherited_children.iter();
        self.context.situation.witness == Some(process.pid)
            || inherited.any(|it| it.is_same(process))
    }

    /// The reasons for a descendant of a target.
    pub fn reason_below_a_target(&self, pinned: &Pinned) -> Fact<Option<SpareReason>> {
        let reason = self.untouchable(pinned)?;
        // Two that wait for the script that started them must not wait for each other.
        let mut callers = self.context.scope.ancestors.iter();
        let awaits_a_caller = callers.any(|&pid| self.context.scope.is_awaited(pid));
        if reason.is_none() && awaits_a_caller && self.is_peer(pinned)? {
            return Ok(Some(SpareReason::Peer));
        }
        Ok(reason)
    }

    /// The reasons for a match that has no target above it and that no exact selector picked.
    pub fn incidental_reason(&self, pinned: &Pinned, query: &Query) -> Fact<Option<SpareReason>> {
        Ok(if self.original_of(pinned)?.is_some() {
            Some(SpareReason::Subshell)
        } else if self.is_peer(pinned)? && !is_script_asked_for(pinned, query) {
            Some(SpareReason::Peer)
        } else if pinned.is_bystander() && !is_bystander_asked_for(pinned, query) {
            Some(SpareReason::Bystander)
        } else if pinned.status.contained && query.containers == Containers::Spare {
            Some(SpareReason::Container)
        } else {
            None
        })
    }

    /// The test of `--exclude`, for this process alone. A command line that has the text only
    /// because it calls gracestop does not count.
    pub fn excludes(&self, pinned: &Pinned) -> Fact<bool> {
        let exclude = &self.context.scope.query.exclude;
        if exclude.is_empty() {
            return Ok(false);
        }
        if let Some(SpareReason::Own | SpareReason::Ancestor) = self.untouchable(pinned)? {
            return Ok(false);
        }
        let line = if pinned.is_shortened() {
            let read = |system: &dyn System, pid| system.command(pid);
            match self.context.reader.about(ARGUMENTS, pinned.pid, read) {
                Err(Fault::Gone) => return Ok(false),
                command => command?.joined(),
            }
        } else {
            pinned.command.as_ref().map_err(Fault::clone)?.joined()
        };
        let has_text = exclude
            .iter()
            .any(|text| memchr::memmem::find(&line, text).is_some());
        Ok(has_text && self.original_of(pinned)?.is_none() && !self.is_peer(pinned)?)
    }

    /// Whether the process is a part of the command that runs gracestop: gracestop itself, a launcher or a
    /// subshell above it, or a neighbour in its pipeline.
    pub fn is_own_command(&self, pinned: &Pinned) -> Fact<bool> {
        match self.untouchable(pinned)? {
            Some(SpareReason::Own) => return Ok(true),
            Some(SpareReason::Ancestor) => {
                let original = self.original_of(pinned)?;
                let is_subshell = original.is_some_and(|original| original.pid != pinned.pid);
                return Ok(is_subshell || pinned.is_launcher());
            }
            _ => {}
        }
        // The shell may have forked the rest of the pipeline, and not yet connected it.
        let own = self.own_process()?;
        let is_its_parent = |shell: &Arc<Process>| Some(shell.pid) == pinned.stat.parent;
        if own.is_older_than(pinned) && self.calling_shells()?.iter().any(is_its_parent) {
            return Ok(true);
        }
        let Some(input) = own.reads() else {
            return Ok(false);
        };
        let read = |system: &dyn System, pid| system.pipe(pid, 1);
        Ok(self.context.reader.about("its streams", pinned.pid, read)? == Some(input))
    }

    fn own_process(&self) -> Fact<&Pinned> {
        let own = self
            .own_process
            .get_or_init(|| self.context.lineage.own_process());
        own.as_ref().map_err(Fault::clone)
    }

    /// The oldest shell above gracestop that has the same arguments as `process`.
    pub fn original_of(&self, process: &Process) -> Fact<Option<&Process>> {
        if !process.is_shell() {
            return Ok(None);
        }
        let mut shells = self.calling_shells()?.iter().map(Arc::as_ref);
        Ok(shells.rfind(|shell| shell.command.is_ok() && shell.command == process.command))
    }

    fn calling_shells(&self) -> Fact<&[Arc<Process>]> {
        let shells = self
            .calling_shells
            .get_or_init(|| self.read_calling_shells());
        shells.as_deref().map_err(Fault::clone)
    }

    fn read_calling_shells(&self) -> Fact<Vec<Arc<Process>>> {
        let mut shells = Vec::new();
        for inspected in inspect(self.context.reader, &self.context.scope.ancestors, true) {
            if let Some(shell) = if_known(inspected)?.flatten().filter(|it| it.is_shell()) {
                if_known(shell.command.clone())?;
                shells.push(shell.process);
            }
        }
        Ok(shells)
    }

    fn is_peer(&self, pinned: &Pinned) -> Fact<bool> {
        self.look_for_peers(std::slice::from_ref(pinned));
        let below = self.peers.borrow().get(&pinned.pid).cloned();
        Ok(self.context.scope.is_gracestop(pinned) || below.unwrap_or(Ok(false))?)
    }

    /// Reads what `is_peer` needs. That is quicker for many processes at once than for each in
    /// turn.
    pub fn look_for_peers(&self, processes: &[Pinned]) {
        let mut peers = self.peers.borrow_mut();
        let mut shells = processes.to_vec();
        shells.retain(|shell| shell.is_shell_or_launcher() && !peers.contains_key(&shell.pid));
        shells.retain(|shell| !self.context.scope.ancestors.contains(&shell.pid));
        let lineage = &self.context.lineage;
        let subtrees = lineage.subtrees(&shells, Process::is_shell_or_launcher);
        for (shell, subtree) in shells.iter().zip(subtrees) {
            let mut below = subtree.processes.iter();
            let has_gracestop = below.any(|it| self.context.scope.is_gracestop(it));
            let is_peer = match subtree.fault {
                Some(fault) if fault.is_failure() && !has_gracestop => Err(fault),
                _ => Ok(has_gracestop),
            };
            peers.insert(shell.pid, is_peer);
        }
    }

    fn reads_our_output(&self, process: &Process) -> Fact<bool> {
        let Some(pipe) = process.reads() else {
            return Ok(false);
        };
        // The search is costly, so its result outlives this look, unless it fails.
        let search = || output_pipes(self.context.reader);
        let once_in_this_look = || self.output_pipes.get_or_init(search).clone();
        let pipes = remembered(&self.context.scope.output_pipes, once_in_this_look)?;
        Ok(pipes.contains(&pipe))
    }
}

/// The pipes that gracestop writes to, those that their readers write to, and so on.
fn output_pipes(reader: &Reader) -> Fact<HashSet<Inode>> {
    let written_by = |pids: &[Pid]| {
        let outputs = Fact::<Vec<_>>::from_iter(outputs_of(reader, pids))?;
        Fact::Ok(Vec::from_iter(outputs.into_iter().flatten().flatten()))
    };
    let mut pipes = HashSet::new();
    let mut next = written_by(&[reader.own_pid()])?;
    if next.is_empty() {
        return Ok(pipes);
    }
    let pids = reader.pids()?;
    let inputs = reader.each("its streams", &pids, |system, &pid| system.pipe(pid, 0));
    let inputs = Fact::<Vec<_>>::from_iter(inputs)?;
    while let Some(pipe) = next.pop() {
        if pipes.insert(pipe) {
            let all = pids.iter().copied().zip(&inputs);
            let readers = all.filter(|(_, input)| **input == Some(pipe));
            next.extend(written_by(&Vec::from_iter(readers.map(|(pid, _)| pid)))?);
        }
    }
    Ok(pipes)
}

/// A script that runs gracestop may be a service all the same, such as a loop of jobs.
fn is_script_asked_for(process: &Process, query: &Query) -> bool {
    let Ok(Some(script)) = process.script() else {
        return false;
    };
    query.has(|selector| match selector {
        Selector::Pattern(pattern) => pattern.is_same_text(file_name(&pattern.text), script),
        Selector::Names(names) => names.iter().any(|name| name == script),
        _ => false,
    })
}

fn is_bystander_asked_for(process: &Process, query: &Query) -> bool {
    let names = [Some(process.program()), process.called()];
    query.has(|selector| match selector {
        Selector::Pattern(pattern) => names
            .iter()
            .flatten()
            .any(|name| pattern.begins_with_name(name)),
        Selector::Names(_) | Selector::Exes(_) => true,
        other => other.role() == Role::Picks,
    })
}
