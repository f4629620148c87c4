//! The signals of a stop with their waits. KILL comes only last.

use crate::model::{Signal, duration};
use std::{fmt, str::FromStr, time::Duration};

/// A graceful signal, and how long the targets get to act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub signal: Signal,
    pub wait: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    pub steps: Vec<Step>,
    /// How long to wait after KILL, if it is sent at all.
    pub kill: Option<Duration>,
}

impl Schedule {
    pub const MOST_STEPS: usize = 16;
    pub const USUAL_KILL_WAIT: Duration = Duration::from_secs(5);
    /// What the options give when none is set.
    pub const USUAL: &str = "TERM/30s/KILL/5s";

    pub fn usual() -> Schedule {
        Schedule::USUAL.parse().expect("it is a schedule")
    }
}

/// What the options say about the signals. Whatever they leave open comes from another schedule.
#[derive(Clone, Debug, Default)]
pub struct ScheduleOptions {
    pub signal: Option<Signal>,
    pub timeout: Option<Duration>,
    pub kill_wait: Option<Duration>,
    pub no_kill: bool,
    /// The value of `--schedule`, which leaves nothing open.
    pub whole: Option<Schedule>,
}

impl ScheduleOptions {
    pub fn applied_to(&self, mut schedule: Schedule) -> Schedule {
        if let Some(whole) = &self.whole {
            return whole.clone();
        }
        if schedule.steps.is_empty() && (self.signal.is_some() || self.timeout.is_some()) {
            schedule.steps = Schedule::usual().steps;
        }
        if let Some(first) = schedule.steps.first_mut() {
            first.signal = self.signal.unwrap_or(first.signal);
            first.wait = self.timeout.unwrap_or(first.wait);
        }
        schedule.kill = self.kill_wait.or(schedule.kill);
        if self.signal == Some(Signal::KILL) {
            schedule.steps.clear();
            schedule.kill.get_or_insert(Schedule::USUAL_KILL_WAIT);
        }
        if self.no_kill {
            schedule.kill = None;
        }
        schedule
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Schedule, String> {
        let wrong =
            |why: &str| format!("{why}; a schedule is written like TERM/20s/INT/10s/KILL/5s");
        let mut words: Vec<&str> = text.split('/').collect();
        let usual_wait = duration::show(Schedule::USUAL_KILL_WAIT);
        if words.len() % 2 == 1 && words[words.len() - 1].parse() == Ok(Signal::KILL) {
            words.push(&usual_wait);
        }
        let pairs = words.chunks_exact(2);
        if !pairs.remainder().is_empty() {
            return Err(wrong("each signal needs one duration"));
        }
        if pairs.len() > Schedule::MOST_STEPS {
            return Err(wrong(&format!("more than {} steps", Schedule::MOST_STEPS)));
        }
        let mut schedule = Schedule::default();
        for pair in pairs {
            let signal = pair[0];
            let wait = pair[1];
            if schedule.kill.is_some() {
                return Err(wrong("KILL comes only last"));
            }
            match signal.parse().map_err(wrong)? {
                Signal::KILL => schedule.kill = Some(duration::parse(wait).map_err(wrong)?),
                signal => schedule.steps.push(Step {
                    signal,
                    wait: duration::parse_limit(wait).map_err(wrong)?,
                }),
            }
        }
        Ok(schedule)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.steps.iter().map(|step| (step.signal, step.wait));
        let steps = steps.chain(self.kill.map(|wait| (Signal::KILL, wait)));
        let words = steps.map(|(signal, wait)| format!("{signal}/{}", duration::show(wait)));
        f.write_str(&Vec::from_iter(words).join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn kill_is_last_and_never_implied() {
        assert_eq!("TERM/1s".parse::<Schedule>().unwrap().kill, None);
        assert_eq!(
            "9/2".parse(),
            Ok(Schedule {
                steps: vec![],
                kill: Some(Duration::from_secs(2))
            })
        );
        for text in [
            "",
            "TERM",
            "TERM/1s/",
            "KILL/1s/TERM/1s",
            "KILL/1/KILL/1",
            "STOP/1s",
            "1s/TERM",
        ] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
        }
    }

    #[test]
    fn options_change_only_their_own_part_of_a_schedule() {
        let none = ScheduleOptions::default;
        let [signal, kill] = [Signal::INT, Signal::KILL].map(Some);
        let timeout = Some(Duration::from_secs(7));
        let (long, no_kill) = ("QUIT/1m/TERM/9s/KILL/2s", true);
        for (options, schedule, result) in [
            (none(), long, long),
            (
                ScheduleOptions { signal, ..none() },
                long,
                "INT/1m/TERM/9s/KILL/2s",
            ),
            (
                ScheduleOptions { timeout, ..none() },
                long,
                "QUIT/7s/TERM/9s/KILL/2s",
            ),
            (
                ScheduleOptions { no_kill, ..none() },
                long,
                "QUIT/1m/TERM/9s",
            ),
            (
                ScheduleOptions {
                    signal: kill,
                    ..none()
                },
                "TERM/1s",
                "KILL/5s",
            ),
            (
                ScheduleOptions { timeout, ..none() },
                "KILL/2s",
                "TERM/7s/KILL/2s",
            ),
        ] {
            assert_eq!(
                options.applied_to(schedule.parse().unwrap()).to_string(),
                result
            );
        }
    }

    #[test]
    fn sixteen_steps_at_most() {
        let of = |steps| vec!["TERM/1s"; steps].join("/").parse::<Schedule>();
        assert!(of(16).is_ok());
        assert!(of(17).unwrap_err().contains("more than 16"));
    }

    fn wait() -> impl Strategy<Value = Duration> {
        (0..100_000u64).prop_map(|tenths| Duration::from_millis(100 * tenths))
    }

    fn step() -> impl Strategy<Value = Step> {
        let signal = prop::sample::select(&[Signal::TERM, Signal::INT, Signal::QUIT][..]);
        let wait = prop_oneof![wait(), Just(duration::FOREVER)];
        (signal, wait).prop_map(|(signal, wait)| Step { signal, wait })
    }

    proptest! {
        #![proptest_config(crate::model::seeded(512))]

        #[test]
        fn every_schedule_round_trips(
            steps in prop::collection::vec(step(), 1..Schedule::MOST_STEPS),
            kill in prop::option::of(wait()),
        ) {
            let schedule = Schedule { steps, kill };
            prop_assert_eq!(schedule.to_string().parse(), Ok(schedule));
        }
    }
}
