//! Finding the manager that would restart a process, and the command that stops it for good.
//! What cannot be read here only costs advice.

use crate::{
    model::{
        Action, Code, CommandLine, Environment, Fact, Note, Origin, Pid, Port, Process,
        ServiceName, Unit, UnitState, shell_word,
    },
    observe::{
        context::{Context, Scope, ancestors},
        pinned::{Pinned, STATE, inspect_one, parents_of},
    },
    os::{Reader, System},
    programs::managers::{Manager, Naming},
};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

/// How long systemd gets to answer.
const SYSTEMD_TIMEOUT: Duration = Duration::from_secs(5);
const SYSTEMD: &str = "systemd's answer";

/// A process that is the service of a manager.
#[derive(Clone)]
pub struct Supervision {
    pub manager: &'static Manager,
    /// The manager's own process.
    pub above: Pinned,
    /// The command of the manager's client that stops the service.
    pub command: String,
    /// `None` if its name could not be read.
    pub service: Option<ServiceName>,
    pub restarts: Restarts,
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
struct Chain {
    /// Nearest first.
    wrappers: Vec<Pid>,
    above: Pinned,
    manager: &'static Manager,
    naming: Naming,
}

/// What a manager's child shows about its service.
struct Child {
    command: Fact<CommandLine>,
    name: Option<Vec<u8>>,
    unit: Option<Unit>,
}

/// Answers for the length of one look, and asks systemd once about each unit.
pub struct Managers<'a> {
    context: &'a Context<'a>,
    units: HashMap<Unit, Fact<UnitState>>,
}

impl<'a> Managers<'a> {
    pub fn new(context: &'a Context<'a>) -> Managers<'a> {
        Managers {
            context,
            units: HashMap::new(),
        }
    }

    /// Each process's manager, if it has one.
    pub fn of(&mut self, processes: &[Pinned]) -> Vec<Option<Supervision>> {
        let reader = self.context.reader;
        let scope = self.context.scope.clone();
        let parents = parents_of(processes);
        let chains = reader.each("what manages it", &parents, move |system, &parent| {
            chain_from(system, parent, &scope)
        });
        let chains = HashMap::<_, _>::from_iter(parents.into_iter().zip(chains));
        let with_chain = |it: &Pinned| Some((it.pid, chains[&it.stat.parent?].clone().ok()??));

        let managed = Vec::from_iter(processes.iter().filter_map(with_chain));
        let children = reader.each("its service's name", &managed, |system, (pid, chain)| {
            Ok(read_child(system, *pid, chain))
        });
        let mut found = HashMap::new();
        for ((pid, chain), child) in managed.into_iter().zip(children) {
            found.insert(
                pid,
                child.ok().and_then(|it| self.supervision(pid, chain, it)),
            );
        }
        processes.iter().map(|it| found.remove(&it.pid)?).collect()
    }

    fn supervision(&mut self, pid: Pid, chain: Chain, child: Child) -> Option<Supervision> {
        let scope = self.context.scope;
        let mut command = stop_command(chain.manager, child.name.as_slice());
        let name = child
            .name
            .as_ref()
            .or(child.unit.as_ref().map(|unit| &unit.name));
        let service = name.map(|name| ServiceName {
            manager: chain.manager.client.as_ref().map(|client| client.key),
            name: String::from_utf8_lossy(name).into(),
        });
        let restarts = match chain.naming {
            Naming::Unit => {
                let unit = child.unit?;
                let names = std::slice::from_ref(&unit.name);
                command = systemctl_stop(self.context.reader, chain.manager, unit.user, names);
                self.systemd_restarts(&unit, pid, &chain.wrappers)?
            }
            // It has no other service, so gracestop is one of its control scripts.
            Naming::Directory if scope.ancestors.contains(&chain.above.pid) => Restarts::No,
            Naming::Directory | Naming::SupervisorVariables | Naming::Pm2Variables => Restarts::Yes,
        };
        Some(Supervision {
            manager: chain.manager,
            above: chain.above,
            command,
            service,
            restarts,
            child_command: child.command,
        })
    }

    /// `None` for a process that merely lives in the unit, as a daemon from a cron job does.
    fn systemd_restarts(&mut self, unit: &Unit, pid: Pid, wrappers: &[Pid]) -> Option<Restarts> {
        let Ok(state) = self.unit_state(unit) else {
            return (own_unit(self.context.reader).as_ref() != Some(unit))
                .then_some(Restarts::Perhaps);
        };
        state
            .main
            .filter(|main| *main == pid || wrappers.contains(main))?;
        let is_caller = |pid: Pid| {
            pid == self.context.reader.own_pid() || self.context.scope.ancestors.contains(&pid)
        };
        let restarts = state.restarts && !state.control.is_some_and(is_caller);
        Some(if restarts {
            Restarts::Yes
        } else {
            Restarts::No
        })
    }

    pub fn unit_state(&mut self, unit: &Unit) -> Fact<UnitState> {
        let reader = self.context.reader.with_timeout(SYSTEMD_TIMEOUT);
        let asked = unit.clone();
        let ask = || reader.one(SYSTEMD, move |system| system.unit_state(&asked));
        self.units.entry(unit.clone()).or_insert_with(ask).clone()
    }
}

