//! `gracestop run`.

use crate::{
    model::Run,
    phases::{command, hooks, loser, settle::settle, stop, targets},
    runtime::{CutShort, Runtime},
};

pub fn run(rt: &mut Runtime, plan: &Run) -> Result<(), CutShort> {
    let has_other_children = command::note_inherited_children(rt)?;
    command::start(rt, plan)?;
    // Each `restart --overlap` starts the command once more, and leaves one release without clients.
    while let Some(side) = loser::await_one(rt, plan)? {
        loser::stop(rt, plan, side);
    }
    let Some(cause) = command::supervise(rt, plan, has_other_children)? else {
        // The command has exited, and has left nothing.
        return Ok(());
    };

    command::find_targets(rt, plan, cause)?;
    targets::survey(rt)?;
    if hooks::pre_stop(rt, &plan.stopping)? {
        targets::any_left(rt)?;
    }
    stop::by_signals(rt, &plan.stopping)?;
    settle(rt)
}
