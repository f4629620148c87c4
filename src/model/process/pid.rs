//! A PID is always positive, so that no signal goes to a group by mistake.

use std::{fmt, str::FromStr};

/// A process id. It is always positive, because `kill` reads 0 and below as groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Pid(i32);

impl Pid {
    pub const INIT: Pid = Pid(1);
    /// The ceiling of `kernel.pid_max`.
    pub const HIGHEST: Pid = Pid(1 << 22);

    pub fn new(number: impl TryInto<i32>) -> Option<Pid> {
        number.try_into().ok().filter(|&n| n > 0).map(Pid)
    }

    pub fn get(self) -> i32 {
        self.0
    }

    /// Of two PIDs that were given out within one tick of the clock, whether this came later. No
    /// tick uses up half the PIDs, so a gap that wide means that they have wrapped around.
    pub fn came_after(self, other: Pid) -> bool {
        const HALF_THE_USUAL_RANGE: u32 = 1 << 14;
        let has_wrapped = self.0.abs_diff(other.0) > HALF_THE_USUAL_RANGE;
        (self > other) != has_wrapped
    }
}

impl FromStr for Pid {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Pid, Self::Err> {
        let number = text.trim().parse::<u32>().ok();
        number
            .and_then(Pid::new)
            .ok_or("a PID is a whole number above 0, such as 4321")
    }
}

impl<'de> serde::Deserialize<'de> for Pid {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Pid, D::Error> {
        let pid = Pid::new(i32::deserialize(from)?);
        pid.ok_or_else(|| serde::de::Error::custom("a PID is above 0"))
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[test]
fn order_holds_where_pids_wrap_around() {
    for (earlier, later) in [(7, 8), (7, 2000), (32_765, 304), (4_194_300, 300)] {
        assert!(Pid(later).came_after(Pid(earlier)));
        assert!(!Pid(earlier).came_after(Pid(later)));
    }
    assert!(!Pid(7).came_after(Pid(7)));
}
