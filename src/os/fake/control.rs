//! Acting on the invented machine. Waiting moves its clock on.

use super::{Existence, Fake, Machine, machine::Sent};
use crate::{
    model::{
        Call, Claim, Code, Exit, Fact, Fault, Fetch, Flow, Gate, Inode, Launch, Mark,
        NoLastAnswers, Note, OverlapPlan, Pid, Process, Reach, Received, Run, Script, Side,
        Sighting, Signal, Socket, Started, Surroundings, TargetId, Written, duration::FOREVER,
    },
    os::{
        ChildChange, Control, PidRef, Wake,
        control::{
            Children, ClientCalls, EventLoop, Firewall, Launcher, LineToRunner, Release, Signals,
        },
    },
};
use std::{
    collections::{BTreeMap, HashSet},
    ffi::CStr,
    io,
    path::Path,
    time::Duration,
};

impl Machine {
    fn take_wakes(&mut self) -> Vec<Wake> {
        let mut wakes = Vec::new();
        while let Some(&(_, signal)) = self.own_signals.front().filter(|&&(at, _)| at <= self.now) {
            self.own_signals.pop_front();
            wakes.push(Wake::Signal(Received {
                signal,
                from_process: true,
                reach: Reach::Nobody,
            }));
        }
        wakes.extend(self.callees.drain(..).map(Wake::Called));
        for child in self.children(self.own) {
            if let Some((_, exit)) = self[child].exit {
                self[child].life = Existence::Reaped;
                wakes.push(Wake::Child(child, ChildChange::Ended(exit)));
            }
        }
        wakes.extend(self.take_line_wakes());
        let (live, gone): (Vec<(TargetId, Pid)>, _) = self
            .watched
            .iter()
            .partition(|&&(_, pid)| self[pid].is_live());
        self.watched = live;
        if !gone.is_empty() {
            wakes.push(Wake::Exits(gone.into_iter().map(|(id, _)| id).collect()));
        }
        while self.work.front().is_some_and(|&at| at <= self.now) {
            self.work.pop_front();
            wakes.push(Wake::WorkDone);
        }
        let now = self.now;
        if let Some((_, status)) = self.answer.take_if(|(due, _)| *due <= now) {
            wakes.push(Wake::Fetched(Ok(status)));
        }
        wakes
    }
}

impl EventLoop for Fake {
    fn now(&self) -> Duration {
        self.machine().now
    }

    fn wait(&mut self, timeout: Duration, _: bool) -> Fact<Vec<Wake>> {
        let mut machine = self.machine();
        let wakes = machine.take_wakes();
        if !wakes.is_empty() {
            return Ok(wakes);
        }
        let times = [
            machine.next_exit().map(|(at, _)| at),
            machine.own_signals.front().map(|&(at, _)| at),
            machine.next_cue().map(|(at, _)| at),
            machine.work.front().copied(),
            machine.answer.map(|(due, _)| due),
        ];
        let next = times
            .into_iter()
            .flatten()
            .fold(machine.now.saturating_add(timeout), Duration::min);
        assert!(
            next < Duration::from_secs(3600),
            "gracestop would never return"
        );
        machine.advance_to(next);
        Ok(machine.take_wakes())
    }

    fn watch(&mut self, process: &PidRef, id: TargetId) -> bool {
        if process.handle().is_some() {
            self.machine().watched.push((id, process.pid()));
        }
        process.handle().is_some()
    }

    fn unwatch_all(&mut self) {
        self.machine().watched.clear();
    }

    fn in_background(&mut self, work: Box<dyn FnOnce() + Send>) {
        work();
        let mut machine = self.machine();
        let began = machine
            .work
            .back()
            .map_or(machine.now, |&earlier| earlier.max(machine.now));
        let done = began + machine.latency;
        machine.work.push_back(done);
    }

    fn suspend(&mut self) {
        unreachable!("no invented process is suspended by TSTP");
    }

