//! Who may be asked now, and who is deferred. The rules are numbered as in docs/internals.md.

use super::rung::Rung;
use crate::{
    job::track::targets::{Target, Targets},
    model::{Inode, ProcessKind, TargetId, duration::FOREVER},
};
use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    time::Duration,
};

/// A filter such as `tee` or `gzip` ends by itself once its input has, and a signal would cut it
/// short.
const FILTER_WAIT: Duration = Duration::from_secs(1);

/// The deferrals at one moment of a step.
pub struct Deferrals<'a> {
    targets: &'a Targets,
    rung: Rung,
    now: Duration,
    signal_all: bool,
    /// The deferral of each live target, by its `TargetId`.
    from_above: Vec<Deferral>,
    links: OnceCell<Links>,
}

/// The strongest way in which a target above defers this one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Deferral {
    None,
    Plain,
    /// The target above is a master that handles the signal, and so is taken to be draining its workers.
    Drained,
}

/// How the targets are connected. It is only worked out if one reads a pipe.
#[derive(Default)]
struct Links {
    below: HashMap<TargetId, Vec<TargetId>>,
    readers: HashMap<Inode, Vec<TargetId>>,
    /// Writers that are gone count for `FILTER_WAIT`.
    writers: HashMap<Inode, Vec<TargetId>>,
}

