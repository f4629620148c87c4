//! The roots that `restart` refuses to replace.

use super::{
    Pinned, Successor,
    managers::{Restarts, Supervision},
    spare::SpareRules,
};
use crate::{model::Note, os::Procs};

/// Its manager would start it again, beside COMMAND.
pub fn supervised(rules: &SpareRules, root: &Pinned, supervision: &Supervision) -> Option<Note> {
    if rules.scope.query.successor == Successor::None || supervision.restarts != Restarts::Yes {
        return None;
    }
    let message = format!(
        "{name} would restart {} beside COMMAND; restart it through {name} and use gracestop wait \
         --ready, or first use {}",
        root.process,
        supervision.command,
        name = supervision.manager.name,
    );
    Some(Note::new("supervised", message).about(root.pid))
}

/// `sudo` must not turn a service into root's.
pub fn of_another_user(rules: &SpareRules, roots: &[Pinned]) -> Option<Note> {
    if rules.scope.query.successor != Successor::AsCaller {
        return None;
    }
    let caller = rules.reader.own_user();
    let root = roots.iter().find(|root| root.status.uid != caller)?;
    let uid = root.status.uid;
    let name = move |procs: &dyn Procs| Ok(procs.user_name(uid));
    let owner = rules.reader.one("the user", name);
    let owner = owner.unwrap_or_else(|_| uid.to_string());
    let advice = if caller == 0 {
        format!("add --as {owner}, or --as root if COMMAND changes its user itself")
    } else {
        format!("run as {owner}, or as root with --as {owner}")
    };
    let message = format!(
        "{} runs as {owner}, and COMMAND would not; {advice}",
        root.process
    );
    Some(Note::new("other_user", message).about(root.pid))
}
