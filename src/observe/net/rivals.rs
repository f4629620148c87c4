//! The processes that would keep the new release from its ports, or answer its checks, since they
//! outlive the stop.

use super::{
    listeners::{all_listeners, listeners_on},
    owners::{Owners, by_inode, owners_of},
};
use crate::{
    model::{
        Code, Endpoint, Fault, Fetch, Note, Outcome, Pid, Problem, Socket, Url, duration::FOREVER,
        name_some,
    },
    observe::{
        context::Context,
        managers::{listens_for, port_manager},
        pinned::{Pinned, inspect},
    },
};
use std::{collections::HashSet, time::Duration};

/// The service is down meanwhile.
const TIME_TO_ANSWER: Duration = Duration::from_secs(3);

/// A listener that a process other than a target has open.
pub struct Foreign {
    pub listener: Socket,
    /// The owner is `None` if nobody can be seen to have it open.
    pub owner: Option<Pinned>,
}

/// What a message calls the owners of a socket.
pub fn name_owners(owners: &[Pinned]) -> String {
    if owners.is_empty() {
        return "a process that cannot be seen".into();
    }
    name_some(owners.iter())
}

/// Refuses if such a process has taken the port of a check, or shares a listener with a target.
pub fn check_ports(context: &Context, checks: &[Endpoint]) -> Result<(), Problem> {
    let unix = Vec::from_iter(checks.iter().copied().filter(|it| it.port.path().is_some()));
    let read = || {
        let mut listeners = all_listeners(context.reader)?;
        listeners.extend(listeners_on(context.reader, &unix)?);
        Ok(listeners)
    };
    let list = || match read() {
        Err(Fault::Unsupported(_)) if checks.is_empty() => Ok(Vec::new()),
        listeners => listeners.map_err(|fault| Problem::unknown("check a port", &fault)),
    };
    let listeners = list()?;
    let targets = context.targets();
    let targets_sockets = Owners::read(context.reader, &targets);
    let needed = needed(&listeners, &targets_sockets, checks);
    if needed.is_empty() {
        return Ok(());
    }

    let service = Vec::from_iter(targets.iter().map(|target| &*target.process));
    for foreign in foreign_listeners(context, &needed, &targets_sockets)? {
        let is_harmless = match &foreign.owner {
            // With nothing running, the port's owner may be waiting for the new release.
            Some(owner) if targets.is_empty() => port_manager(owner).is_some(),
            Some(owner) => listens_for(context, owner, &service),
            None => !targets_sockets.is_complete() || !list()?.contains(&foreign.listener),
        };
        if !is_harmless {
            return Err(port_is_taken(&foreign, &targets_sockets));
        }
    }
    Ok(())
}

/// Refuses if one of these checks holds although nothing of the service runs.
pub fn check_urls(context: &Context, urls: &[Url]) -> Result<(), Problem> {
    for url in urls {
        let listeners = listeners_on(context.reader, &[url.port.into()]).unwrap_or_default();
        let owners = || owners_of(context, &listeners).unwrap_or_default();
        // The manager may be waiting for the new release, and a request would make it start that.
        if context.scope.managed.is_some() && owners().iter().any(|it| port_manager(it).is_some()) {
            continue;
        }
        let fetch = Fetch {
            url: url.text.clone(),
            timeout: TIME_TO_ANSWER,
            only_at: None,
        };
        let reader = context.reader.with_timeout(FOREVER);
        let status = reader.one("the answer", move |system| Ok(system.status_of_url(&fetch)));
        if status.is_ok_and(|it| it.is_some_and(|status| url.statuses.has(status))) {
            return Err(already_answered(url, owners().first()));
        }
    }
    Ok(())
}

fn already_answered(url: &Url, owner: Option<&Pinned>) -> Problem {
    let who = match owner {
        Some(owner) => format!("{owner}, which listens on {}", url.port),
        None => name_owners(&[]),
    };
    let message = format!(
        "nothing matches, but {} is already answered by {who}; if that is the old release, make the selectors match it, or else add --ready PORT with the new release's own port",
        url.shown
    );
    refusal(Code::AlreadyAnswered, message, owner)
}

fn refusal(code: Code, message: String, owner: Option<&Pinned>) -> Problem {
    let pid = owner.map(|owner| owner.pid);
    Note { code, message, pid }.means(Outcome::Refused)
}

/// The targets' TCP listeners, and those that are in the way of a check. One on another address
/// than the old release's has not been in the way so far.
fn needed(listeners: &[Socket], targets_sockets: &Owners, checks: &[Endpoint]) -> Vec<Socket> {
    let is_own = |listener: &&Socket| targets_sockets.has(listener);
    let own = Vec::from_iter(listeners.iter().filter(is_own));
    let is_in_the_way = |listener: &Socket, &check: &Endpoint| {
        let old = || own.iter().filter(|old| old.serves(check));
        listener.serves(check) && (old().count() == 0 || old().any(|old| old.overlaps(listener)))
    };
    let is_needed = |listener: &&Socket| {
        is_own(listener) && listener.is_tcp()
            || checks.iter().any(|check| is_in_the_way(listener, check))
    };
    listeners.iter().filter(is_needed).copied().collect()
}

fn port_is_taken(foreign: &Foreign, targets_sockets: &Owners) -> Problem {
    let port = foreign.listener.port;
    let who = name_owners(foreign.owner.as_slice());
    let how = match targets_sockets.owner(&foreign.listener) {
        Some(_) => "shares the old release's listener on",
        None => "holds",
    };
    let next = match foreign.owner.as_ref().map(|owner| owner.pid) {
        Some(pid) => format!("to stop that first, use gracestop stop --pid {pid}"),
        None => format!("to see it, use sudo gracestop list --port {port}"),
    };
    let message =
        format!("{who} {how} port {port}, and would keep it from the new release; {next}");
    refusal(Code::PortHeld, message, foreign.owner.as_ref())
}

/// The listeners among these that a process other than a target has open, once for each such process.
pub fn foreign_listeners(
    context: &Context,
    listeners: &[Socket],
    targets_sockets: &Owners,
) -> Result<Vec<Foreign>, Problem> {
    let Context { reader, scope, .. } = *context;
    let mut known = HashSet::<Pid>::from_iter(context.targets().iter().map(|target| target.pid));
    let mut others = context.all_pids()?;
    others.retain(|pid| !known.contains(pid) && *pid != reader.own_pid());
    let others = Owners::of(reader, listeners, &others);
    let pids = others.pids();

    // A server may have forked since the last look.
    let takes_every_child = scope.query.children && scope.query.exclude.is_empty();
    let mut foreign = Vec::new();
    for (&pid, owner) in pids.iter().zip(inspect(reader, &pids, true)) {
        let unknown = |fault| Problem::unread(pid, &fault);
        let Some(owner) = owner.map_err(unknown)? else {
            continue;
        };
        let is_child = owner.stat.parent.is_some_and(|it| known.contains(&it));
        if takes_every_child && is_child {
            known.insert(pid);
            continue;
        }
        for listener in others
            .owned_by(pid, &by_inode(listeners))
            .map_err(unknown)?
        {
            let owner = Some(owner.clone());
            foreign.push(Foreign { listener, owner });
        }
    }

    for &listener in listeners {
        if !targets_sockets.has(&listener) && !others.has(&listener) {
            let owner = None;
            foreign.push(Foreign { listener, owner });
        }
    }
    Ok(foreign)
}
