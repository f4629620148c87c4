//! The processes that are born while gracestop looks.
//!
//! A list of processes is stale as soon as it is read. A daemon that forks and exits is on it as a
//! PID that is gone, and its child is not on it at all.

use crate::{
    model::{Fact, Fault, Pid, Stat},
    os::System,
};
use std::{collections::HashSet, time::Duration};

/// A fork takes its PID a moment before the child can be seen. So among this many of the newest
/// PIDs, one that seems gone is tried again the next time.
const RECENT: i32 = 16;
/// For more new PIDs than this, listing the processes is quicker than trying each.
const MOST_TRIED: i32 = 2048;
const MOST_ROUNDS: usize = 1000;

/// A system that does not show its newest PID may round a start time down by this much.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// A point in time, for telling who was born after it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    newest: Option<Pid>,
    /// Stands in for `newest` where that is not shown, since gracestop has only just started.
    own: Option<Pid>,
    clock: Duration,
    tick: Duration,
}

impl Moment {
    pub fn now(system: &dyn System) -> Moment {
        let newest = system.newest_pid();
        let is_coarse = matches!(newest, Err(Fault::Unsupported(_)));
        Moment {
            newest: newest.ok(),
            own: Some(system.own_pid()),
            clock: system.clock(),
            tick: if is_coarse {
                COARSE_TICK
            } else {
                system.tick()
            },
        }
    }

    /// Whether the system shows its newest PID.
    pub fn is_exact(&self) -> bool {
        self.newest.is_some()
    }

    /// Start times are coarse, so within one tick the PID decides.
    pub fn precedes(&self, pid: Pid, stat: &Stat) -> bool {
        let last_pid = self.newest.or(self.own);
        let has_later_pid = last_pid.is_none_or(|last| pid.came_after(last));
        stat.start > self.clock || stat.start + self.tick > self.clock && has_later_pid
    }
}

/// How far births have been followed.
#[derive(Clone)]
pub struct Births {
    reached: Reached,
    try_again: Vec<Pid>,
}

#[derive(Clone)]
enum Reached {
    /// The kernel gives out PIDs in order, and this was the last.
    Pid(Pid),
    /// Where the system does not show that PID, all processes but these are new.
    List(HashSet<Pid>),
}

/// What `Births::follow` has found.
pub struct Newborns<T> {
    pub found: Vec<(Pid, Fact<T>)>,
    /// Why some may have been missed.
    pub gap: Option<Fault>,
    /// Where to go on from.
    pub births: Births,
}

impl Births {
    pub fn since(moment: Moment) -> Births {
        let nothing_seen = Reached::List(HashSet::new());
        Births {
            reached: moment.newest.map_or(nothing_seen, Reached::Pid),
            try_again: Vec::new(),
        }
    }

    /// Lists the processes, and follows those that are not on that list.
    pub fn after_listing(system: &dyn System) -> Fact<(Vec<Pid>, Births)> {
        let mut births = Births::since(Moment::now(system));
        let pids = system.pids()?;
        match &mut births.reached {
            Reached::Pid(newest) => {
                let recent = (newest.get() + 1 - RECENT..=newest.get()).filter_map(Pid::new);
                births.try_again = recent.filter(|pid| !pids.contains(pid)).collect();
            }
            Reached::List(seen) => seen.extend(&pids),
        }
        Ok((pids, births))
    }

    /// Shows `examine` each new process that is not `known`. One that has gone unexamined may have
    /// left a child, so this goes on until a round has lost none. Call it within one read: the
    /// shorter a round is, the sooner one is complete.
    pub fn follow<T>(
        &self,
        system: &dyn System,
        known: &HashSet<Pid>,
        examine: impl Fn(Pid) -> Fact<Option<T>>,
    ) -> Fact<Newborns<T>> {
        let mut births = self.clone();
        let mut due = std::mem::take(&mut births.try_again);
        let mut found = Vec::new();
        let mut has_lost_one = true;
        for _ in 0..MOST_ROUNDS {
            has_lost_one = births.advance(system, &mut due)?;
            for pid in due.drain(..).filter(|pid| !known.contains(pid)) {
                match examine(pid) {
                    Ok(Some(newborn)) => found.push((pid, Ok(newborn))),
                    // A process that is exiting has no arguments left to be recognised by.
                    Ok(None) => has_lost_one = has_lost_one || may_be_exiting(system, pid),
                    Err(Fault::Gone) => {
                        births.try_again.push(pid);
                        has_lost_one = true;
                    }
                    Err(fault) => found.push((pid, Err(fault))),
                }
            }
            if !has_lost_one {
                break;
            }
        }
        births
            .try_again
            .retain(|&pid| births.reached.is_recent(pid));
        let cause = "processes come and go faster than they can be read";
        let gap = has_lost_one.then(|| Fault::Failed(cause.into()));
        Ok(Newborns { found, gap, births })
    }

    /// Adds the new PIDs to `due`, and says whether that leaves out some that are gone already.
    fn advance(&mut self, system: &dyn System, due: &mut Vec<Pid>) -> Fact<bool> {
        match &mut self.reached {
            Reached::Pid(reached) => {
                let newest = system.newest_pid()?;
                let last = std::mem::replace(reached, newest);
                if newest < last {
                    // The kernel has run out of PIDs, and has started again from the lowest.
                    due.extend(listed(system, |pid| pid > last || pid <= newest)?);
                } else if newest.get() - last.get() > MOST_TRIED {
                    due.extend(listed(system, |pid| pid > last && pid <= newest)?);
                } else {
                    due.extend((last.get() + 1..=newest.get()).filter_map(Pid::new));
                    return Ok(false);
                }
                Ok(true)
            }
            Reached::List(seen) => {
                let pids = system.pids()?;
                due.extend(pids.iter().filter(|pid| !seen.contains(pid)));
                *seen = pids.into_iter().collect();
                Ok(false)
            }
        }
    }
}

impl Reached {
    fn is_recent(&self, pid: Pid) -> bool {
        matches!(self, Reached::Pid(newest) if (0..RECENT).contains(&(newest.get() - pid.get())))
    }
}

fn listed(system: &dyn System, is_wanted: impl Fn(Pid) -> bool) -> Fact<Vec<Pid>> {
    let mut pids = system.pids()?;
    pids.retain(|&pid| is_wanted(pid));
    Ok(pids)
}

fn may_be_exiting(system: &dyn System, pid: Pid) -> bool {
    match system.stat(pid) {
        Ok(stat) => stat.exiting || stat.gone(),
        Err(fault) => fault != Fault::Hidden,
    }
}
