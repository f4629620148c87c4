//! The shell scripts that have started the service, and that may be loops. What cannot be read here
//! only costs a warning.

use crate::{
    model::{Pid, Process, Purpose},
    observe::{
        context::Context,
        pinned::{Pinned, parents_of},
    },
    os::System,
    programs::interpreters::Operand,
};
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

/// No nest of launchers is as deep as this.
const MOST_STEPS: usize = 8;
const LONGEST_SCRIPT: u64 = 1 << 20;
const LOOPS: [&str; 4] = ["while ", "until ", "exec $0", "exec \"$0"];

/// Each script is the parent of one of these roots, or has started it through npm, `timeout` or the like.
pub fn above(context: &Context, roots: &[Pinned]) -> Vec<Arc<Process>> {
    let query = &context.scope.query;
    if query.purpose != Purpose::Stop || query.asks_manager || query.service().is_some() {
        return Vec::new();
    }
    let parents = parents_of(roots);
    let mut scripts = Vec::from_iter(parents.iter().filter_map(|&it| script_at(context, it)));
    scripts.sort_by_key(|script| script.pid);
    scripts.dedup_by_key(|script| script.pid);
    scripts
}

fn script_at(context: &Context, parent: Pid) -> Option<Arc<Process>> {
    let wrapper = |pid: Pid| {
        let process = context.readable(&[pid]).pop()?.process;
        (pid != Pid::INIT && context.scope.is_start_script(&process)).then_some(process)
    };
    let line = std::iter::successors(wrapper(parent), |below| wrapper(below.stat.parent?));
    let line = Vec::from_iter(line.take(MOST_STEPS));

    // npm runs its command in a shell, which ends with that.
    let is_of_a_launcher = |index: usize| {
        let above = line.get(index + 1);
        line[index].script() == Ok(None) && above.is_some_and(|it| !it.is_shell_or_launcher())
    };
    let index =
        (0..line.len()).find(|&index| line[index].is_shell() && !is_of_a_launcher(index))?;
    Some(Arc::clone(&line[index]))
}

/// Whether a statement of the script begins a loop, or runs the script again.
pub fn has_a_loop(context: &Context, script: &Process) -> bool {
    let text = text_of(context, script);
    let statements = text.split(|byte| b"\n;&(".contains(byte));
    let mut statements = statements.map(<[u8]>::trim_ascii_start);
    statements.any(|it| LOOPS.iter().any(|start| it.starts_with(start.as_bytes())))
}

fn text_of(context: &Context, script: &Process) -> Vec<u8> {
    let Ok(Some(Operand::Script(path))) = script.operand() else {
        let args = script.command.iter().flat_map(|it| it.args());
        return Vec::from_iter(args).join(&b'\n');
    };
    let path = OsStr::from_bytes(path).to_owned();
    let read = move |system: &dyn System, pid| {
        // A shell may have left its directory, but it keeps its script open, under a number of 10 or more.
        let mut places = system.matching(Path::new(&format!("/proc/{pid}/fd/??*")));
        places.push(system.cwd(pid)?.join(&path));
        let read = |place: &PathBuf| system.small_file(place, LONGEST_SCRIPT).ok()?;
        let texts = places.iter().filter_map(read).map(|file| file.content);
        Ok(Vec::from_iter(texts).join(&b'\n'))
    };
    let text = context.reader.about("its script", script.pid, read);
    text.unwrap_or_default()
}
