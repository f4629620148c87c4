//! The questions to a manager: which services it has, which are their main processes, and what is in
//! the way of a restart.

use crate::{
    model::{
        Call, Code, Exit, Fact, Fault, Instance, Managed, Note, Outcome, Pid, Problem, Written,
        duration::FOREVER,
    },
    observe::{
        context::{Context, ancestors},
        net::listeners::listeners_of,
    },
    os::{Reader, System},
    programs::clients::{Entry, Services},
};

/// At least those of this name, or all.
pub fn services(
    context: &Context,
    manager: &Instance,
    name: Option<&str>,
) -> Result<Vec<Entry>, Problem> {
    let Services::Listed { words, read } = manager.client.services else {
        return Ok(Vec::from_iter(manager.route.service.clone()));
    };
    // Silence is the list of a manager that has no service, and so no child.
    let is_idle = || {
        let process = context.readable(&[manager.process.pid]);
        context.lineage.children(&process) == [Ok(Vec::new())]
    };
    let call = manager.call(words(name).iter().map(String::as_str));
    ask(context.reader, manager, call, |text| {
        read(text).filter(|_| !text.trim().is_empty() || is_idle())
    })
}

/// What cannot be found out here only costs a warning, or shows later.
pub fn look_ahead(reader: &Reader, service: &mut Managed) {
    let manager = &service.manager;
    (manager.client.look_ahead)(&mut service.entries, &|words| {
        let answer = run(reader, manager, manager.call(words.iter().copied()));
        let stdout = answer.map(|(_, written)| written.stdout);
        String::from_utf8_lossy(&stdout.unwrap_or_default()).into_owned()
    });
    if service.entries.iter().any(|entry| entry.has_no_listener) {
        let listeners = listeners_of(reader, &[manager.process.pid]).unwrap_or_default();
        service
            .ports_of_manager
            .extend(listeners.iter().filter(|it| it.is_tcp()).map(|it| it.port));
    }
}

pub fn main_pids(reader: &Reader, service: &Managed) -> Result<Vec<Pid>, Problem> {
    let manager = &service.manager;
    let client = manager.client;
    let ids = service.ids();
    let operands = ids.iter().copied().filter(|_| !client.lists_all_pids);
    let call = manager.call(client.pids.iter().copied().chain(operands));
    let numbers = ask(reader, manager, call, |text| {
        (client.read_pids)(text, &service.entries)
    })?;

    // Any user can run a manager, and make it name the processes of another.
    let pids = Vec::from_iter(numbers.into_iter().filter_map(Pid::new));
    let above = manager.process.pid;
    let mut own = Vec::new();
    let is_below = move |system: &dyn System, &pid: &Pid| {
        Ok(above == Pid::INIT || ancestors(system, pid)?.contains(&above))
    };
    for (&pid, answer) in pids
        .iter()
        .zip(reader.each("its ancestors", &pids, is_below))
    {
        let is_its_own =
            answer.map_err(|fault| Problem::unknown(format_args!("read process {pid}"), &fault))?;
        own.extend(is_its_own.then_some(pid));
    }
    Ok(own)
}

fn ask<T>(
    reader: &Reader,
    manager: &Instance,
    call: Call,
    read: impl Fn(&str) -> Option<T>,
) -> Result<T, Problem> {
    let program = call.program().to_string();
    let (exit, mut written) = run(reader, manager, call)
        .map_err(|fault| Problem::unknown(format_args!("ask {manager}"), &fault))?;
    let has_answered = match exit {
        Exit::Code(0) => true,
        Exit::Code(status) => {
            manager.client.also_answers_with.contains(&status) && !written.stdout.is_empty()
        }
        Exit::Signal(_) => false,
    };
    if let Some(answer) = read(&String::from_utf8_lossy(&written.stdout)).filter(|_| has_answered) {
        return Ok(answer);
    }

    // A list of pm2's holds the apps' secrets, so stdout counts only if it is short.
    if written.stdout.len() >= 400 {
        written.stdout.clear();
    }
    let outcome = if written.is_about_rights(&[]) {
        Outcome::Denied
    } else {
        Outcome::Error
    };
    let message = format!("cannot ask {manager}: {program} {exit}, and {written}");
    Err(Note::new(Code::Manager, message).means(outcome))
}

pub(super) fn run(reader: &Reader, manager: &Instance, call: Call) -> Fact<(Exit, Written)> {
    let process = manager.process.clone();
    // The call has a time limit of its own.
    let reader = reader.with_timeout(FOREVER);
    reader.one("a manager's answer", move |system| {
        // In its absence, the client of pm2 would start another.
        let stat = system.stat(process.pid)?;
        if stat.gone() || stat.start != process.stat.start {
            return Err(Fault::Gone);
        }
        system.ask_client(&call)
    })
}
