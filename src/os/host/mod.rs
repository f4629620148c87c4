//! `Control` on the real machine.

mod claims;
mod events;
mod firewall;
mod scripts;

use super::{
    ChildChange, Control, PidRef, Wake, back_end, child,
    control::{
        Children, ClientCalls, EventLoop, Firewall, Launcher, LineToRunner, Release, Signals,
    },
    http, launch,
    plumbing::{Work, failed},
    raw::{self, Caught},
    start_thread, terminal,
    witness::Witness,
};
use crate::model::{
    Claim, Fact, Fetch, Launch, Mark, Note, Pid, Process, Reach, Received, Run, Script, ScriptRole,
    Signal, Started, Surroundings, TargetId,
};
use anyhow::Context;
use claims::Claims;
use events::Events;
use firewall::Rules;
use scripts::Scripts;
use std::{
    ffi::CStr,
    io,
    path::Path,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    time::{Duration, Instant},
};

pub struct Host {
    began: Instant,
    events: Events,
    /// The queue of the background thread, once that has been needed.
    background: Option<Sender<Work>>,
    has_started_a_child: bool,
    /// The next five fields are for `run`.
    is_supervising: bool,
    adopts_orphans: bool,
    witness: Option<Witness>,
    commands: Vec<Pid>,
    /// These signals may have come before the command could have had them.
    early_signals: Vec<Wake>,
    line: back_end::Line,
    rules: Rules,
    /// The hook that has a passage and no tracer, while it runs.
    unescorted_hook: Option<Pid>,
    release: Option<launch::Prepared>,
    /// This field is dropped after `release`, so that the claims still stand while an unused log is
    /// removed.
    claims: Option<Claims>,
    scripts: Scripts,
    calls: launch::client::Calls,
    log_search: Option<launch::log_search::LogSearch>,
    fetched: Option<Receiver<Wake>>,
}

impl Host {
    /// Makes the host of a verb that selects. `began` is when gracestop started.
    pub fn for_selecting(began: Instant) -> anyhow::Result<Host> {
        back_end::raise_nofile_limit();
        check_descriptors().context("cannot start: opening descriptors")?;
        let mut signals = vec![Signal::INT, Signal::TERM, Signal::HUP, Signal::TSTP];
        signals.retain(|&signal| !raw::was_ignored(signal));
        // Ignoring it would discard the children's exit statuses.
        signals.push(Signal::CHLD);
        raw::defer_suspension();
        Host::new(began, &signals)
    }

    /// Makes the host of `run`. gracestop becomes the parent of every descendant that loses its own.
    pub fn for_supervising(began: Instant) -> anyhow::Result<Host> {
        let is_init = std::process::id() == 1;
        let is_subreaper = back_end::adopt_orphans().context("cannot supervise a command")?;
        back_end::raise_nofile_limit();
        // The command may catch a signal that it was told to ignore, so that is passed on too.
        let mut signals = Vec::from_iter(Signal::all_that_can_be_caught());
        signals.retain(|&signal| {
            let starts_a_stop = [Signal::INT, Signal::TERM].contains(&signal);
            is_init || !(starts_a_stop && raw::was_ignored(signal))
        });
        let mut host = Host::new(began, &signals)?;
        host.is_supervising = true;
        host.adopts_orphans = is_init || is_subreaper;
        Ok(host)
    }

    /// Hands on the signals whose reach is known by now.
    fn take_signals(&mut self) -> Vec<Wake> {
        let now = self.now();
        let caught = self.events.take_signals();
        let mut wakes = std::mem::take(&mut self.early_signals);
        let Some(witness) = &mut self.witness else {
            for caught in caught {
                match caught.signal {
                    Signal::TSTP if !self.is_supervising => self.rules.suspend_without_them(),
                    _ => wakes.push(for_us_alone(caught)),
                }
            }
            return wakes;
        };
        witness.add(now, caught);
        for (caught, went_to_group) in witness.take(now) {
            let reach = if went_to_group {
                child::own_group(self.commands.first().copied())
            } else {
                Reach::Nobody
            };
            if caught.signal.suspends() && reach.has_command() {
                raw::suspend(caught.signal);
            } else {
                wakes.push(received(caught, reach));
            }
        }
        wakes
    }

    fn reap(&mut self) -> Vec<Wake> {
        let changes = child::reap();
        for &(pid, change) in &changes {
            if self.unescorted_hook.take_if(|it| *it == pid).is_some() {
                self.rules.open_for_hook(false);
            }
            if matches!(change, ChildChange::Ended(_)) && self.commands.contains(&pid) {
                self.commands.retain(|&command| command != pid);
                self.tell_witness();
            }
        }
        let wake = |(pid, change)| Wake::Child(pid, change);
        changes.into_iter().map(wake).collect()
    }

