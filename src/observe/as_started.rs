//! Which process a restart with no COMMAND takes for its model, and whether that stands on its own.

use crate::{
    model::{Action, Code, Launch, Note, Outcome, Pid, Problem},
    observe::{
        context::Context,
        managers::{runner, supervisions},
        pinned::Pinned,
        select::scripts,
    },
    os::System,
};

/// Completes `given` with the way in which the one topmost target was started.
pub fn launch(context: &Context, roots: &[Pid], given: Launch) -> Result<Launch, Problem> {
    let mut processes = context.targets();
    processes.retain(|it| roots.contains(&it.pid));
    let root = only_one(&processes)?;
    if let Some(message) = what_it_belongs_to(context, root) {
        let note = Note::new(Code::Supervised, message).about(root.pid);
        return Err(note.means(Outcome::Refused));
    }

    let pinned = root.clone();
    let read = move |system: &dyn System, _| {
        let launch = system.launch_of(&pinned, &given)?;
        // All of that was about this process only if it still lives.
        pinned.pid_ref.stat(system)?;
        Ok(launch)
    };
    let launch = context.reader.about("its start", root.pid, read);
    let unknown = |fault| Problem::unknown(format_args!("tell how {root} was started"), &fault);
    let refusal = |cause| Problem::not_as_started(root, context.reader.own_user(), cause);
    launch.map_err(unknown)?.map_err(refusal)
}

fn only_one(roots: &[Pinned]) -> Result<&Pinned, Problem> {
    if let [root] = roots {
        return Ok(root);
    }
    let selectors = Vec::from_iter(roots.iter().take(10).map(|it| format!("--pid {}", it.pid)));
    let message = format!(
        "{} separate processes match; see them with gracestop list, and restart one at a time: {}",
        roots.len(),
        selectors.join(", ")
    );
    Err(Note::new(Code::TooMany, message).means(Outcome::Refused))
}

/// A successor that gracestop starts would be no part of that.
fn what_it_belongs_to(context: &Context, root: &Pinned) -> Option<String> {
    if let Some(supervision) = supervisions(context, std::slice::from_ref(root)).pop() {
        let manager = supervision.chain.manager.name;
        let restart = supervision.advice(Action::Restart);
        return Some(format!(
            "{manager} has started {root}, and decides how; use {restart}, with no option about the start or the signals"
        ));
    }
    if runner::is_involved(context, root) {
        return Some(format!(
            "gracestop run has started {root}, and would exit with it; use --overlap, with no option about the start"
        ));
    }
    let parent = context.readable(&[root.stat.parent?]).pop()?.process;
    if parent.pid == Pid::INIT {
        return None;
    }
    // A fork has the arguments of its parent.
    if root.stat.is_fork && parent.exe == root.exe {
        return Some(format!(
            "{root} is a worker of {parent}; in the place of your selectors, give --pid {}",
            parent.pid
        ));
    }

    let mut starters = scripts::above(context, std::slice::from_ref(root));
    let is_another_script = !parent.is_shell() && matches!(parent.script(), Ok(Some(_)));
    if is_another_script && !context.scope.ancestors.contains(&parent.pid) {
        starters.push(parent);
    }
    let script = starters
        .iter()
        .find(|it| scripts::has_a_loop(context, it))?;
    Some(format!(
        "{script} has started {root}, and has a loop that may start a second copy; in the place of your selectors, give --pid {}",
        script.pid
    ))
}
