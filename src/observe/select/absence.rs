//! A spared match may be the service, and then `absent` would be a lie.

use crate::{
    model::{Code, Fact, Note, Process, Selection, Socket, SpareReason, Spared, Unknown},
    observe::{
        context::Context,
        net::listeners::listeners_of,
        pinned::{Pinned, inspect},
        spare::SpareRules,
    },
    programs::kinds::SCREEN,
};

/// With no target left, refuses if a spared match is likely the service, and warns if it might be.
pub fn explain(context: &Context, selection: &mut Selection) {
    for Spared { process, reason } in &selection.spared {
        let note = |what: &str| {
            let message = format!("{process} matches, but {what}");
            Note::new(Code::Spared(*reason), message).about(process.pid)
        };
        match why_likely_the_service(context, process, *reason) {
            Ok(Some(why)) => {
                selection.refusal.get_or_insert(note(&why));
            }
            Ok(None) if *reason == SpareReason::Ancestor && !process.is_shell_or_launcher() => {
                let what = "it started gracestop, so it is taken for the deploy tool";
                selection.warnings.push(note(what));
            }
            Ok(None) => {}
            Err(fault) => selection
                .unknowns
                .push(Unknown::process(process.pid, &fault)),
        }
    }
}

fn why_likely_the_service(
    context: &Context,
    process: &Process,
    reason: SpareReason,
) -> Fact<Option<String>> {
    let rules = SpareRules::new(context);
    let is_earlier_run = |original: &Process| process.is_older_than(original);
    let why = match reason {
        SpareReason::Init => "it is PID 1; stop the container or the machine instead",
        SpareReason::Container => "it runs in a container; stop the container, or add --containers",
        SpareReason::Ancestor if first_tcp_port(context, process)?.is_some() => {
            "it started gracestop and listens on a port; to detach gracestop from it, put setsid -f before the command"
        }
        SpareReason::Subshell if rules.original_of(process)?.is_some_and(is_earlier_run) => {
            "it is an earlier run of the script that called gracestop; \
             use --pid if it is the service, or flock to keep runs apart"
        }
        SpareReason::Bystander if process.goes_by_one_of(SCREEN) => {
            return why_screen_is_the_service(context, process);
        }
        _ => return Ok(None),
    };
    Ok(Some(why.into()))
}

/// A session is often named after its service, whose own arguments need not have that name.
fn why_screen_is_the_service(context: &Context, screen: &Process) -> Fact<Option<String>> {
    let Some(pinned) = inspect(context.reader, &[screen.pid], false).remove(0)? else {
        return Ok(None);
    };
    // What a pager or an editor starts is its own affair.
    let leads_to_work =
        |below: &Process| below.is_shell_or_launcher() || below.goes_by_one_of(SCREEN);
    let below = context.lineage.subtree(&pinned, leads_to_work);
    let is_work = |it: &&Pinned| !it.is_interactive_shell() && !it.is_bystander();
    match below.processes.iter().find(is_work) {
        Some(work) => Ok(Some(format!(
            "it is only a terminal, in which {work} runs; use --pid {} to stop all that it runs",
            screen.pid
        ))),
        None => below.fault.map_or(Ok(None), Err),
    }
}

fn first_tcp_port(context: &Context, process: &Process) -> Fact<Option<u16>> {
    let listeners = listeners_of(context.reader, &[process.pid])?;
    let first = listeners.into_iter().find(Socket::is_tcp);
    Ok(first.map(|it| it.port.number))
}

/// An `ssh` tunnel is a service, though `ssh` mostly is not.
pub fn listening_bystanders(context: &Context, spared: &[Spared]) -> Vec<Note> {
    let mut warnings = Vec::new();
    for Spared { process, reason } in spared {
        if *reason != SpareReason::Bystander {
            continue;
        }
        if let Ok(Some(port)) = first_tcp_port(context, process) {
            let pid = process.pid;
            let message = format!(
                "{process} matches and listens on port {port}, but is spared as a bystander; \
                 use --pid {pid} if it is the service"
            );
            warnings.push(Note::new(Code::SparedListener, message).about(pid));
        }
    }
    warnings
}
