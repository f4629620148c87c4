//! Reading processes. Each is pinned first and read afterwards, so that the facts are about the
//! process that will get the signal.

use crate::{
    model::{
        Activity, CommandLine, Fact, Fault, Inode, Pid, Process, Stat, Stdin, if_known, unless_gone,
    },
    os::{About, PidRef, Reader, System, inode},
};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Deref,
    sync::Arc,
    time::Duration,
};

/// The topics of the two reads, for `Reader::each`.
pub const STATE: &str = "its state";
pub const ARGUMENTS: &str = "its arguments";

/// After this long, the processes that have no label yet go by their executables.
const TIME_FOR_LABELS: Duration = Duration::from_millis(250);

/// A reference to a process, and what was read about it.
#[derive(Clone)]
pub struct Pinned {
    pub pid_ref: Arc<PidRef>,
    pub process: Arc<Process>,
}

impl Deref for Pinned {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl std::fmt::Display for Pinned {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.process.fmt(f)
    }
}

impl About for Pinned {
    fn pid(&self) -> Pid {
        self.process.pid
    }
}

/// `None` where no live process has the PID: a zombie, a thread and a kernel thread are none.
pub type Inspected = Fact<Option<Pinned>>;

/// Pins and reads each process. Its command line is read if `with_command`, or to tell its kind.
pub fn inspect(reader: &Reader, pids: &[Pid], with_command: bool) -> Vec<Inspected> {
    let inspected = reader.each(STATE, pids, |system, &pid| pin(system, pid));
    let mut inspected = add_commands(reader, inspected, with_command);
    add_labels(reader, &mut inspected);
    for process in inspected.iter_mut().flatten() {
        process.take_if(|pinned| pinned.command == Err(Fault::Gone));
    }
    inspected
}

/// Does what `inspect` does, for one process and within a read.
pub fn inspect_one(system: &dyn System, pid: Pid, with_command: bool) -> Inspected {
    let Some(mut pinned) = pin(system, pid)? else {
        return Ok(None);
    };
    if with_command || pinned.kind_needs_command() {
        Arc::make_mut(&mut pinned.process).note_command(system.command(pid));
    }
    Ok((pinned.command != Err(Fault::Gone)).then_some(pinned))
}

fn pin(system: &dyn System, pid: Pid) -> Inspected {
    let pinned = PidRef::new(system, pid);
    let inspected = pinned.and_then(|(pid_ref, stat)| read(system, Arc::new(pid_ref), stat));
    Ok(unless_gone(inspected)?.flatten())
}

/// Reads the same processes as they are now.
pub fn inspect_again(reader: &Reader, pins: &[Pinned]) -> Vec<Inspected> {
    let inspected = reader.each(STATE, pins, |system, before| {
        let pid_ref = &before.pid_ref;
        let Some(stat) = unless_gone(pid_ref.stat(system))? else {
            return Ok(None);
        };
        // A process that vanishes while it is read may still be closing its files, so it is not yet gone.
        let mut now = read(system, Arc::clone(pid_ref), stat)?.ok_or(Fault::NotRead)?;
        Arc::make_mut(&mut now.process).label = before.label.clone();
        Ok(Some(now))
    });
    add_commands(reader, inspected, false)
}

fn read(system: &dyn System, pid_ref: Arc<PidRef>, stat: Stat) -> Inspected {
    let pid = pid_ref.pid();
    if stat.gone() || stat.kernel_thread {
        return Ok(None);
    }
    let status = system.status(pid)?;
    if status.process != pid {
        return Ok(None);
    }
    let exe = if_known(system.exe(pid))?;
    let suspended = if stat.main_thread_ended() {
        system.activity(pid)? == Activity::Suspended
    } else {
        stat.state == 'T'
    };
    let process = Process {
        pid,
        age: system.clock().saturating_sub(stat.start),
        stat,
        status,
        suspended,
        may_signal: system.may_signal(pid),
        exe,
        command: Err(Fault::NotRead),
        label: None,
        stdin: stdin(system, pid)?,
    };
    Ok(Some(Pinned {
        pid_ref,
        process: Arc::new(process),
    }))
}