    fn tell_witness(&self) {
        if let Some(witness) = &self.witness {
            witness.keep_only(&self.commands);
        }
    }

    /// A command that `is_held` runs its program only once the caller on the line has said so.
    fn spawn_command(&mut self, plan: &Run, is_held: bool) -> io::Result<Pid> {
        let hold = is_held.then(|| self.line.hold()).transpose()?;
        let hold = move || hold.as_ref().map_or(Ok(()), |hold| hold());
        let mut command = child::command_for(plan)?;
        let link = self.witness.as_ref().map(|it| Arc::clone(&it.link));
        let other = self.commands.first().copied();
        // SAFETY: what `Line::hold` returns makes system calls alone.
        #[allow(unsafe_code)]
        let spawned = unsafe { raw::spawn_command(&mut command, link, other, hold) };
        match spawned {
            Ok(pid) => self.commands.push(pid),
            Err(_) => self.tell_witness(),
        }
        spawned
    }

    fn new(began: Instant, signals: &[Signal]) -> anyhow::Result<Host> {
        let events = Events::new(signals).context("cannot start: opening descriptors")?;
        Ok(Host {
            began,
            events,
            background: None,
            has_started_a_child: false,
            is_supervising: false,
            adopts_orphans: false,
            witness: None,
            commands: Vec::new(),
            early_signals: Vec::new(),
            line: Default::default(),
            rules: Rules::default(),
            unescorted_hook: None,
            release: None,
            claims: None,
            scripts: Scripts::default(),
            calls: Default::default(),
            log_search: None,
            fetched: None,
        })
    }
}

fn received(caught: Caught, reach: Reach) -> Wake {
    Wake::Signal(Received {
        signal: caught.signal,
        from_process: caught.sender != raw::Sender::Kernel,
        reach,
    })
}

fn for_us_alone(caught: Caught) -> Wake {
    received(caught, Reach::Nobody)
}

/// Fails unless there are enough free descriptors for every thread's reads. With fewer, reads would
/// fail at random in the middle of a stop.
fn check_descriptors() -> io::Result<()> {
    let spares = (0..12).map(|_| Ok(rustix::io::dup(io::stdin())?));
    io::Result::<Vec<_>>::from_iter(spares).map(drop)
}

impl EventLoop for Host {
    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    fn wait(&mut self, mut timeout: Duration, for_typed_line: bool) -> Fact<Vec<Wake>> {
        if let Some(witness) = &self.witness {
            timeout = timeout.min(witness.wake_at().saturating_sub(self.now()));
        }
        let link = self.witness.as_ref().and_then(Witness::descriptor);
        let input_is_ready =
            self.events
                .sleep(timeout, [link, self.line.descriptor()], for_typed_line)?;
        // Read in the reverse of the order in which they are handed on. So a signal that came
        // before some work was done is never handed on after it, and a child that has exited has
        // been reaped.
        let work_done = self.events.take_work_done();
        let exits = self.events.exits.take();
        let exits = exits.map_err(|error| failed(error, "epoll"))?;
        let mut wakes = self.take_signals();
        if input_is_ready {
            let mut line = String::new();
            // What cannot be read is no yes.
            let _ = io::stdin().read_line(&mut line);
            wakes.push(Wake::Typed(line));
        }
        if self.has_started_a_child {
            let changes = self.reap();
            wakes.extend(self.scripts.read().into_iter().map(Wake::Called));
            wakes.extend(changes);
        }
        wakes.extend(self.line.take_wakes());
        if !exits.is_empty() {
            wakes.push(Wake::Exits(exits));
        }
        wakes.extend((0..work_done).map(|_| Wake::WorkDone));
        wakes.extend(self.fetched.iter().flat_map(Receiver::try_iter));
        Ok(wakes)
    }

    fn watch(&mut self, process: &PidRef, id: TargetId) -> bool {
        let descriptor = process.handle().and_then(|handle| handle.descriptor());
        descriptor.is_some_and(|descriptor| self.events.exits.add(descriptor, id))
    }

    fn unwatch_all(&mut self) {
        self.events.exits.clear();
    }

    fn in_background(&mut self, work: Work) {
        let report_done = self.events.work_reporter();
        let work = Box::new(move || {
            work();
            report_done();
        });
        let queue = self.background.get_or_insert_with(|| {
            let (queue, inbox) = mpsc::channel::<Work>();
            start_thread(move || inbox.iter().for_each(|work| work()));
            queue
        });
        // Without a thread, nobody holds the other end of the queue.
        if let Err(unsent) = queue.send(work) {
            unsent.0();
        }
    }

