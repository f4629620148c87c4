//! Which manager would restart a process, and which command stops it for good. What cannot be read
//! here only costs advice.

use super::systemd::{UnitStates, unit_of};
use crate::{
    model::{
        Action, CommandLine, Environment, Fact, Origin, Pid, Process, ServiceName, Unit, shell_word,
    },
    observe::{
        context::{Context, Scope},
        pinned::{Pinned, STATE, inspect_one, parents_of},
    },
    os::{Reader, System},
    programs::managers::{Manager, Naming},
};
use std::{collections::HashMap, sync::Arc};

/// A process that is the service of a manager.
pub struct Supervision {
    pub process: Arc<Process>,
    pub chain: Chain,
    pub restarts: Restarts,
    /// What the manager calls the service, if that could be read.
    name: Option<Vec<u8>>,
    unit: Option<Unit>,
    /// The arguments of the manager's child, which is the process or a wrapper of it.
    child_command: Fact<CommandLine>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Restarts {
    Yes,
    No,
    /// systemd could not be asked.
    Perhaps,
}

/// The way up from a process to a manager.
#[derive(Clone)]
pub struct Chain {
    pub manager: &'static Manager,
    /// The manager's own process.
    pub above: Pinned,
    /// The wrappers in between come nearest first.
    wrappers: Vec<Pid>,
    /// Whether one of those is a `gracestop run`.
    pub has_a_runner: bool,
    naming: Naming,
}

/// Returns one for each of these processes that has a manager.
pub fn supervisions(context: &Context, processes: &[Pinned]) -> Vec<Supervision> {
    find(context, processes, &mut UnitStates::default())
}

fn find(context: &Context, processes: &[Pinned], states: &mut UnitStates) -> Vec<Supervision> {
    let reader = context.reader;
    let scope = context.scope.clone();
    let parents = parents_of(processes);
    let chains = reader.each("what manages it", &parents, move |system, &parent| {
        chain_from(system, parent, &scope)
    });
    let chains = HashMap::<_, _>::from_iter(parents.into_iter().zip(chains));
    let with_chain = |it: &Pinned| Some((it.clone(), chains[&it.stat.parent?].clone().ok()??));

    let managed = Vec::from_iter(processes.iter().filter_map(with_chain));
    let read = reader.each(
        "its service's name",
        &managed,
        |system, (process, chain)| Ok(Supervision::read(system, process, chain)),
    );
    let mut supervisions = Vec::new();
    for mut supervision in read.into_iter().flatten() {
        if let Some(restarts) = supervision.would_restart(context, states) {
            supervision.restarts = restarts;
            supervisions.push(supervision);
        }
    }
    supervisions
}

/// Goes up through the processes that would exit with their child.
fn chain_from(system: &dyn System, parent: Pid, scope: &Scope) -> Fact<Option<Chain>> {
    let mut wrappers = Vec::new();
    let mut has_a_runner = false;
    let mut next = Some(parent);
    while let Some(pid) = next.filter(|pid| !wrappers.contains(pid)) {
        let Some(above) = inspect_one(system, pid, true)? else {
            break;
        };
        if let Some(manager) = Manager::of(&above)? {
            return Ok(manager.restarts.map(|naming| Chain {
                wrappers,
                has_a_runner,
                above,
                manager,
                naming,
            }));
        }
        let is_runner = scope.is_runner(&above);
        if !is_runner && !scope.is_start_script(&above) {
            break;
        }
        wrappers.push(pid);
        has_a_runner |= is_runner;
        next = above.stat.parent;
    }
    Ok(None)
}

impl Supervision {
    fn read(system: &dyn System, process: &Pinned, chain: &Chain) -> Supervision {
        let child = chain.wrappers.last().copied().unwrap_or(process.pid);
        let mut unit = None;
        let name = match chain.naming {
            Naming::Unit => {
                unit = system.unit(child);
                unit.as_ref().map(|unit| unit.name.clone())
            }
            Naming::SupervisorVariables => system.environment(child).ok().and_then(supervisor_name),
            Naming::Pm2Variables => system.environment(child).ok().and_then(pm2_name),
            Naming::Directory => {
                let directory = system.cwd(chain.above.pid).ok();
                directory.map(|path| path.into_os_string().into_encoded_bytes())
            }
        };
        Supervision {
            process: Arc::clone(&process.process),
            chain: chain.clone(),
            restarts: Restarts::Perhaps,
            name,
            unit,
            child_command: system.command(child),
        }
    }

    /// Returns `None` for a process that merely lives in a unit, as a daemon from a cron job does.
    fn would_restart(&self, context: &Context, states: &mut UnitStates) -> Option<Restarts> {
        let Context { reader, scope, .. } = *context;
        let is_caller = |pid: Pid| pid == reader.own_pid() || scope.ancestors.contains(&pid);
        match self.chain.naming {
            Naming::Unit => {}
            // The manager has no other service, so gracestop is one of its control scripts.
            Naming::Directory if is_caller(self.chain.above.pid) => return Some(Restarts::No),
            _ => return Some(Restarts::Yes),
        }

        let Some(state) = states.of(reader, self.unit.as_ref()?) else {
            let is_own_unit = self.unit == unit_of(reader, reader.own_pid());
            return (!is_own_unit).then_some(Restarts::Perhaps);
        };
        let main = state.main?;
        if main != self.process.pid && !self.chain.wrappers.contains(&main) {
            None
        } else if state.restarts && !state.control.is_some_and(is_caller) {
            Some(Restarts::Yes)
        } else {
            Some(Restarts::No)
        }
    }

