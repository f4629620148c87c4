//! Finding out how a process was started, so that its successor can be started in the same way.
//!
//! A process may have forged its arguments, its environment, its name and its auxiliary vector, and it
//! chooses its directory and its streams. So those only ever say *what* is to be run or opened, and that
//! is looked for with the process's own rights. The rights come from what the kernel alone writes.
//! No cause that is given here quotes a variable.

mod origin;
mod places;
mod rights;
mod snapshot;
mod words;

use super::procfs::Proc;
use crate::{
    model::{Fact, Heritage, Ids, Launch, Pid, Process},
    os::launch::account::Account,
};
use origin::Origin;
use snapshot::Snapshot;
use std::sync::Arc;

/// The inner error says why the start would be a guess or a gain in rights. `given` has the options.
pub fn launch_of(
    proc: &Proc,
    own_pid: Pid,
    process: &Process,
    given: &Launch,
) -> Fact<Result<Launch, String>> {
    let own = Snapshot::read(proc, own_pid)?;
    let old = Snapshot::read(proc, process.pid)?;
    // Otherwise it could show the words of one program, and the rights of another that it runs next.
    if old != Snapshot::read(proc, process.pid)? {
        return Ok(Err("it has changed while it was read".into()));
    }
    Ok(rights::ids_for_successor(&old, &own).and_then(|ids| {
        let (origin, given) = (Origin::of(proc, process), given.clone());
        let account = Account::with_ids(ids.clone());
        let result = account.act(move || Ok(assemble(&old, ids, &origin, given)));
        result.map_err(|error| error.to_string())?
    }))
}

fn assemble(
    old: &Snapshot,
    ids: Option<Ids>,
    origin: &Origin,
    given: Launch,
) -> Result<Launch, String> {
    let mut args = words::arguments(old)?;
    let variables = words::variables(old)?;
    let directory = match &given.directory {
        Some(chosen) => {
            places::check_move(old, &args, chosen)?;
            chosen.clone()
        }
        None => places::directory(old, &args, &variables, origin)?,
    };
    words::find_program(old, &origin.kernel_name, &mut args, &variables, &directory)?;
    places::check_input(old, &args)?;
    let (log, error_log) = if given.log.as_os_str().is_empty() {
        places::logs(old)?
    } else {
        (given.log.clone(), None)
    };
    Ok(Launch {
        program: args.remove(0),
        args,
        log,
        heritage: Some(Arc::new(Heritage {
            ids,
            variables,
            directory,
            error_log,
            settings: old.settings.clone(),
        })),
        ..given
    })
}
