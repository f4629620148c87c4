//! The processes that are not the new release, and that bear on its checks all the same.

use crate::{
    model::{Managed, Pid, Port, Process, Readiness, ServiceLook, Socket},
    observe::{
        context::{Context, ancestors},
        net::{listeners::listeners_on, owners::holders_of},
        pinned::Pinned,
    },
    os::System,
    programs::clients::Services,
};
use std::sync::Arc;

/// One that has a third listener where two releases overlap. The steering goes by the order of the
/// listeners, so it may then take either release for the other.
pub fn intruder(
    context: &Context,
    readiness: &Readiness,
    look: &ServiceLook,
) -> Option<Arc<Process>> {
    let old = &readiness.ignored;
    let endpoints = Vec::from_iter(old.iter().map(Socket::endpoint));
    let mut listeners = listeners_on(context.reader, &endpoints).ok()?;
    listeners.retain(|it| !old.contains(it) && old.iter().any(|old| old.can_share_with(it)));
    Some(outsiders(context, listeners, look).pop()?.process)
}

/// One that holds a port which a check has asked.
pub fn callee(
    context: &Context,
    readiness: &Readiness,
    look: &ServiceLook,
) -> Option<(Port, Arc<Process>)> {
    let listeners = listeners_on(context.reader, &readiness.called_ports).ok()?;
    // Finding a holder reads every process. Beside a release that listens, only one on its port matters.
    let own = &look.listeners;
    let matters = |it: &&Socket| own.is_empty() || own.iter().any(|own| own.overlaps(it));
    let with_holder =
        |it: &Socket| Some((it.port, outsiders(context, vec![*it], look).pop()?.process));
    listeners.iter().filter(matters).find_map(with_holder)
}

/// The holders of these listeners that are neither of the release nor below gracestop.
fn outsiders(context: &Context, mut listeners: Vec<Socket>, look: &ServiceLook) -> Vec<Pinned> {
    listeners.retain(|it| !look.listeners.contains(it));
    if listeners.is_empty() {
        return Vec::new();
    }
    let members = Vec::from_iter(look.members.iter().map(|member| member.process.pid));
    let mut holders = holders_of(context, &listeners).unwrap_or_default();
    let is_outside = move |system: &dyn System, pid: Pid| {
        let mut line = ancestors(system, pid)?;
        line.push(pid);
        let is_ours = |it: &Pid| *it == system.own_pid() || members.contains(it);
        Ok(!line.iter().any(is_ours) && !system.stat(pid)?.gone())
    };
    let pids = Vec::from_iter(holders.iter().map(|holder| holder.pid));
    let outside = context.reader.filter("its ancestors", &pids, is_outside);
    holders.retain(|holder| outside.contains(&holder.pid));
    holders
}

/// The script that runit and s6 run between the exit of the old release and the start of the new one.
#[derive(Default)]
pub struct FinishScript {
    /// A later one follows a release that has crashed.
    first: Option<Arc<Process>>,
}

impl FinishScript {
    /// For when the manager has no main process. Its only other new child is that script.
    pub fn is_running(&mut self, context: &Context, service: &Managed) -> bool {
        let (Services::OneInItsDirectory, Some(asked)) = (
            &service.manager.client.services,
            context.situation.manager_asked,
        ) else {
            return false;
        };
        let manager = context.readable(&[service.manager.process.pid]);
        let children = context
            .lineage
            .children(&manager)
            .into_iter()
            .flatten()
            .flatten();
        let mut children = context.readable(&Vec::from_iter(children)).into_iter();
        let Some(child) = children.find(|it| asked.precedes(it.pid, &it.stat)) else {
            return false;
        };
        let first = self.first.get_or_insert(Arc::clone(&child.process));
        first.is_same(&child)
    }
}
