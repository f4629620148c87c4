//! The roots that `restart` refuses to replace.

use crate::{
    model::{Code, Escaped, Note, Problem, Selector, Successor, User},
    observe::{context::Context, pinned::Pinned},
    os::Reader,
};
use std::path::PathBuf;

/// `sudo` must not turn a service into root's.
pub fn of_another_user(context: &Context, roots: &[Pinned]) -> Result<Option<Note>, Problem> {
    let Successor::AsCaller(files) = &context.scope.query.successor else {
        return Ok(None);
    };
    let caller = context.reader.own_user();
    if roots.is_empty() && caller == 0 {
        return of_a_service_that_is_down(context, files);
    }
    let Some(root) = roots.iter().find(|root| root.status.uid != caller) else {
        return Ok(None);
    };

    let owner = user_name(context.reader, root.status.uid);
    let advice = if caller == 0 {
        advice_for_root(&owner)
    } else {
        format!("run as {owner}, or as root with --as {owner}")
    };
    let message = format!("{root} runs as {owner}, and COMMAND would not; {advice}");
    Ok(Some(Note::new(Code::OtherUser, message).about(root.pid)))
}

/// After a crash, only `--user` and the files show that the service is not root's.
fn of_a_service_that_is_down(
    context: &Context,
    written: &[PathBuf],
) -> Result<Option<Note>, Problem> {
    let refusal = |evidence: String, uid: u32| {
        let owner = user_name(context.reader, uid);
        let advice = advice_for_root(&owner);
        let message = format!("{evidence} {owner}, and COMMAND would run as root; {advice}");
        Ok(Some(Note::new(Code::OtherUser, message)))
    };

    let (reader, query) = (context.reader, &context.scope.query);
    for selector in &query.selectors {
        if let Selector::Users(users) = selector {
            if let Some(&User::Id(uid)) = users.iter().find(|user| **user != User::Id(0)) {
                return refusal("--user names".into(), uid);
            }
        }
    }
    for path in [written, query.pidfiles()].concat() {
        let name = Escaped::of(&path).to_string();
        let owner = reader.one("its owner", move |system| Ok(system.owner_of(&path)));
        let owner = owner.map_err(|fault| Problem::unknown(format_args!("use {name}"), &fault))?;
        if let Some(uid @ 1..) = owner {
            return refusal(format!("{name} belongs to"), uid);
        }
    }
    Ok(None)
}

fn advice_for_root(owner: &str) -> String {
    format!("add --as {owner}, or --as root if COMMAND changes its user itself")
}

fn user_name(reader: &Reader, uid: u32) -> String {
    let name = reader.one("the user", move |system| Ok(system.user_name(uid)));
    name.unwrap_or(uid.to_string())
}
