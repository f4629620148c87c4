//! The processes that are not the new release, and that bear on its checks all the same.

use crate::{
    model::{Managed, Port, Process, Readiness, ServiceLook, Socket},
    observe::{
        context::Context,
        lineage::outside,
        net::{
            listeners::{listeners_of, listeners_on},
            owners::owners_of,
        },
        pinned::Pinned,
    },
    programs::clients::Services,
};
use std::sync::Arc;

/// A process that has a third listener where two releases overlap. The steering goes by the order of the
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

/// A port of the old release's that nothing steers, so that the old release could answer the checks.
pub fn late_port(context: &Context, readiness: &Readiness) -> Option<Port> {
    if !readiness.is_beside_a_portless {
        return None;
    }
    let old = Vec::from_iter(context.targets().iter().map(|target| target.pid));
    let listeners = listeners_of(context.reader, &old).ok()?;
    Some(listeners.iter().find(|it| it.is_tcp())?.port)
}

/// A process that has taken a port which a check has asked.
pub fn callee(
    context: &Context,
    readiness: &Readiness,
    look: &ServiceLook,
) -> Option<(Port, Arc<Process>)> {
    let listeners = listeners_on(context.reader, &readiness.called_ports).ok()?;
    // Finding an owner reads every process. Beside a release that listens, only one on its port matters.
    let own = &look.listeners;
    let matters = |it: &&Socket| own.is_empty() || own.iter().any(|own| own.overlaps(it));
    let with_owner =
        |it: &Socket| Some((it.port, outsiders(context, vec![*it], look).pop()?.process));
    listeners.iter().filter(matters).find_map(with_owner)
}

/// The owners of these listeners that are neither of the release nor below gracestop.
fn outsiders(context: &Context, mut listeners: Vec<Socket>, look: &ServiceLook) -> Vec<Pinned> {
    listeners.retain(|it| !look.listeners.contains(it));
    if listeners.is_empty() {
        return Vec::new();
    }
    let mut ours = Vec::from_iter(look.members.iter().map(|member| member.process.pid));
    ours.push(context.reader.own_pid());
    let owners = owners_of(context, &listeners).unwrap_or_default();
    outside(context.reader, &owners, ours)
}

/// The script that runit and s6 run between the exit of the old release and the start of the new one.
#[derive(Default)]
pub struct FinishScript {
    /// A later one follows a release that has crashed.
    first: Option<Arc<Process>>,
}

impl FinishScript {
    /// While the manager has no main process, its only new child is that script.
    pub fn is_running(&mut self, context: &Context, service: &Managed) -> bool {
        let Services::OneInItsDirectory = service.manager.client.services else {
            return false;
        };
        let Some(asked) = context.situation.manager_asked else {
            return false;
        };
        let manager = context.readable(&[service.manager.process.pid]);
        let children = context.readable(&context.lineage.all_children(&manager));
        let Some(child) = children.iter().find(|it| asked.precedes(it.pid, &it.stat)) else {
            return false;
        };
        let first = self.first.get_or_insert(Arc::clone(&child.process));
        first.is_same(child)
    }
}