/// Whether systemd runs an `ExecStop=` of the targets' unit just now.
pub fn is_in_stop_step(context: &Context) -> bool {
    let units = context
        .reader
        .each("its cgroup", &context.targets(), |system, it| {
            Ok(system.unit(it.pid))
        });
    let unit = units.into_iter().flatten().flatten().next();
    let state = unit.map(|unit| Managers::new(context).unit_state(&unit));
    matches!(
        state,
        Some(Ok(UnitState {
            control: Some(_),
            ..
        }))
    )
}

fn own_unit(reader: &Reader) -> Option<Unit> {
    let unit = reader.one("its cgroup", |system| Ok(system.unit(system.own_pid())));
    unit.ok()?
}

/// The manager that this process is, if it is one that may hold a port for another.
pub fn port_manager(holder: &Process) -> Option<&'static Manager> {
    Manager::of(holder)
        .ok()?
        .filter(|manager| manager.holds_ports)
}

/// Whether `holder` is a manager whose listener stands for this service. It does if it is above the
/// service, or if it publishes ports and the service runs in a container.
pub fn holds_port_for(context: &Context, holder: &Process, service: &[&Process]) -> bool {
    let Some(manager) = port_manager(holder) else {
        return false;
    };
    if manager.restarts.is_none() && service.iter().any(|process| process.status.contained) {
        return true;
    }
    let pids = Vec::from_iter(service.iter().map(|process| process.pid));
    if holder.pid == Pid::INIT || context.scope.ancestors.contains(&holder.pid) {
        // It is above every orphan, or above all that gracestop starts.
        let supervisions = Managers::new(context).of(&context.readable(&pids));
        let mut managers = supervisions.iter().flatten().map(|it| it.above.pid);
        return managers.any(|manager| manager == holder.pid);
    }
    let holder = holder.pid;
    let is_below = move |system: &dyn System, pid| Ok(ancestors(system, pid)?.contains(&holder));
    !context
        .reader
        .filter("its ancestors", &pids, is_below)
        .is_empty()
}

/// The manager that the holder of a port is, if it is one, and the command that frees the port.
pub fn for_port(
    reader: &Reader,
    holder: &Process,
    port: Port,
) -> Option<(&'static Manager, String)> {
    let manager = port_manager(holder)?;
    if manager.restarts != Some(Naming::Unit) {
        let of_gracestop = manager
            .client
            .as_ref()
            .map(|client| format!("gracestop stop --service {}:NAME", client.key));
        return Some((
            manager,
            of_gracestop.unwrap_or_else(|| stop_command(manager, &[])),
        ));
    }
    let user = (holder.pid != Pid::INIT).then_some(holder.status.uid);
    let reader = reader.with_timeout(SYSTEMD_TIMEOUT);
    let units = reader.one(SYSTEMD, move |system| {
        system.units_on_port(user, port.number)
    });
    let command = systemctl_stop(&reader, manager, user, &units.unwrap_or_default());
    Some((manager, command))
}

impl Supervision {
    /// The command of gracestop's that goes through the manager.
    pub fn advice(&self, action: Action) -> String {
        let name = self
            .service
            .as_ref()
            .map_or("NAME".into(), ServiceName::to_string);
        format!("gracestop {action} --service {name}")
    }

    pub fn warning(&self, process: &Process) -> Note {
        let name = self.manager.name;
        let what = match self.restarts {
            Restarts::Perhaps => {
                format!("{name} could not be asked whether it restarts {process}; if so,")
            }
            Restarts::Yes | Restarts::No => {
                format!("{name} is likely to restart {process}; to stop it for good,")
            }
        };
        Note::new(
            Code::Supervised,
            format!("{what} use {}", self.advice(Action::Stop)),
        )
        .about(process.pid)
    }
}