    fn suspend(&mut self) {
        // A program in raw mode reads Ctrl-Z as a key and suspends only itself. The shell takes the
        // terminal back when its own child is suspended, so gracestop follows.
        if terminal::is_in_foreground() {
            raw::suspend(Signal::TSTP);
        }
    }

    fn stop_catching(&mut self) -> Vec<Wake> {
        raw::stop_catching();
        self.take_signals()
    }
}

impl Signals for Host {
    fn kill(&mut self, pid: Pid, signal: Signal) -> Fact<()> {
        raw::kill(pid, Some(signal))
    }

    fn mark(&mut self, processes: &[&Process], mark: Mark) -> Vec<Fact<()>> {
        back_end::mark(processes, mark)
    }
}

impl Children for Host {
    fn start_command(&mut self, plan: &Run) -> io::Result<Started> {
        self.has_started_a_child = true;
        // Without a witness, every signal is taken to be for gracestop alone.
        self.witness = Witness::start().ok();
        self.line.make_door();
        let command = self.spawn_command(plan, false)?;
        let early = self.events.take_signals().into_iter();
        self.early_signals = early.map(for_us_alone).collect();
        // The early signals may have included the CHLD of a command that has exited already.
        raw::wake();
        Ok(Started {
            command,
            witness: self.witness.as_ref().map(|witness| witness.pid),
            adopts_orphans: self.adopts_orphans,
        })
    }

    fn start_command_again(&mut self, plan: &Run) -> io::Result<Pid> {
        self.spawn_command(plan, true)
    }

    fn rename(&mut self, name: &CStr) {
        back_end::rename(name);
    }

    fn start_script(&mut self, script: &Script) -> io::Result<Pid> {
        self.has_started_a_child = true;
        let steering = self.release.as_ref().and_then(|it| it.steering.as_ref());
        if let Some(pid) = self.scripts.start_escorted(script, steering) {
            return Ok(pid);
        }
        if script.passage.is_none() || script.role == ScriptRole::Check {
            return self.scripts.start_plain(script);
        }
        self.rules.open_for_hook(true);
        let started = self.scripts.start_plain(script);
        self.unescorted_hook = started.as_ref().ok().copied();
        if started.is_err() {
            self.rules.open_for_hook(false);
        }
        started
    }

    fn output_of_script(&mut self) -> Vec<u8> {
        self.scripts.take_output()
    }

    fn fetch(&mut self, fetch: Fetch) {
        let (sender, fetched) = mpsc::channel();
        self.fetched = Some(fetched);

        let fetch = move || {
            let _ = sender.send(Wake::Fetched(http::get(&fetch)));
            raw::wake();
        };
        if !start_thread(fetch.clone()) {
            fetch();
        }
    }

    fn kill_group(&mut self, leader: Pid) {
        child::kill_group(leader);
    }

    fn has_children(&self) -> bool {
        child::any()
    }
}

impl Launcher for Host {
    fn claim(&mut self, claim: &Claim, user_of: &dyn Fn(Pid) -> Option<u32>) -> Result<(), Pid> {
        self.claims = self.claims.take().or_else(Claims::new);
        let claims = self.claims.as_mut();
        claims.map_or(Ok(()), |claims| claims.add(claim, user_of))
    }

    fn rehearse(&mut self, launch: &Launch) -> Result<Option<Surroundings>, Note> {
        let release = match self.release.take() {
            Some(release) => release,
            None => launch::Prepared::new(launch)?,
        };
        self.release.insert(release).rehearse()
    }

    fn launch(&mut self) -> Result<Pid, Note> {
        self.has_started_a_child = true;
        let release = self.release.as_mut().expect("it was rehearsed");
        release.start(&mut self.line)
    }

    fn mark_log(&mut self, path: &Path) -> io::Result<()> {
        self.log_search = Some(launch::log_search::LogSearch::from_its_end(path)?);
        Ok(())
    }

    fn log_has(&mut self, text: Vec<u8>) -> io::Result<bool> {
        self.log_search
            .as_mut()
            .expect("it was marked in the rehearsal")
            .has_found(text)
    }
}

impl Control for Host {
    fn firewall(&mut self) -> &mut dyn Firewall {
        &mut self.rules
    }

    fn manager(&mut self) -> &mut dyn ClientCalls {
        self.has_started_a_child = true;
        &mut self.calls
    }

    fn line(&mut self) -> &mut dyn LineToRunner {
        &mut self.line
    }

    fn release(&mut self) -> &mut dyn Release {
        self.release.as_mut().expect("its rehearsal comes first")
    }
}
