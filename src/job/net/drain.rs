//! `--drain`: waiting until the targets' connections are done with.

use crate::{
    job::{outbox::Outbox, protocol::Notice},
    model::{Code, Fact, Load, Note, Port, Task, duration, plural},
};
use std::time::Duration;

/// Connections that have been idle this long are only being kept alive.
const QUIET: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Drain {
    limit: Option<Duration>,
    began: Duration,
    /// The latest reading.
    load: Option<Fact<Load>>,
    read_began: Duration,
    next_read: Duration,
    /// When a connection was last seen to be busy.
    last_busy: Option<Duration>,
    is_finished: bool,
    has_timed_out: bool,
}

impl Drain {
    pub fn new(limit: Option<Duration>) -> Drain {
        Drain {
            limit,
            ..Drain::default()
        }
    }

    pub fn limit(&self) -> Option<Duration> {
        self.limit
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished && !self.has_timed_out
    }

    /// How many connections are open, if that is known.
    pub fn open(&self) -> Option<usize> {
        Some(self.load.clone()?.ok()?.open)
    }

    /// Returns its deadline, or `None` if the user wants no drain.
    pub fn begin(&mut self, out: &mut Outbox) -> Option<Duration> {
        out.announce(Notice::Draining(self.limit?));
        self.began = out.now();
        Some(self.began.saturating_add(self.limit?))
    }

    /// Whether it is over. It takes one reading at least.
    pub fn poll(&mut self, ends: Duration, out: &mut Outbox) -> bool {
        if self.is_finished {
            return true;
        }
        let Some(load) = self.load.as_ref().filter(|_| out.poll_deadline(ends)) else {
            return false;
        };
        let what = match load {
            Ok(Load { busy: 0, open, .. }) => {
                format!("{} still in use", plural(*open, "connection"))
            }
            Ok(Load { busy, .. }) => format!("about {} still in flight", plural(*busy, "request")),
            Err(fault) => format!("no way to see the connections ({fault})"),
        };
        let time = duration::show(ends - self.began);
        let message = format!("the drain has ended after {time}, with {what}; going on");
        out.warn(Note::new(Code::DrainTimeout, message));
        self.has_timed_out = true;
        true
    }

    /// `shared` are the targets' ports that another process serves too.
    pub fn read_if_due(&mut self, shared: &[Port], out: &mut Outbox) {
        if out.poll_deadline(self.next_read) {
            self.read_began = out.now();
            out.read(Task::Load {
                shared: shared.to_vec(),
            });
        }
    }

    pub fn note_load(&mut self, load: Fact<Load>, out: &Outbox) {
        self.next_read = out.time_to_repeat(self.read_began, PAUSE);
        if let Ok(load) = &load {
            if load.busy > 0 {
                self.last_busy = Some(out.now());
            }
            let is_past = |time: Duration| self.read_began >= time + QUIET;
            let is_quiet = load.quiet_for.is_none_or(|quiet| quiet >= QUIET)
                && self.last_busy.is_none_or(is_past);
            // A handshake that takes longer than this will not end, as in a flood of them.
            let are_made = load.handshakes == 0 || is_past(self.began);
            self.is_finished = are_made && (load.open == 0 || is_quiet);
        }
        self.load = Some(load);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::*;

    /// Whether a drain of 2 s that began at 0 is over after these readings.
    fn is_over_after(readings: &[(u64, Load)]) -> (bool, Vec<Code>) {
        let mut drain = Drain::new(Some(millis(2000)));
        let mut out = at(0);
        let ends = drain.begin(&mut out).unwrap();
        for &(time, load) in readings {
            out = at(time);
            drain.read_if_due(&[], &mut out);
            drain.note_load(Ok(load), &out);
        }
        (drain.poll(ends, &mut out), warnings(&out))
    }

    fn load(open: usize, busy: usize, quiet_for: u64) -> Load {
        Load {
            open,
            busy,
            handshakes: 0,
            quiet_for: Some(millis(quiet_for)),
        }
    }

    #[test]
    fn it_ends_with_the_last_connection_or_when_all_have_been_idle() {
        assert!(is_over_after(&[(0, load(0, 0, 0))]).0);
        assert!(is_over_after(&[(0, load(3, 0, 500))]).0);
        assert!(!is_over_after(&[(0, load(3, 0, 499))]).0);
        assert!(!is_over_after(&[(0, load(3, 1, 9000)), (400, load(3, 0, 9000))]).0);
        assert!(is_over_after(&[(0, load(3, 1, 9000)), (500, load(3, 0, 9000))]).0);
    }

    #[test]
    fn a_handshake_is_waited_for_but_not_for_long() {
        let handshake = Load {
            handshakes: 1,
            ..Load::default()
        };
        assert!(!is_over_after(&[(100, handshake)]).0);
        assert!(is_over_after(&[(500, handshake)]).0);
    }

    #[test]
    fn at_its_limit_it_warns_and_goes_on() {
        assert_eq!(is_over_after(&[(1999, load(1, 1, 0))]), (false, vec![]));
        assert_eq!(
            is_over_after(&[(2000, load(1, 1, 0))]),
            (true, vec![Code::DrainTimeout])
        );
    }
}