/// The managers' new children that have the arguments of those that were stopped. One that has not
/// yet opened its port or written its pid file matches no selector.
pub fn successors(context: &Context, supervisions: &[Supervision]) -> Vec<Pinned> {
    let mut seen = HashSet::new();
    let mut managers = Vec::from_iter(supervisions.iter().map(|it| it.above.clone()));
    managers.retain(|manager| seen.insert(manager.pid));
    let children = context.lineage.children(&managers).into_iter();
    let children = Vec::from_iter(children.flatten().flatten());
    let began = context.scope.began;
    let new = context.reader.filter(STATE, &children, move |system, pid| {
        Ok(began.precedes(pid, &system.stat(pid)?))
    });
    let succeeds = |child: &Pinned| {
        supervisions.iter().any(|old| {
            child.stat.parent == Some(old.above.pid)
                && child.command.is_ok()
                && child.command == old.child_command
        })
    };
    let mut successors = context.readable(&new);
    successors.retain(succeeds);
    successors
}

/// Goes up through the processes that would exit with their child. A script that has called
/// gracestop is not one of those.
fn chain_from(system: &dyn System, parent: Pid, scope: &Scope) -> Fact<Option<Chain>> {
    let mut wrappers = Vec::new();
    let mut next = Some(parent);
    while let Some(pid) = next.filter(|pid| !wrappers.contains(pid)) {
        let Some(above) = inspect_one(system, pid, true)? else {
            break;
        };
        if let Some(manager) = Manager::of(&above)? {
            return Ok(manager.restarts.map(|naming| Chain {
                wrappers,
                above,
                manager,
                naming,
            }));
        }
        let verb = above.command.as_ref().ok().and_then(|it| it.args().nth(1));
        let is_run = scope.is_gracestop(&above) && verb == Some(b"run");
        let is_wrapper = is_run || above.is_wrapper();
        if !is_wrapper || above.is_interactive_shell() || scope.ancestors.contains(&pid) {
            break;
        }
        wrappers.push(pid);
        next = above.stat.parent;
    }
    Ok(None)
}

fn read_child(system: &dyn System, pid: Pid, chain: &Chain) -> Child {
    let pid = chain.wrappers.last().copied().unwrap_or(pid);
    let mut child = Child {
        command: system.command(pid),
        name: None,
        unit: None,
    };
    let environment = || system.environment(pid).ok();
    match chain.naming {
        Naming::Unit => child.unit = system.unit(pid),
        Naming::SupervisorVariables => child.name = environment().and_then(supervisor_name),
        Naming::Pm2Variables => child.name = environment().and_then(pm2_name),
        Naming::Directory => {
            let directory = system.cwd(chain.above.pid).ok();
            child.name = directory.map(|path| path.into_os_string().into_encoded_bytes());
        }
    }
    child
}

fn supervisor_name(environment: Environment) -> Option<Vec<u8>> {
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

fn stop_command(manager: &Manager, names: &[Vec<u8>]) -> String {
    let mut words = Vec::from_iter(names.iter().map(|name| shell_word(name)));
    if words.is_empty() {
        words.push(manager.placeholder.into());
    }
    format!("{} {}", manager.stop, words.join(" "))
}

/// `user` is the one whose own systemd has the units.
fn systemctl_stop(
    reader: &Reader,
    systemd: &Manager,
    user: Option<u32>,
    units: &[Vec<u8>],
) -> String {
    let command = stop_command(systemd, units);
    let Some(user) = user else {
        return command;
    };
    let command = command.replacen(' ', " --user ", 1);
    if user == reader.own_user() {
        return command;
    }
    format!("{command} (as user {user})")
}

/// What may have started each of these processes.
pub fn origins(context: &Context, processes: &[Pinned]) -> Vec<Origin> {
    let mut managers = Managers::new(context);
    let supervisions = managers.of(processes);
    let reader = context.reader;
    let units = reader.each("its cgroup", processes, |system, it| {
        // A login session's unit, such as ssh.service, holds gracestop too and restarts nothing.
        let own_unit = system.unit(system.own_pid());
        Ok(system
            .unit(it.pid)
            .filter(|it| Some(it) != own_unit.as_ref()))
    });
    let parents = context.readable(&parents_of(processes));

    let mut origins = Vec::new();
    for ((process, supervision), unit) in processes.iter().zip(supervisions).zip(units) {
        let parent = parents
            .iter()
            .find(|it| Some(it.pid) == process.stat.parent);
        origins.push(match (supervision, unit, parent) {
            (Some(supervision), ..) => Origin::Manager {
                name: supervision.manager.name,
                advice: supervision.advice(Action::Stop),
                command: supervision.command,
            },
            (_, Ok(Some(unit)), _) if managers.unit_state(&unit).is_err() => {
                Origin::SystemdUnit(unit.name)
            }
            (.., Some(parent)) => Origin::Parent(Arc::clone(&parent.process)),
            (.., None) => Origin::Unseen,
        });
    }
    origins
}
