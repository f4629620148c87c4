//! Signals have the same numbers in every build, whatever its C library.

use crate::model::Pid;
use nix::sys::signal::Signal as Named;
use std::{fmt, ops::RangeInclusive, str::FromStr};

/// A signal that this system has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(i32);

/// glibc's numbering, which `kill -l` and systemd use. musl starts at 35, and a build
/// with it must not send another signal than the rest.
const REAL_TIME: RangeInclusive<i32> = 34..=64;

impl Signal {
    /// The signal 0. A step with it sends nothing, and only waits.
    pub const NONE: Signal = Signal(0);
    pub const HUP: Signal = Signal(libc::SIGHUP);
    pub const INT: Signal = Signal(libc::SIGINT);
    pub const QUIT: Signal = Signal(libc::SIGQUIT);
    pub const KILL: Signal = Signal(libc::SIGKILL);
    pub const TERM: Signal = Signal(libc::SIGTERM);
    pub const CHLD: Signal = Signal(libc::SIGCHLD);
    pub const CONT: Signal = Signal(libc::SIGCONT);
    pub const STOP: Signal = Signal(libc::SIGSTOP);
    pub const TSTP: Signal = Signal(libc::SIGTSTP);
    pub const WINCH: Signal = Signal(libc::SIGWINCH);

    /// The C library keeps 32 and 33 for itself, so they are not among them.
    pub fn all_that_can_be_caught() -> impl Iterator<Item = Signal> {
        let named = Named::iterator().map(|named| Signal(named as i32));
        let real_time = REAL_TIME.map(Signal).filter(|signal| signal.is_real_time());
        let all = named.chain(real_time);
        all.filter(|&signal| signal != Signal::KILL && signal != Signal::STOP)
    }

    /// `number` is one that the kernel gave.
    pub fn reported(number: i32) -> Signal {
        Signal(number)
    }

    /// Whether a program gets it for a mistake of its own.
    pub fn means_a_crash(self) -> bool {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
        [SIGSEGV, SIGABRT, SIGBUS, SIGILL, SIGFPE].contains(&self.0)
    }

    /// Whether this is one of the signals of job control, which suspend a process unless it catches them.
    pub fn suspends(self) -> bool {
        [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&self.0)
    }

    pub fn number(self) -> i32 {
        self.0
    }

    fn is_real_time(self) -> bool {
        cfg!(target_os = "linux") && REAL_TIME.contains(&self.0)
    }

    fn name(self) -> Option<&'static str> {
        Named::try_from(self.0).ok()?.as_str().strip_prefix("SIG")
    }

    fn named(name: &str) -> Option<Signal> {
        let real_time = |base: &i32, offset: &str| {
            let offset = match offset.as_bytes() {
                [] => 0,
                [b'+' | b'-', ..] => offset.parse::<i8>().ok()?,
                _ => return None,
            };
            Some(Signal(base + i32::from(offset))).filter(|signal| signal.is_real_time())
        };
        if let Some(offset) = name.strip_prefix("RTMIN") {
            real_time(REAL_TIME.start(), offset)
        } else if let Some(offset) = name.strip_prefix("RTMAX") {
            real_time(REAL_TIME.end(), offset)
        } else if let Ok(number) = name.parse() {
            Some(Signal(number)).filter(|signal| signal.name().is_some() || signal.is_real_time())
        } else {
            let named: Named = format!("SIG{name}").parse().ok()?;
            Some(Signal(named as i32))
        }
    }
}

/// A signal that gracestop itself has got.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub signal: Signal,
    /// A signal that no process has sent is from the terminal or the kernel.
    pub from_process: bool,
    pub reach: Reach,
}

/// Who else has had the signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Nobody else is known to have had it.
    Nobody,
    /// gracestop's process group. Its id is `None` if it lies outside the PID namespace.
    Group { id: Option<Pid>, has_command: bool },
}

impl Reach {
    pub fn has_command(self) -> bool {
        matches!(self, Reach::Group { has_command, .. } if has_command)
    }
}

impl FromStr for Signal {
    type Err = &'static str;

    /// Reads a signal that can ask a process to exit.
    fn from_str(text: &str) -> Result<Signal, Self::Err> {
        let name = text.trim().to_ascii_uppercase();
        match Signal::named(name.strip_prefix("SIG").unwrap_or(&name)) {
            Some(Signal::STOP | Signal::CONT) => {
                Err("STOP and CONT do not ask a process to exit; use one such as TERM or INT")
            }
            Some(signal) => Ok(signal),
            None if name == "0" => Ok(Signal::NONE),
            None => Err("a signal is written like TERM, SIGTERM, 15 or RTMIN+3"),
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name(), self.0 - REAL_TIME.start()) {
            (Some(name), _) => f.write_str(name),
            _ if *self == Signal::NONE => f.write_str("0"),
            (None, 0) => f.write_str("RTMIN"),
            (None, offset) => write!(f, "RTMIN{offset:+}"),
        }
    }
}

impl serde::Serialize for Signal {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Signal {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Signal, D::Error> {
        let name = String::deserialize(from)?;
        name.parse().map_err(serde::de::Error::custom)
    }
}

/// Signal N is bit N - 1, as in /proc.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub fn has(self, signal: Signal) -> bool {
        signal != Signal::NONE && self.0 >> (signal.0 - 1) & 1 == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings() {
        for text in ["TERM", "SIGTERM", "term", "SigTerm", "15", " TERM\r"] {
            assert_eq!(text.parse(), Ok(Signal::TERM), "{text}");
        }
        for text in [
            "", "-9", "STOP", "cont", "32", "65", "SIG", "RTMIN-1", "RTMIN3", "RTMAX+1",
        ] {
            assert!(text.parse::<Signal>().is_err(), "{text}");
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn real_time_signals_have_the_numbers_of_kill() {
        assert_eq!("RTMIN+3".parse(), Ok(Signal(37)));
        assert_eq!("sigrtmax-2".parse(), Ok(Signal(62)));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn every_signal_is_read_by_its_number_and_by_its_name() {
        // glibc keeps 32 and 33 for itself.
        let unusable = [libc::SIGCONT, libc::SIGSTOP, 32, 33];
        for number in -70..300 {
            let is_usable = (0..=64).contains(&number) && !unusable.contains(&number);
            let expected = is_usable.then_some(Signal(number));
            assert_eq!(number.to_string().parse().ok(), expected);
            if let Some(signal) = expected {
                assert_eq!(signal.to_string().parse(), Ok(signal));
            }
        }
    }
}