    /// gracestop is about to exit, which releases a queued client.
    fn stop_catching(&mut self) -> Vec<Wake> {
        if self.machine().manager.iter().any(|it| it.queued.is_some()) {
            let _ = self.let_go();
        }
        Vec::new()
    }
}

impl Signals for Fake {
    fn kill(&mut self, pid: Pid, signal: Signal) -> Fact<()> {
        let mut machine = self.machine();
        if machine[pid].life == Existence::Reaped {
            return Err(Fault::Gone);
        } else if machine[pid].denied {
            return Err(Fault::Hidden);
        }
        let sent = Sent {
            at: machine.now,
            to: pid,
            signal,
            was_suspended: machine[pid].suspended,
        };
        machine.sent.push(sent);
        machine.deliver(pid, signal);
        Ok(())
    }

    fn mark(&mut self, processes: &[&Process], mark: Mark) -> Vec<Fact<()>> {
        let mut machine = self.machine();
        let mark_one = |process: &&Process| {
            if !machine.has_marks {
                return Err(Fault::Unsupported("marking a process"));
            }
            machine.fork_at_the_last_moment(process.pid);
            machine[process.pid].mark = Some(mark);
            Ok(())
        };
        processes.iter().map(mark_one).collect()
    }
}

impl Children for Fake {
    /// The command is the first process that is unborn, and the others are its descendants.
    fn start_command(&mut self, _: &Run) -> io::Result<Started> {
        let mut machine = self.machine();
        machine.adopts_orphans = true;
        let unborn = Vec::from_iter(
            machine
                .all()
                .filter(|(_, process)| process.life == Existence::Unborn)
                .map(|(pid, _)| pid),
        );
        for &pid in &unborn {
            machine[pid].life = Existence::Live;
        }
        Ok(Started {
            command: *unborn.first().ok_or(io::ErrorKind::NotFound)?,
            witness: None,
            adopts_orphans: true,
        })
    }

    fn rename(&mut self, _: &CStr) {}

    fn start_command_again(&mut self, _: &Run) -> io::Result<Pid> {
        let mut machine = self.machine();
        let own = machine.own;
        let command = machine.start_release(own);
        machine.line.commands.push(command);
        Ok(command)
    }

    fn start_script(&mut self, script: &Script) -> io::Result<Pid> {
        Ok(self.machine().start_script(script))
    }

    fn output_of_script(&mut self) -> Vec<u8> {
        Vec::new()
    }

    fn fetch(&mut self, fetch: Fetch) {
        self.machine().fetch(&fetch);
    }

    fn kill_group(&mut self, leader: Pid) {
        let mut machine = self.machine();
        if machine[leader].is_live() {
            machine.exit(leader, Exit::Signal(Signal::KILL));
        }
    }

    fn has_children(&self) -> bool {
        let machine = self.machine();
        !machine.children(machine.own).is_empty()
    }
}

impl ClientCalls for Fake {
    fn start(&mut self, call: &Call) -> io::Result<Pid> {
        Ok(self.machine().start_client(call))
    }

    fn queue(&mut self, call: &Call, _: &[Pid]) {
        self.machine().manager().queued = Some(call.clone());
    }

    fn let_go(&mut self) -> io::Result<Pid> {
        let call = self.machine().manager().queued.take();
        self.start(&call.unwrap())
    }

    fn take_output(&mut self) -> Written {
        let mut machine = self.machine();
        let written = machine
            .manager
            .as_mut()
            .map(|it| std::mem::take(&mut it.written));
        written.unwrap_or_default()
    }
}

impl Firewall for Fake {
    fn rehearse_gate(&mut self, _: &Gate) -> Result<(), String> {
        if !self.machine().has_gates {
            return Err("it needs a right".into());
        }
        Ok(())
    }

