//! Finding the `gracestop run` that has started a service, and what would keep it from an overlap.

use crate::{
    model::{Code, Escaped, Greeting, Note, Outcome, Pid, Problem, ServiceName},
    observe::{
        context::Context,
        net::{gate, overlap::check_for_tcp},
        pinned::Pinned,
        select::resolve::resolve_path,
    },
    os::System,
};
use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// No nest of start scripts is as deep as this.
const MOST_STEPS: usize = 8;

/// Returns the one runner of these roots, with those of its children that are roots or are above one.
pub fn find(context: &Context, roots: &[Pid]) -> Result<(Pinned, Vec<Pid>), Problem> {
    // No advice about a runner would help such a service.
    check_for_tcp(&gate::plan(context, &[]))?;
    if context.scope.query.client_command().is_some() {
        return Err(Problem::no_overlap("COMMAND calls a manager"));
    }
    let targets = context.targets();
    let mut runners = BTreeMap::new();
    let mut children = Vec::new();
    for root in targets.iter().filter(|it| roots.contains(&it.pid)) {
        let mut own = at_or_below(context, &targets, root);
        if own.is_empty() {
            let (runner, child) = above(context, root).ok_or_else(|| lacks_one(context, root))?;
            own.push(runner);
            children.push(child);
        }
        runners.extend(own.into_iter().map(|it| (it.pid, it)));
    }
    if runners.len() > 1 {
        return Err(several(context, runners.into_keys().collect()));
    }
    let (_, runner) = runners
        .pop_first()
        .ok_or_else(|| Problem::unmanaged(None::<&Pinned>))?;
    Ok((runner, children))
}

/// Whether the process is a runner, or the command of one.
pub fn is_involved(context: &Context, root: &Pinned) -> bool {
    context.scope.is_runner(root) || above(context, root).is_some()
}

/// A manager's main process may be a script that starts the runner.
fn at_or_below(context: &Context, targets: &[Pinned], process: &Pinned) -> Vec<Pinned> {
    if context.scope.is_runner(process) {
        return vec![process.clone()];
    }
    let mut runners = Vec::new();
    for child in targets {
        if process.is_wrapper() && child.stat.parent == Some(process.pid) {
            runners.extend(at_or_below(context, targets, child));
        }
    }
    runners
}

/// Goes up through start scripts. Returns the runner, and the PID by which that knows its child on the way.
fn above(context: &Context, root: &Pinned) -> Option<(Pinned, Pid)> {
    // A manager that takes the release itself for its main process would miss that.
    if context.scope.query.service().is_some() {
        return None;
    }
    let mut child = root.clone();
    for _ in 0..MOST_STEPS {
        let parent = context.readable(&[child.stat.parent?]).pop()?;
        if context.scope.is_runner(&parent) {
            return Some((parent, child.status.inner_pid));
        }
        if !context.scope.is_start_script(&parent) {
            return None;
        }
        child = parent;
    }
    None
}

fn lacks_one(context: &Context, root: &Pinned) -> Problem {
    let Some(service) = &context.scope.managed else {
        return Problem::unmanaged(Some(root));
    };
    let own = context.reader.own_pid();
    let exe = context
        .reader
        .about("its executable", own, |system, pid| system.exe(pid));
    let exe = exe.unwrap_or("gracestop".into());
    let setting = (service.manager.client.under_run)(&Escaped::of(&exe).to_string());
    let manager = service.manager.name;
    Problem::no_overlap(format!(
        "{manager} does not start {service} through gracestop run, which takes {setting} --chdir DIR -- COMMAND"
    ))
}

fn several(context: &Context, runners: Vec<Pid>) -> Problem {
    let mut selectors = Vec::new();
    if let Some(service) = &context.scope.managed {
        for entry in &service.entries {
            let name = entry.names[0].clone();
            selectors.push(format!(
                "--service {}",
                ServiceName {
                    name,
                    ..service.service_name()
                }
            ));
        }
        selectors.dedup();
    }
    // The instances of pm2 share one name.
    if selectors.len() != runners.len() {
        selectors = Vec::from_iter(runners.iter().map(|pid| format!("--pid {pid}")));
    }
    let message = format!(
        "--overlap replaces one instance at a time, and there are {}; restart each of {}",
        runners.len(),
        selectors.join(", ")
    );
    Note::new(Code::NoOverlap, message).means(Outcome::Refused)
}

/// Refuses what the runner would get wrong, and returns the warnings. `children` are those of `find`.
pub fn check(
    context: &Context,
    runner: &Pinned,
    greeting: &Greeting,
    children: &[Pid],
) -> Result<Vec<Note>, Problem> {
    let query = &context.scope.query;
    if !children.is_empty() && !children.contains(&greeting.command) {
        // The runner has only adopted them.
        return Err(Problem::unmanaged(context.targets().first()));
    }
    if !query.children || !query.exclude.is_empty() {
        let cause =
            "gracestop run would stop what --exclude or --no-children leave of the old release";
        return Err(Problem::no_overlap(cause));
    }
    let read = |system: &dyn System, pid| system.environment(pid);
    let environment = context.reader.about("its environment", runner.pid, read);
    let variable = |name| environment.as_ref().ok()?.get(name);
    if !greeting.has_absolute_chdir {
        let pwd = variable("PWD").map(|it| PathBuf::from(OsStr::from_bytes(it)));
        check_directory(context, runner, pwd)?;
    }
    let message = "with Type=notify, systemd stops the whole unit if the release that goes says STOPPING=1; use Type=exec";
    let warning = Note::new(Code::ManagerWarning, message);
    Ok(Vec::from_iter(variable("NOTIFY_SOCKET").map(|_| warning)))
}

/// A runner that was started through a link such as `current` is still in the old release's directory,
/// and would start the old code once more.
fn check_directory(
    context: &Context,
    runner: &Pinned,
    pwd: Option<PathBuf>,
) -> Result<(), Problem> {
    let reader = context.reader;
    let Ok(directory) = reader.directory_of(runner.pid) else {
        return Ok(());
    };
    let real = |path: &Path| resolve_path(reader, path).map_or(path.into(), |(real, _)| real);
    let entries = context.scope.managed.iter().flat_map(|it| &it.entries);
    let mut names = Vec::from_iter(entries.filter_map(|it| it.directory.clone()));
    // PWD may be left from the manager's own start, so it counts only if it has a link.
    names.extend(pwd.filter(|pwd| real(pwd) != *pwd));
    let Some(name) = names
        .iter()
        .find(|it| differ_in_one_part(&real(it), &directory))
    else {
        return Ok(());
    };
    let (name, directory) = (Escaped::of(name), Escaped::of(&directory));
    Err(Problem::no_overlap(format!(
        "gracestop run lacks --chdir {name}, and would start its command in {directory} again"
    )))
}

/// Two releases lie in directories such as `releases/41/app` and `releases/42/app`.
fn differ_in_one_part(one: &Path, other: &Path) -> bool {
    let differences = one.iter().zip(other).filter(|(one, other)| one != other);
    differences.count() == 1 && one.iter().count() == other.iter().count()
}
