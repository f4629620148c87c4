//! Finding out why a target has not exited, while it is still there to be asked.

use super::{Engine, READ_TIMEOUT};
use crate::{
    ladder::Event,
    model::{Diagnosis, Fault, Id, Masks, Note, Port, Problem, Protocol, Signal, SignalSet, Socket},
    os::{Sys, threads},
    select::Process,
};
use std::{
    collections::HashSet,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

/// KILL waits no longer than this for a diagnosis. What has not been read by then is left out.
const BUDGET: Duration = Duration::from_millis(150);

type Patient = (Id, Arc<Process>, Option<Signal>);

impl Engine<'_> {
    pub(super) fn diagnose(&mut self) {
        let end = Instant::now() + BUDGET;
        let patients: Vec<Patient> = self
            .report
            .live()
            .map(|(id, record)| (id, Arc::clone(&record.process), record.last_graceful()))
            .collect();
        let (system, (sender, findings)) = (self.scope.system, mpsc::channel());
        threads::detach(move || {
            examine(system, &patients, |id, found| sender.send((id, found)).ok());
        });
        while let Some(Ok((id, found))) =
            end.checked_duration_since(Instant::now()).map(|left| findings.recv_timeout(left))
        {
            self.report.targets[id].diagnosis = Some(found);
        }
        self.pending.push(Event::Done);
    }

    /// QUIT makes a JVM print its threads, and kills most other programs, a JVM under `-Xrs` too.
    pub(super) fn dump_threads(&mut self) {
        let (system, live) = (self.scope.system, self.live());
        let checked = threads::with_stall_guard(READ_TIMEOUT, move || {
            let check = |process: &Process| {
                let catches = system.status(process.pid())?.masks.map(|masks| masks.caught.has(Signal::QUIT));
                let dumps = catches != Some(false) && system.is_jvm(process.pid())?;
                Ok(dumps.then(|| system.stream(process.pid(), 1).ok()))
            };
            Vec::from_iter(live.iter().map(|(id, process)| (*id, check(process))))
        });
        let mut any = false;
        for (id, jvm) in checked {
            let process = Arc::clone(&self.report.targets[id].process);
            match jvm {
                Ok(Some(stdout)) if process.pin.send(Signal::QUIT).is_ok() => {
                    let _ = process.pin.send(Signal::CONT);
                    self.report.dumped(id, stdout.as_deref());
                    any = true;
                }
                Ok(_) | Err(Fault::Gone) => {}
                Err(fault) => {
                    let note = Problem::unknown(format_args!("take a thread dump of {process}"), &fault).note;
                    self.report.warn(Note { code: "no_thread_dump", ..note }.about(process.pid()));
                }
            }
        }
        self.pending.push(Event::Dumping { any });
    }
}

/// Tells the quick facts about all patients first, and then tells each again with its sockets.
/// It stops when `tell` is no longer heard.
fn examine(system: Sys, patients: &[Patient], tell: impl Fn(Id, Diagnosis) -> Option<()>) -> Option<()> {
    let mut examined = Vec::new();
    for (id, process, signal) in patients {
        let (Ok(stat), Ok(status)) = (process.pin.stat(), system.status(process.pid())) else { continue };
        let has = |set: fn(Masks) -> SignalSet| Some(set(status.masks?).has((*signal)?));
        let found = Diagnosis {
            state: stat.state,
            threads: stat.threads,
            signal: *signal,
            catches: has(|masks| masks.caught),
            ignores: has(|masks| masks.ignored),
            blocks: has(|masks| masks.blocked),
            cpu_ms: stat.cpu.saturating_sub(process.stat.cpu).as_millis() as u64,
            listening: None,
            connections: None,
        };
        tell(*id, found.clone())?;
        examined.push((*id, process.pid(), found));
    }

    let listeners: Vec<Socket> =
        [system.listeners(Protocol::Tcp, None).ok()?, system.listeners(Protocol::Udp, None).ok()?].concat();
    let connections = system.connections().ok()?;
    let all: HashSet<_> = listeners.iter().chain(&connections).map(|socket| socket.inode).collect();
    for (id, pid, found) in examined.into_iter().filter(|&(_, pid, _)| system.shares_network(pid)) {
        let Ok(held) = system.sockets(pid, &all) else { continue };
        let mut ports: Vec<Port> = listeners
            .iter()
            .filter(|socket| held.contains(&socket.inode))
            .map(|socket| socket.port)
            .collect();
        let connections = Some(held.len().saturating_sub(ports.len()));
        ports.sort_unstable();
        ports.dedup();
        tell(id, Diagnosis { listening: Some(ports), connections, ..found })?;
    }
    Some(())
}