    /// The value of `--service` that means this service, if its name could be read.
    pub fn service(&self) -> Option<ServiceName> {
        Some(ServiceName {
            manager: self.chain.manager.client.as_ref().map(|client| client.key),
            name: String::from_utf8_lossy(self.name.as_ref()?).into(),
        })
    }

    /// The command of gracestop's that goes through the manager.
    pub fn advice(&self, action: Action) -> String {
        let name = self.service().map_or("NAME".into(), |it| it.to_string());
        format!("gracestop {action} --service {name}")
    }

    fn origin(&self, reader: &Reader) -> Origin {
        let user = self.unit.as_ref().and_then(|unit| unit.user);
        Origin::Manager {
            name: self.chain.manager.name,
            command: stop_command(reader, self.chain.manager, user, self.name.as_slice()),
            advice: self.advice(Action::Stop),
        }
    }
}

/// What supervisord calls the child that has this environment, as in its list.
pub fn supervisor_name(environment: Environment) -> Option<Vec<u8>> {
    let name = environment.get("SUPERVISOR_PROCESS_NAME")?;
    Some(match environment.get("SUPERVISOR_GROUP_NAME") {
        Some(group) if group != name => [group, b":", name].concat(),
        _ => name.to_vec(),
    })
}

/// In cluster mode, a worker gets its settings as JSON.
fn pm2_name(environment: Environment) -> Option<Vec<u8>> {
    let Some(settings) = environment.get("pm2_env") else {
        return environment.get("name").map(<[u8]>::to_vec);
    };
    let settings: serde_json::Value = serde_json::from_slice(settings).ok()?;
    Some(settings["name"].as_str()?.into())
}

/// The command of a manager's own client that stops these services. `user` is the one whose own
/// systemd has them.
pub fn stop_command(
    reader: &Reader,
    manager: &Manager,
    user: Option<u32>,
    names: &[Vec<u8>],
) -> String {
    let mut words = Vec::from_iter(names.iter().map(|name| shell_word(name)));
    if words.is_empty() {
        words.push(manager.placeholder.into());
    }
    let mut command = format!("{} {}", manager.stop, words.join(" "));
    if let Some(user) = user {
        command = command.replacen(' ', " --user ", 1);
        if user != reader.own_user() {
            command += &format!(" (as user {user})");
        }
    }
    command
}

/// The managers' new children that have the arguments of those that were stopped. One that has not
/// yet opened its port or written its pid file matches no selector.
pub fn successors(context: &Context, supervisions: &[Supervision]) -> Vec<Pinned> {
    let mut managers = Vec::from_iter(supervisions.iter().map(|it| it.chain.above.clone()));
    managers.sort_by_key(|manager| manager.pid);
    managers.dedup_by_key(|manager| manager.pid);
    let children = context.lineage.all_children(&managers);
    let began = context.scope.began;
    let new = context.reader.filter(STATE, &children, move |system, pid| {
        Ok(began.precedes(pid, &system.stat(pid)?))
    });
    let succeeds = |child: &Pinned, old: &Supervision| {
        child.stat.parent == Some(old.chain.above.pid)
            && child.command.is_ok()
            && child.command == old.child_command
    };
    let mut successors = context.readable(&new);
    successors.retain(|child| supervisions.iter().any(|old| succeeds(child, old)));
    successors
}

/// What may have started each of these processes.
pub fn origins(context: &Context, processes: &[Pinned]) -> Vec<Origin> {
    let reader = context.reader;
    let mut states = UnitStates::default();
    let supervisions = find(context, processes, &mut states);
    let units = reader.each("its cgroup", processes, |system, it| {
        // A login session's unit, such as ssh.service, holds gracestop too and restarts nothing.
        let own_unit = system.unit(system.own_pid());
        let unit = system.unit(it.pid);
        Ok(unit.filter(|unit| Some(unit) != own_unit.as_ref()))
    });
    let parents = context.readable(&parents_of(processes));

    let origin = |(process, unit): (&Pinned, Fact<Option<Unit>>)| {
        if let Some(it) = supervisions.iter().find(|it| it.process.pid == process.pid) {
            return it.origin(reader);
        }
        let is_its_parent = |it: &&Pinned| Some(it.pid) == process.stat.parent;
        match (unit, parents.iter().find(is_its_parent)) {
            (Ok(Some(unit)), _) if states.of(reader, &unit).is_none() => {
                Origin::SystemdUnit(unit.name)
            }
            (_, Some(parent)) => Origin::Parent(Arc::clone(&parent.process)),
            (_, None) => Origin::Unseen,
        }
    };
    processes.iter().zip(units).map(origin).collect()
}
