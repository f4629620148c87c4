//! The questions to a manager: which services it has, and which are their main processes.

use crate::{
    model::{
        Call, Code, Exit, Fact, Fault, Instance, Managed, Note, Outcome, Pid, Problem, Written,
        duration::FOREVER,
    },
    observe::{context::Context, lineage::ancestors},
    os::{Reader, System},
    programs::clients::{ServiceEntry, Services},
};

/// Lists at least the services of this name, or all of them.
pub fn services(
    context: &Context,
    manager: &Instance,
    name: Option<&str>,
) -> Result<Vec<ServiceEntry>, Problem> {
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
        if text.trim().is_empty() && !is_idle() {
            return None;
        }
        read(text)
    })
}

pub fn main_pids(reader: &Reader, service: &Managed) -> Result<Vec<Pid>, Problem> {
    let manager = &service.manager;
    let client = manager.client;
    let mut words = client.pids.to_vec();
    if !client.lists_all_pids {
        words.extend(service.ids());
    }
    let call = manager.call(words);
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
    let are_below = reader.each("its ancestors", &pids, is_below);
    for (pid, is_below) in pids.into_iter().zip(are_below) {
        if is_below.map_err(|fault| Problem::unread(pid, &fault))? {
            own.push(pid);
        }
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
    let has_replied = match exit {
        Exit::Code(0) => true,
        Exit::Code(status) => {
            manager.client.also_replies_with.contains(&status) && !written.stdout.is_empty()
        }
        Exit::Signal(_) => false,
    };
    if has_replied {
        if let Some(reply) = read(&String::from_utf8_lossy(&written.stdout)) {
            return Ok(reply);
        }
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
        // If the daemon of pm2 were gone, its client would start another.
        let stat = system.stat(process.pid)?;
        if stat.gone() || stat.start != process.stat.start {
            return Err(Fault::Gone);
        }
        system.ask_client(&call)
    })
}
