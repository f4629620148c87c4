//! Telling a signal that went to the whole process group from one for gracestop alone. The kernel
//! does not say, so each signal waits here until a witness in the group has had it too, or has said
//! that it has not.

use super::raw::{self, Caught, Sender, ToWitness};
use crate::model::{Pid, Signal, duration::FOREVER};
use rustix::{
    io::Errno,
    net::{self, RecvFlags},
};
use std::{
    collections::VecDeque,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
    time::Duration,
};

/// systemd signals the processes of a unit one after another.
const WAIT: Duration = Duration::from_millis(10);
/// `timeout` signals its child first, and then the group that it leads. On a busy host it may lose
/// its CPU in between.
const WAIT_FOR_LEADER: Duration = Duration::from_millis(100);
/// A witness that takes longer has been suspended.
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
/// A report that is older, with no signal waiting, was of a signal for the witness alone.
const REPORT_LIFE: Duration = Duration::from_millis(50);

pub struct Witness {
    pub pid: Pid,
    pub link: Arc<OwnedFd>,
    is_gone: bool,
    /// The undecided signals in order, each with the end of its wait.
    waiting: VecDeque<(Caught, Duration)>,
    reports: Vec<(Signal, Duration)>,
    /// When the open question was put, and when the last one that has had its reply.
    asked: Option<Duration>,
    replied: Duration,
}

impl Witness {
    pub fn start() -> io::Result<Witness> {
        let (pid, link) = raw::start_witness()?;
        Ok(Witness {
            pid,
            link: Arc::new(link),
            is_gone: false,
            waiting: VecDeque::new(),
            reports: Vec::new(),
            asked: None,
            replied: Duration::ZERO,
        })
    }

    /// The descriptor turns readable when `take` may have news.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        (!self.is_gone).then(|| self.link.as_fd())
    }

    /// When else to call `take`.
    pub fn wake_at(&self) -> Duration {
        match self.waiting.front() {
            None => FOREVER,
            Some(&(_, ends)) if self.asked.is_some() => ends + REPLY_TIMEOUT,
            Some(&(_, ends)) => ends,
        }
    }

    pub fn add(&mut self, now: Duration, signals: Vec<Caught>) {
        if self.waiting.is_empty() {
            self.reports.retain(|&(_, at)| now < at + REPORT_LIFE);
        }
        for caught in signals {
            // CONT cancels a pending suspension, as it does in the kernel.
            if caught.signal == Signal::CONT {
                self.waiting.retain(|(other, _)| !other.signal.suspends());
            }
            let wait = if caught.sender == Sender::Leader {
                WAIT_FOR_LEADER
            } else {
                WAIT
            };
            self.waiting.push_back((caught, now + wait));
        }
    }

    /// The signals that have been decided, each with whether it went to the group.
    pub fn take(&mut self, now: Duration) -> Vec<(Caught, bool)> {
        self.read_reports(now);
        let mut decided = Vec::new();
        while let Some(&(caught, ends)) = self.waiting.front() {
            let report = self.report_of(caught.signal);
            let is_over = self.is_gone || ends <= self.replied || ends + REPLY_TIMEOUT <= now;
            if report.is_none() && !is_over {
                if ends <= now && self.asked.is_none() {
                    ToWitness::Question.send(&self.link);
                    self.asked = Some(now);
                }
                break;
            }
            self.waiting.pop_front();
            let went_to_group = report.is_some() || self.was_cancelled_in_witness(caught.signal);
            decided.push((caught, went_to_group));
            if let Some(index) = report {
                self.reports.remove(index);
                // The two sends of `timeout` are one signal.
                let is_twin = |other: &Caught| *other == caught && caught.sender == Sender::Leader;
                self.waiting.retain(|(other, _)| !is_twin(other));
            }
        }
        decided
    }

    /// A signal that suspends cancels a CONT that the witness has yet to read.
    fn was_cancelled_in_witness(&self, signal: Signal) -> bool {
        let mut later = self.waiting.iter().map(|(caught, _)| caught.signal);
        signal == Signal::CONT && later.any(|it| it.suspends() && self.report_of(it).is_some())
    }

    fn report_of(&self, signal: Signal) -> Option<usize> {
        self.reports.iter().position(|report| report.0 == signal)
    }

    fn read_reports(&mut self, now: Duration) {
        let mut byte = [0];
        while !self.is_gone {
            match (net::recv(&*self.link, &mut byte, RecvFlags::DONTWAIT), byte) {
                (Err(Errno::AGAIN), _) => return,
                (Err(_) | Ok((0, _)), _) => self.is_gone = true,
                (_, [0]) => self.replied = self.asked.take().unwrap_or(self.replied),
                (_, [number]) => self.reports.push((Signal::reported(number.into()), now)),
            }
        }
    }

    /// The PID of any other command may be reused from now on.
    pub fn keep_only(&self, commands: &[Pid]) {
        let pids = [0, 1].map(|index| commands.get(index).copied());
        ToWitness::Commands(pids).send(&self.link);
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // After a panic, the command is asked to exit, as it is when gracestop is killed.
        if !std::thread::panicking() {
            raw::end_witness(self.pid, &self.link);
        }
    }
}
