//! The two questions to a manager: which services it has, and which are their main processes.

use crate::{
    model::{
        Call, Code, Complaint, Fault, Instance, Managed, Note, Outcome, Pid, Problem,
        duration::FOREVER,
    },
    observe::context::ancestors,
    os::{Reader, System},
    programs::clients::{Entry, Services},
};

/// At least those of this name, or all.
pub fn services(
    reader: &Reader,
    manager: &Instance,
    name: Option<&str>,
) -> Result<Vec<Entry>, Problem> {
    match manager.client.services {
        Services::OneInItsDirectory => Ok(Vec::from_iter(manager.route.service.clone())),
        Services::Listed { words, read } => {
            let call = manager.call(words(name).iter().map(String::as_str));
            ask(reader, manager, call, read)
        }
    }
}

pub fn main_pids(reader: &Reader, service: &Managed) -> Result<Vec<Pid>, Problem> {
    let manager = &service.manager;
    let client = manager.client;
    let ids = service.ids();
    let operands = ids.iter().copied().filter(|_| !client.lists_all_pids);
    let call = manager.call(client.pids.iter().copied().chain(operands));
    let numbers = ask(reader, manager, call, |text| (client.read_pids)(text, &ids))?;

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
    let process = manager.process.clone();
    // The call has a time limit of its own.
    let answer = reader
        .with_timeout(FOREVER)
        .one("a manager's answer", move |system| {
            // In its absence, the client of pm2 would start another.
            let stat = system.stat(process.pid)?;
            if stat.gone() || stat.start != process.stat.start {
                return Err(Fault::Gone);
            }
            system.ask_client(&call)
        });
    let (stdout, stderr) =
        answer.map_err(|fault| Problem::unknown(format_args!("ask {manager}"), &fault))?;

    read(&String::from_utf8_lossy(&stdout)).ok_or_else(|| {
        // A list of pm2's holds the apps' secrets, so stdout counts only if it is short.
        let output = if stdout.len() < 400 {
            [stderr, stdout].concat()
        } else {
            stderr
        };
        let complaint = Complaint(&output);
        let outcome = if complaint.is_about_rights() {
            Outcome::Denied
        } else {
            Outcome::Error
        };
        Note::new(
            Code::Manager,
            format!("cannot ask {manager}: {program} has failed, and {complaint}"),
        )
        .means(outcome)
    })
}
