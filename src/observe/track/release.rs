//! The processes that a restart has started. gracestop adopts their orphans, so all are below it.

use super::family::Family;
use crate::model::Fact;

/// Adds COMMAND and the orphans that it has left. One of them may fork and exit before it is
/// pinned, so this goes on until it has caught one or the list has nothing new.
pub fn add_own_children(family: &mut Family) -> Fact<()> {
    let Some((command, launched_at)) = family.context.situation.launched else {
        return Ok(());
    };
    let known = family.members.len();
    while family.members.len() == known {
        let (own, children) = family.new_own_children()?;
        if children.is_empty() {
            break;
        }
        for child in family.inspect_descendants(&children).into_iter().flatten() {
            // Hooks and checks stay in gracestop's session, and a shell may have left it older children.
            let session = child.stat.session;
            let is_new = launched_at.precedes(child.pid, &child.stat);
            if session == Some(command) || session != own.stat.session && is_new {
                family.add(child, None, false);
            }
        }
    }
    Ok(())
}

/// Adds those of the new release that have no target above them, and their descendants.
pub fn adopt(family: &mut Family) -> Fact<()> {
    let known = family.members.len();
    let added = add_own_children(family);
    family.descend(family.with_ids().split_off(known));
    added
}
