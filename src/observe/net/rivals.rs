//! The processes that would keep the new release from its ports, since they outlive the stop.

use super::{
    requests::Holdings,
    sockets::{Sockets, all_listeners},
};
use crate::{
    model::{Endpoint, Fault, Note, Outcome, Pid, Problem, Socket},
    observe::{
        managers::{holds_port_for, port_manager},
        pinned::{Pinned, inspect},
        scope::Scope,
        select::search::all_pids,
        spare::SpareRules,
    },
    os::Reader,
};
use std::collections::HashSet;

/// A listener that a process other than a target holds.
pub struct Foreign {
    pub listener: Socket,
    /// `None` if nobody can be seen to hold it.
    pub holder: Option<Pinned>,
}

impl Foreign {
    pub fn name(&self) -> String {
        match &self.holder {
            Some(holder) => holder.process.to_string(),
            None => "a process that cannot be seen".into(),
        }
    }
}

/// Refuses if such a process holds the port of a check, or shares a listener with a target.
pub fn check_ports(
    reader: &Reader,
    scope: &Scope,
    targets: &[Pinned],
    checks: &[Endpoint],
) -> Result<(), Problem> {
    let list = || match reader.one("all sockets", all_listeners) {
        Err(Fault::Unsupported(_)) if checks.is_empty() => Ok(Vec::new()),
        listeners => listeners.map_err(|fault| Problem::unknown("check a port", &fault)),
    };
    let listeners = list()?;
    let holdings = Holdings::read(reader, targets);
    let needed = needed(&listeners, &holdings, checks);
    if needed.is_empty() {
        return Ok(());
    }

    let rules = SpareRules::new(reader, scope);
    let service = Vec::from_iter(targets.iter().map(|target| &*target.process));
    for foreign in foreign_listeners(reader, scope, targets, &needed, &holdings)? {
        let is_harmless = match &foreign.holder {
            // With nothing running, it may be waiting for the new release.
            Some(holder) if targets.is_empty() => port_manager(holder).is_some(),
            Some(holder) => holds_port_for(&rules, holder, &service),
            None => !holdings.unseen.is_empty() || !list()?.contains(&foreign.listener),
        };
        if !is_harmless {
            return Err(refusal(&foreign, &holdings));
        }
    }
    Ok(())
}

/// The targets' TCP listeners, and those that are in the way of a check. One on another address
/// than the old release's has not been in the way so far.
fn needed(listeners: &[Socket], holdings: &Holdings, checks: &[Endpoint]) -> Vec<Socket> {
    let is_own = |listener: &&Socket| holdings.holder(listener.inode).is_some();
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

fn refusal(foreign: &Foreign, holdings: &Holdings) -> Problem {
    let how = match holdings.holder(foreign.listener.inode) {
        Some(_) => "shares the old release's listener on",
        None => "holds",
    };
    let message = format!(
        "{} {how} port {}, and would keep it from the new release; stop that first",
        foreign.name(),
        foreign.listener.port
    );
    let note = Note {
        pid: foreign.holder.as_ref().map(|holder| holder.pid),
        ..Note::new("port_held", message)
    };
    note.means(Outcome::Refused)
}

/// Those of the listeners that a process other than a target holds, once for each holder.
pub fn foreign_listeners(
    reader: &Reader,
    scope: &Scope,
    targets: &[Pinned],
    listeners: &[Socket],
    holdings: &Holdings,
) -> Result<Vec<Foreign>, Problem> {
    let mut known: HashSet<Pid> = targets.iter().map(|target| target.pid).collect();
    let mut others = all_pids(reader)?;
    others.retain(|pid| !known.contains(pid) && *pid != reader.own_pid());
    let sockets = Sockets::new(listeners);
    let holders = sockets.holders_among(reader, &others);

    // A server may have forked since the last look.
    let takes_every_child = scope.query.children && scope.query.exclude.is_empty();
    let mut foreign = Vec::new();
    for (&pid, holder) in holders
        .pids
        .iter()
        .zip(inspect(reader, &holders.pids, true))
    {
        let unknown = |fault| Problem::unknown(format_args!("read process {pid}"), &fault);
        let Some(holder) = holder.map_err(unknown)? else {
            continue;
        };
        let is_child = holder
            .stat
            .parent
            .is_some_and(|parent| known.contains(&parent));
        if takes_every_child && is_child {
            known.insert(pid);
            continue;
        }
        let held = match sockets.held_by(reader, &[pid]).remove(0) {
            Err(Fault::Gone) => continue,
            held => held.map_err(unknown)?,
        };
        for &listener in listeners.iter().filter(|it| held.contains(&it.inode)) {
            let holder = Some(holder.clone());
            foreign.push(Foreign { listener, holder });
        }
    }

    for &listener in listeners {
        if holdings.holder(listener.inode).is_none() && holders.unowned.contains(&listener.inode) {
            foreign.push(Foreign {
                listener,
                holder: None,
            });
        }
    }
    Ok(foreign)
}