impl<'a> Deferrals<'a> {
    pub fn new(targets: &'a Targets, rung: Rung, now: Duration, signal_all: bool) -> Deferrals<'a> {
        let from_above = vec![Deferral::None; targets.len()];
        let mut deferrals = Deferrals {
            targets,
            rung,
            now,
            signal_all,
            from_above,
            links: OnceCell::new(),
        };
        for (id, _) in targets.live() {
            if let Some(above) = targets.live_above(id) {
                deferrals.from_above[id] =
                    deferrals.from_above[above].max(deferrals.imposed_by(&targets[above]));
            }
        }
        deferrals
    }

    /// The targets that nobody defers, and that have not had this step's signal.
    pub fn released(&self) -> Vec<TargetId> {
        self.askable(|id, target| {
            target.asked_in(self.rung.index).is_none()
                && !self.is_clean_up_work(target)
                && (self.signal_all || !self.is_deferred(id))
        })
    }

    /// Rule 6: at the end of the last step, those that have never been asked.
    pub fn last_called(&self) -> Vec<TargetId> {
        if self.now < self.rung.last_call {
            return Vec::new();
        }
        self.askable(|id, target| {
            target.asked.is_none()
                && !self.would_only_die_early(target)
                && (self.signal_all
                    || !(self.is_left_to_its_master(id) || self.has_live_writer(id)))
        })
    }

    /// The next time at which these answers may change by themselves.
    pub fn next_change(&self) -> Duration {
        let mut times = vec![
            self.rung.traps_end,
            self.rung.last_call,
            self.rung.late_call,
        ];
        if self.links.get().is_some() {
            times.extend(
                self.recent_exits()
                    .map(|(_, ended)| ended + FILTER_WAIT)
                    .last(),
            );
        }
        times.retain(|&time| time > self.now);
        times.into_iter().fold(FOREVER, Duration::min)
    }

    fn askable(&self, is_due: impl Fn(TargetId, &Target) -> bool) -> Vec<TargetId> {
        self.targets
            .in_reach_where(|id, target| is_due(id, target) && !self.would_harm_those_below(id))
    }

    /// Rule 3: `su`, `screen` and the script in its window are not asked while they have work below.
    fn would_harm_those_below(&self, id: TargetId) -> bool {
        let handling = self.targets[id].handling;
        let would_hang_up = handling.kind == ProcessKind::Shell
            && handling.controls_terminal
            && !handling.may_catch(self.rung.signal_for(handling));
        // A script that starts its service again must not be put off for good.
        let is_its_work = |(below, target): (TargetId, &Target)| {
            target.handling.kind != ProcessKind::InteractiveShell
                && !self.is_clean_up_work(target)
                && self.targets.above(below).any(|above| above == id)
        };
        handling.kind.harms_children() || would_hang_up && self.targets.in_reach().any(is_its_work)
    }

    fn is_deferred(&self, id: TargetId) -> bool {
        self.from_above[id] != Deferral::None
            || self.is_window_of_screen(id)
            || self.has_live_writer(id)
    }

    /// Rules 1 to 3: how a target defers all that is below it.
    fn imposed_by(&self, target: &Target) -> Deferral {
        let handling = target
            .asked_in(self.rung.index)
            .map_or(target.handling, |asked| asked.handling);
        let signal = self.rung.signal_for(handling);
        match target.handling.kind {
            _ if !target.is_in_reach() => Deferral::None,
            ProcessKind::Service if handling.may_handle(signal) => Deferral::Drained,
            ProcessKind::Service => Deferral::Plain,
            ProcessKind::Su | ProcessKind::Screen => Deferral::None,
            // A shell with a trap.
            _ if handling.may_catch(signal) && self.now < self.rung.traps_end => Deferral::Plain,
            ProcessKind::Shell | ProcessKind::InteractiveShell => Deferral::None,
        }
    }

    /// Rule 3: such a shell ignores TERM, and ends when `screen` hangs up.
    fn is_window_of_screen(&self, id: TargetId) -> bool {
        let is_screen = |above: TargetId| self.targets[above].handling.kind == ProcessKind::Screen;
        self.targets[id].handling.kind == ProcessKind::InteractiveShell
            && self.targets.live_above(id).is_some_and(is_screen)
    }

    /// Rule 4: another target writes to its stdin, or did until just now. A writer that waits for
    /// the reader does not count, or neither would ever be asked.
    fn has_live_writer(&self, reader: TargetId) -> bool {
        let Some(pipe) = self.targets[reader].handling.reads else {
            return false;
        };
        let Some(writers) = self.links().writers.get(&pipe) else {
            return false;
        };
        let waiting = self.waiting_for(reader);
        writers.iter().any(|&writer| {
            if self.targets[writer].is_live() {
                !waiting.contains(&writer)
            } else {
                let mut above = self.targets.above(writer);
                !above.any(|it| waiting.contains(&it))
            }
        })
    }

    /// Rule 5.
    fn is_clean_up_work(&self, target: &Target) -> bool {
        target.born_in == Some(self.rung.index)
    }

    /// Rule 6: with no KILL to come, a call could only cut short what its master is waiting for.
    fn is_left_to_its_master(&self, id: TargetId) -> bool {
        self.rung.countdown.next.is_none() && self.from_above[id] == Deferral::Drained
    }

    /// Rule 6: it has no shutdown to begin, so it may as well work until just before the end.
    fn would_only_die_early(&self, target: &Target) -> bool {
        let signal = self.rung.signal_for(target.handling);
        !target.handling.may_handle(signal) && self.now < self.rung.late_call
    }

    /// This target, and all that are not asked before it has exited, directly or through others.
    fn waiting_for(&self, first: TargetId) -> HashSet<TargetId> {
        let links = self.links();
        let mut waiting = HashSet::new();
        let mut subtrees_done = HashSet::new();
        let mut pipes_done = HashSet::new();
        let mut next = vec![first];
        while let Some(id) = next.pop() {
            if !waiting.insert(id) {
                continue;
            }
            let target = &self.targets[id];
            // Rules 1 and 2: all that is below a target that defers.
            let defers = self.imposed_by(target) != Deferral::None;
            let mut subtrees = Vec::from_iter(defers.then_some(id));
            while let Some(top) = subtrees.pop() {
                if subtrees_done.insert(top) {
                    let below = links.below.get(&top).map_or(&[][..], Vec::as_slice);
                    subtrees.extend(below);
                    next.extend(below);
                }
            }
            // Rule 3: the wrappers above it.
            let is_wrapper = |&above: &TargetId| {
                self.targets[above].is_live() && self.would_harm_those_below(above)
            };
            next.extend(self.targets.above(id).filter(is_wrapper));
            // Rule 4: its readers.
            for pipe in target.handling.writes.into_iter().flatten() {
                if target.is_in_reach() && pipes_done.insert(pipe) {
                    next.extend(links.readers.get(&pipe).into_iter().flatten());
                }
            }
        }
        waiting
    }

    /// The latest exit comes first.
    fn recent_exits(&self) -> impl Iterator<Item = (TargetId, Duration)> {
        self.targets
            .exited_in_reach()
            .take_while(|&(_, ended)| self.now < ended + FILTER_WAIT)
    }

    fn links(&self) -> &Links {
        self.links.get_or_init(|| {
            let mut links = Links::default();
            for (id, target) in self.targets.live() {
                if let Some(above) = self.targets.live_above(id) {
                    links.below.entry(above).or_default().push(id);
                }
                if let Some(pipe) = target.handling.reads {
                    links.readers.entry(pipe).or_default().push(id);
                }
            }
            let in_reach = self.targets.in_reach().map(|(id, _)| id);
            for id in in_reach.chain(self.recent_exits().map(|(id, _)| id)) {
                for pipe in self.targets[id].handling.writes.into_iter().flatten() {
                    links.writers.entry(pipe).or_default().push(id);
                }
            }
            links
        })
    }
}