    fn set_gate(&mut self, gate: &Gate) -> Result<(), String> {
        self.rehearse_gate(gate)?;
        let mut machine = self.machine();
        let now = machine.now;
        let mode = (!gate.places.is_empty()).then_some(gate.mode);
        machine.network.gate_changes.push((now, mode));
        Ok(())
    }

    fn give_last_answers(
        &mut self,
        flows: &BTreeMap<Flow, bool>,
    ) -> Result<Vec<(Flow, Sighting)>, NoLastAnswers> {
        let mut machine = self.machine();
        if !machine.has_gates {
            return Err(NoLastAnswers::NoFirewall("it needs a right".into()));
        }
        machine.network.last_answers = flows.keys().copied().collect();
        Ok(std::mem::take(&mut machine.network.sightings))
    }

    fn end_last_answers(&mut self) -> Vec<(Flow, Sighting)> {
        let network = &mut self.machine().network;
        network.last_answers.clear();
        std::mem::take(&mut network.sightings)
    }

    fn hang_up(&mut self, _: Pid, _: &HashSet<Inode>) {
        unreachable!("each invented client closes after its last answer")
    }
}

impl Release for Fake {
    fn write_pidfile(&mut self, pid: Pid) -> Result<(), Note> {
        self.machine().pidfile = Some(pid);
        Ok(())
    }

    fn end_of_log(&mut self) -> Vec<u8> {
        Vec::new()
    }

    fn save_start(&mut self) -> Option<std::path::PathBuf> {
        None
    }

    fn rehearse_overlap(&mut self, _: &OverlapPlan) -> Result<(), String> {
        Ok(())
    }

    fn steer(&mut self, side: Option<Side>) -> Result<(), String> {
        let mut machine = self.machine();
        if side.is_some() || machine.listeners().len() < 2 {
            machine.network.steered_to = side;
        }
        Ok(())
    }

    fn stop_tracing(&mut self) -> Vec<Socket> {
        let now = self.now();
        self.machine().traced_until = Some(now);
        Vec::new()
    }

    fn save_pidfiles(&mut self, _: &[Pid]) {}

    fn restore_pidfiles(&mut self, side: Side) -> Result<(), Note> {
        if side == Side::Old {
            self.machine().pidfile = None;
        }
        Ok(())
    }
}

impl Launcher for Fake {
    fn claim(&mut self, claim: &Claim, _: &dyn Fn(Pid) -> Option<u32>) -> Result<(), Pid> {
        let mut machine = self.machine();
        machine.claims.push(claim.identities.clone());
        machine.rival.map_or(Ok(()), Err)
    }

    fn rehearse(&mut self, launch: &Launch) -> Result<Option<Surroundings>, Note> {
        if self.machine().release.is_empty() {
            return Err(Note::new(Code::Command, "there is no release"));
        }
        Ok(launch.runner.is_none().then(Surroundings::default))
    }

    fn launch(&mut self) -> Result<Pid, Note> {
        let mut machine = self.machine();
        machine.adopts_orphans = true;
        machine.traced_until = machine.network.steered_to.map(|_| FOREVER);
        let parent = machine.line.runner.unwrap_or(machine.own);
        if !machine[parent].is_live() {
            return Err(Note::new(Code::Command, "the runner has exited"));
        }
        let command = machine.start_release(parent);
        machine.line.commands.push(command);
        Ok(command)
    }

    fn mark_log(&mut self, _: &Path) -> io::Result<()> {
        unreachable!("the invented machine has no log")
    }

    fn log_has(&mut self, _: Vec<u8>) -> io::Result<bool> {
        unreachable!("the invented machine has no log")
    }
}

impl Control for Fake {
    fn firewall(&mut self) -> &mut dyn Firewall {
        self
    }

    fn manager(&mut self) -> &mut dyn ClientCalls {
        self
    }

    fn line(&mut self) -> &mut dyn LineToRunner {
        self
    }

    fn release(&mut self) -> &mut dyn Release {
        self
    }
}
