//! Proving that a process is a fork of a target, when its parent no longer shows that.
//!
//! A program gets random addresses when it starts, and its forks keep them. So a fork with a
//! target's `Image` descends from that target, or from something else that has the same image: a
//! master, whose workers all share its own. An image is proof only if nothing but targets has it.

use super::family::Family;
use crate::{
    model::{Fact, Fault, Image, Pid, Process, Stat, TargetId, Unknown},
    observe::{
        births::{Births, Moment},
        pinned::{Pinned, STATE, inspect_one},
    },
    os::Reader,
};
use std::collections::{HashMap, HashSet};

/// What is carried from one look to the next.
pub struct Descent {
    began: Moment,
    births: Births,
    /// Each image that may still have forks that were not seen, and the first target that had it.
    origins: HashMap<Image, Origin>,
    /// The images that are no proof.
    shared: HashSet<Image>,
    /// Whether those of the older processes are among them, which takes a read of every process.
    compared: Option<Fact<()>>,
}

#[derive(Clone, Copy)]
struct Origin {
    id: TargetId,
    contained: bool,
}

/// The image of each process from before the search.
pub struct OlderImages(Fact<Vec<(Pid, Image)>>);

impl OlderImages {
    /// A stop reads them before its first signal. A job that a target has forked long ago has the
    /// target's image, and may fork and exit as soon as the target does.
    pub fn read(family: &Family) -> OlderImages {
        let reader = family.context.reader;
        let began = family.context.scope.began;
        let members: HashSet<Pid> = family
            .members
            .iter()
            .map(|member| member.pinned.pid)
            .collect();
        let read_all = |mut pids: Vec<Pid>| {
            pids.retain(|pid| !members.contains(pid));
            let images = reader.each(STATE, &pids, move |system, &pid| match system.stat(pid) {
                Ok(stat) if !began.precedes(pid, &stat) => Ok(stat.image.map(|image| (pid, image))),
                Err(fault) if fault.is_failure() => Err(fault),
                _ => Ok(None),
            });
            images.into_iter().filter_map(Result::transpose).collect()
        };
        OlderImages(
            reader
                .one("the list", |system| system.pids())
                .and_then(read_all),
        )
    }
}

impl Descent {
    /// After the first search.
    pub fn new(family: &Family, older: Option<OlderImages>) -> Descent {
        let began = family.context.scope.began;
        let mut descent = Descent {
            began,
            births: Births::since(began),
            origins: HashMap::new(),
            shared: HashSet::new(),
            compared: None,
        };
        let targets = family.with_ids();
        descent.learn(family, &targets);
        if let Some(older) = older {
            descent.compare(family.context.reader, older, &targets);
        }
        descent
    }

    /// Adds the proven forks that were born since the last look, and their descendants.
    /// `known` are the live targets from before this look.
    pub fn adopt_forks(&mut self, family: &mut Family, known: &[(TargetId, Pinned)]) -> Fact<()> {
        let reader = family.context.reader;
        let targets = [known, &family.with_ids()].concat();
        self.learn(family, &targets);
        if self.origins.is_empty() {
            return Ok(());
        }

        let (forks, gap) = self.new_forks(family)?;
        let mut ids: HashMap<Pid, TargetId> = targets
            .iter()
            .map(|(id, target)| (target.pid, *id))
            .collect();
        let mut adopted = Vec::new();
        for fork in forks {
            if self.compared.is_none() {
                self.compare(reader, OlderImages::read(family), &targets);
            }
            self.shared.extend(&family.images_left_out);
            match self.origin_of(&fork) {
                Ok(Some(origin)) => {
                    let parent = fork.stat.parent.and_then(|parent| ids.get(&parent));
                    let above = parent.copied().unwrap_or(origin);
                    if let Some((id, fork)) = family.adopt(fork, Some(above)) {
                        ids.insert(fork.pid, id);
                        adopted.push((id, fork));
                    }
                }
                Ok(None) => {}
                Err(fault) => {
                    let what = format!("tell whether {} is a fork of a target", fork.process);
                    family.unknowns.push(Unknown::about(fork.pid, what, &fault));
                }
            }
        }
        family.descend(adopted);
        if let Some(fault) = gap {
            return Err(fault);
        }

        // Every fork has been seen, so an image that no live target has can have no more.
        let targets = [known, &family.with_ids()].concat();
        self.learn(family, &targets);
        let live: HashSet<Image> = targets
            .iter()
            .filter_map(|(_, target)| target.stat.image)
            .collect();
        self.origins.retain(|image, _| live.contains(image));
        Ok(())
    }