fn stdin(system: &dyn System, pid: Pid) -> Fact<Stdin> {
    let Some(path) = if_known(system.stream(pid, 0))? else {
        return Ok(Stdin::Unseen);
    };
    let path = path.unwrap_or_default();
    let link = path.as_os_str().as_encoded_bytes();
    if link.starts_with(b"/dev/pts/") || link.starts_with(b"/dev/tty") {
        return Ok(Stdin::Terminal);
    }
    Ok(inode("pipe", link).map_or(Stdin::Other, Stdin::Pipe))
}

/// The process with all its arguments, as they are now.
pub fn with_command(system: &dyn System, process: &Process) -> Fact<Process> {
    let mut whole = process.clone();
    whole.note_command(Ok(system.command(process.pid)?));
    Ok(whole)
}

/// A read of its own, so that a process whose arguments stall can still be stopped by its PID.
fn add_commands(reader: &Reader, mut inspected: Vec<Inspected>, for_all: bool) -> Vec<Inspected> {
    let mut wanted = Vec::from_iter(inspected.iter_mut().flatten().flatten());
    wanted.retain(|pinned| for_all || pinned.kind_needs_command());
    let pins = Vec::from_iter(wanted.iter().map(|pinned| Pinned::clone(pinned)));
    let keeps_commands = reader.keeps_commands;
    let processes = reader.each(ARGUMENTS, &pins, move |system, pinned| {
        let mut process = with_command(system, pinned)?;
        if !keeps_commands {
            process.command.iter_mut().for_each(CommandLine::shorten);
        }
        Ok(Arc::new(process))
    });
    for (pinned, process) in wanted.into_iter().zip(processes) {
        match process {
            Ok(process) => pinned.process = process,
            Err(fault) => Arc::make_mut(&mut pinned.process).note_command(Err(fault)),
        }
    }
    inspected
}

/// Labels the processes whose arguments nothing else needs. The arguments are not kept, and a failure
/// changes nothing.
fn add_labels(reader: &Reader, inspected: &mut [Inspected]) {
    let mut unread = Vec::from_iter(inspected.iter_mut().flatten().flatten());
    unread.retain(|pinned| pinned.command == Err(Fault::NotRead));
    // The forks of one program share a label, unless they have changed their name.
    let kin = |it: &Pinned| (it.stat.layout.ok_or(it.pid), it.stat.comm.clone());
    let mut seen = HashSet::new();
    let one_of_each_kin = unread.iter().filter(|it| seen.insert(kin(it)));
    let pins = Vec::from_iter(one_of_each_kin.map(|it| Pinned::clone(it)));
    let reader = reader.with_budget(TIME_FOR_LABELS);
    let labels = reader.each("its label", &pins, |system, pinned| {
        Ok(with_command(system, pinned)?.label)
    });
    let labels = HashMap::<_, _>::from_iter(pins.into_iter().map(|it| kin(&it)).zip(labels));
    for pinned in unread {
        let label = labels[&kin(pinned)].clone();
        Arc::make_mut(&mut pinned.process).label = label.unwrap_or_default();
    }
}

/// The pipes on each one's stdout and stderr.
pub fn outputs_of(reader: &Reader, processes: &[impl About]) -> Vec<Fact<[Option<Inode>; 2]>> {
    reader.each("its streams", processes, |system, it| {
        Ok([system.pipe(it.pid(), 1)?, system.pipe(it.pid(), 2)?])
    })
}

/// Each parent comes once.
pub fn parents_of(processes: &[Pinned]) -> Vec<Pid> {
    let parents = processes.iter().filter_map(|process| process.stat.parent);
    BTreeSet::from_iter(parents).into_iter().collect()
}