    fn learn(&mut self, family: &Family, targets: &[(TargetId, Pinned)]) {
        self.shared.extend(&family.images_left_out);
        for (id, target) in targets {
            if let Some(image) = target.stat.image {
                self.origins.entry(image).or_insert(Origin {
                    id: *id,
                    contained: target.status.contained,
                });
            }
        }
    }

    /// The new processes that have a target's image, and why there may be more.
    fn new_forks(&mut self, family: &Family) -> Fact<(Vec<Pinned>, Option<Fault>)> {
        let began = self.began;
        let births = self.births.clone();
        let images: HashSet<Image> = self.origins.keys().copied().collect();
        let decided = family.decided.clone();
        let with_command = family.context.scope.query.needs_commands();
        let newborns = family
            .context
            .reader
            .one("the new processes", move |system| {
                let is_candidate = |pid, stat: &Stat| {
                    let has_image = stat.image.is_some_and(|image| images.contains(&image));
                    stat.is_fork && has_image && began.precedes(pid, stat)
                };
                births.follow(system, &decided, |pid| {
                    if !is_candidate(pid, &system.stat(pid)?) {
                        return Ok(None);
                    }
                    // That read was of a process that was not pinned, so it is not relied on.
                    let fork = inspect_one(system, pid, with_command)?;
                    Ok(fork.filter(|fork| is_candidate(pid, &fork.stat)))
                })
            })?;
        let mut forks = Vec::new();
        for (_, fork) in newborns.found {
            match fork {
                Ok(fork) => forks.push(fork),
                Err(Fault::Hidden) => {}
                // The next look tries the same PIDs again.
                Err(fault) => return Ok((forks, Some(fault))),
            }
        }
        self.births = newborns.births;
        Ok((forks, newborns.gap))
    }

    /// The target that this fork is proven to descend from.
    fn origin_of(&self, fork: &Process) -> Fact<Option<TargetId>> {
        let origin = fork
            .stat
            .image
            .filter(|image| !self.shared.contains(image))
            .and_then(|image| self.origins.get(&image))
            .filter(|origin| origin.contained == fork.status.contained);
        match (origin, &self.compared) {
            (Some(origin), Some(Ok(()))) => Ok(Some(origin.id)),
            (Some(_), Some(Err(fault))) => Err(fault.clone()),
            _ => Ok(None),
        }
    }

    fn compare(&mut self, reader: &Reader, older: OlderImages, targets: &[(TargetId, Pinned)]) {
        let pids: HashSet<Pid> = targets.iter().map(|(_, target)| target.pid).collect();
        let compared = older.0.and_then(|older| {
            let others = older.into_iter().filter(|(pid, _)| !pids.contains(pid));
            self.shared.extend(others.map(|(_, image)| image));
            self.shared
                .extend(images_of_unseen_masters(reader, targets, &pids)?);
            Ok(())
        });
        self.compared = Some(compared);
    }
}

/// The images of the targets whose parent may have the same, for all that can be seen.
fn images_of_unseen_masters(
    reader: &Reader,
    targets: &[(TargetId, Pinned)],
    pids: &HashSet<Pid>,
) -> Fact<Vec<Image>> {
    let mut by_parent: HashMap<Option<Pid>, Vec<&Process>> = HashMap::new();
    for (_, target) in targets.iter().filter(|(_, target)| target.stat.is_fork) {
        by_parent
            .entry(target.stat.parent)
            .or_default()
            .push(target);
    }
    let mut images = Vec::new();
    for (parent, forks) in by_parent {
        let stat = match parent {
            Some(parent) if pids.contains(&parent) => continue,
            Some(parent) => reader.about(STATE, parent, |system, pid| system.stat(pid)),
            // It is outside the PID namespace.
            None => Err(Fault::Hidden),
        };
        for fork in forks {
            match &stat {
                Ok(stat) if !may_hide_the_image(stat, fork) => {}
                Err(Fault::Gone) => {}
                Ok(_) | Err(Fault::Hidden) => images.extend(fork.stat.image),
                Err(fault) => return Err(fault.clone()),
            }
        }
    }
    Ok(images)
}

/// A master that runs as root hides its image from the user of its workers. So does init, which is
/// the parent of every daemon, and is a master only if it goes by the same name.
fn may_hide_the_image(parent: &Stat, fork: &Process) -> bool {
    let is_mere_init = fork.stat.parent == Some(Pid::INIT) && parent.comm != fork.stat.comm;
    parent.image.is_none() && !parent.exiting && !is_mere_init
}
